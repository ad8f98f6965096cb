# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../../native/qat/module/compile.sh"

qat_module lib/engines-3/qatengine.so hardware
qat_module lib/engines-3/with-sw/qatengine.so hardware multi-buffer

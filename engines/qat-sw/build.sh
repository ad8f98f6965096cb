# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../../native/qat/module/compile.sh"

qat_module lib/ossl-modules/qatprovider.so multi-buffer provider

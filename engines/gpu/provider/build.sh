# shellcheck shell=bash
set -euo pipefail

# shellcheck source=native/cargo-build.sh
source native/cargo-build.sh gpu-provider
install -D -m 644 "$release/libgpu_provider.so" "$PREFIX/lib/ossl-modules/gpu.so"

# shellcheck shell=bash
# shellcheck source=native/cargo-build.sh
source native/cargo-build.sh offload-threads

install -D -m 644 "$release/liboffload_threads.so" "$PREFIX/lib/ossl-modules/offload.so"

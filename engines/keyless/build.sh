# shellcheck shell=bash
# shellcheck source=native/cargo-build.sh
source native/cargo-build.sh keyless

install -D -m 644 "$release/libkeyless.so" "$PREFIX/lib/ossl-modules/keyless.so"
install -D "$release/keyserver" "$PREFIX/bin/keyserver"

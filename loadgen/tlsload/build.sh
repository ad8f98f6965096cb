# shellcheck shell=bash
# shellcheck source=native/cargo-build.sh
source native/cargo-build.sh tlsload

install -D "$release/tlsload" "$PREFIX/bin/tlsload"

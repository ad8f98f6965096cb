# shellcheck shell=bash
# shellcheck source=native/cargo-build.sh
source native/cargo-build.sh tlsspeed rustls-server

install -D "$release/tlsspeed" "$PREFIX/bin/tlsspeed"
install -D "$release/rustls-server" "$PREFIX/bin/rustls-server"

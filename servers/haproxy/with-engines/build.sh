# shellcheck shell=bash
# HAProxy with `ssl-engine`, which distributions leave out.
set -euo pipefail

mkdir haproxy
cd haproxy
tar -xf "$SOURCE_HAPROXY" --strip-components=1 --no-same-owner

# Debian's HAProxy, which the other engines are measured under, allocates with jemalloc.
allocator=""
if echo 'int main(void) {}' | cc -x c - -ljemalloc -o /dev/null 2>/dev/null; then
    allocator="-Wl,--no-as-needed -ljemalloc -Wl,--as-needed"
fi

make -j "$JOBS" haproxy TARGET=linux-glibc USE_OPENSSL=1 USE_ENGINE=1 USE_LIBCRYPT= IGNOREGIT=1 \
    ARCH_FLAGS= CFLAGS=-DOPENSSL_SUPPRESS_DEPRECATED LDFLAGS=-s ADDLIB="$allocator"
install -D haproxy "$PREFIX/bin/haproxy-engine"

# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

mkdir -p "$PREFIX/lib"
cc -std=gnu11 -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -DOPENSSL_SUPPRESS_DEPRECATED \
    -fPIC -fvisibility=hidden -shared -s -Wl,-z,now,-z,defs \
    -o "$PREFIX/lib/libtlslab-trace.so" calls.c events.c hooks.c names.c performers.c -lcrypto

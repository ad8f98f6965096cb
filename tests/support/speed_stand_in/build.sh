# shellcheck shell=bash
set -euo pipefail
mkdir -p "$PREFIX/lib"
for name in engine faults; do
    cc -O2 -Wall -Werror -DOPENSSL_SUPPRESS_DEPRECATED -fPIC -shared -s -o "$PREFIX/lib/$name.so" \
        "$(dirname "${BASH_SOURCE[0]}")/$name.c" -lcrypto
done

# shellcheck shell=bash
# Builds the Cargo packages named as arguments, and leaves the folder of the results in $release.
# With none, it only sets the environment, which ci/rust needs to reuse what the parts compiled.
set -euo pipefail

cargo_home=${CARGO_HOME:-$PWD/.cargo-home}
target=${CARGO_TARGET_DIR:-$PWD/target}
export CARGO_HOME=$cargo_home CARGO_TARGET_DIR=$target

# No path of this build may reach the result. For both compilers the last match wins.
export RUSTFLAGS="${RUSTFLAGS:-} -C strip=debuginfo" CFLAGS=${CFLAGS:-} CXXFLAGS=${CXXFLAGS:-}
for mapping in "$PWD=/tlslab" "$cargo_home=/cargo" "$target=/target"; do
    RUSTFLAGS+=" --remap-path-prefix=$mapping"
    CFLAGS+=" -ffile-prefix-map=$mapping"
    CXXFLAGS+=" -ffile-prefix-map=$mapping"
done

if (($#)); then
    cargo build --release --locked --jobs "$JOBS" "${@/#/--package=}"
fi
# shellcheck disable=SC2034
release=$target/release

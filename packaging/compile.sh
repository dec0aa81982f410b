#!/usr/bin/env bash
# Builds a fully optimised binary that runs on glibc 2.17, and prints its path.
#
# It links against $SYSROOT, or else against conda-forge's, which micromamba fetches once.
set -euo pipefail
cd "$(dirname "$0")/.."

target=x86_64-unknown-linux-gnu
if [[ -z ${SYSROOT:-} ]]; then
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/regionwatch/sysroot-2.17
  SYSROOT=$folder/x86_64-conda-linux-gnu/sysroot
  if [[ ! -d $SYSROOT ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Install micromamba, or set SYSROOT to a tree with the headers and libraries of glibc 2.17." >&2
      exit 2
    fi
    micromamba create -q -y -p "$folder" -c conda-forge sysroot_linux-64=2.17 >&2
  fi
fi

# This host's libgcc_s refers to this host's glibc. The host that runs the binary has its own.
flags=()
for flag in "--sysroot=$SYSROOT" "-B$SYSROOT/usr/lib64" "-L$SYSROOT/usr/lib64" "-L$SYSROOT/lib64" \
  -Wl,--allow-shlib-undefined; do
  flags+=("-Clink-arg=$flag")
done
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
CFLAGS_x86_64_unknown_linux_gnu="--sysroot=$SYSROOT" \
  cargo build --profile dist --locked --target "$target" --package regionwatch >&2
realpath "${CARGO_TARGET_DIR:-target}/$target/dist/regionwatch"

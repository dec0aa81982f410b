#!/usr/bin/env bash
# What packaging/build.sh and packaging/test/run.sh need.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }
need rpmbuild rpm
need objdump binutils
need debootstrap debootstrap
need mke2fs e2fsprogs
need qemu-system-x86_64 qemu-system-x86

if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
fi

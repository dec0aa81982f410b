#!/usr/bin/env bash
# The linters, and Python for the scorer.
set -euo pipefail

apt-get -o DPkg::Lock::Timeout=300 install -y -qq shellcheck python3 >/dev/null
if ! cargo clippy --version >/dev/null 2>&1 || ! cargo fmt --version >/dev/null 2>&1; then
  rustup component add clippy rustfmt
fi

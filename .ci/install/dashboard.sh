#!/usr/bin/env bash
# The terminal in which the dashboard's tests run the binary.
set -euo pipefail

if ! command -v tmux >/dev/null; then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends tmux
fi

#!/bin/bash
# The terminal in which the dashboard's tests run the binary.
set -euo pipefail

command -v tmux >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y tmux

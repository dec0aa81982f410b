#!/bin/sh
# Runs before every kind of removal. The store and the user stay.
set -eu

if [ -d /run/systemd/system ]; then
  systemctl stop regionwatch.service || true
fi
if command -v systemctl >/dev/null; then
  systemctl --quiet disable regionwatch.service || true
fi

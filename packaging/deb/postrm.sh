#!/bin/sh
set -eu

if [ "$1" = purge ]; then
  rm -rf /var/lib/regionwatch
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi

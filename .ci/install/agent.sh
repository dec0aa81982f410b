#!/usr/bin/env bash
# What the agent is tested against (logrotate, promtool) and measured beside (mtail).
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }
need logrotate logrotate
need promtool prometheus
need mtail mtail
need openssl openssl
need curl curl

if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
fi

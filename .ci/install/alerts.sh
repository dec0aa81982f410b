#!/usr/bin/env bash
# The real receivers that alerts are tested against: Mailpit, Alertmanager, and a browser for the post-mortem.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }
need prometheus-alertmanager prometheus-alertmanager
need openssl openssl
need curl curl
need chromium chromium

if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
fi

mailpit=${XDG_CACHE_HOME:-$HOME/.cache}/regionwatch/mailpit
[[ -x $mailpit/bin/mailpit ]] || micromamba create -q -y -p "$mailpit" -c conda-forge mailpit

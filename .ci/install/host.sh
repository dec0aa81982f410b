#!/usr/bin/env bash
# What the tests of packet loss, the journal and the doctor's host checks need.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }
need ip iproute2
need nft nftables
need socat socat
need nsenter util-linux
need hostname hostname
need mount mount
need journalctl systemd
need /lib/systemd/systemd-journal-remote systemd-journal-remote

if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
fi

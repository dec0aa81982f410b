#!/bin/bash
# The broker, a maker of certificates for it, and a way to give one agent a wrong clock.
set -euo pipefail

packages=(nats-server openssl libfaketime)
dpkg -s "${packages[@]}" >/dev/null 2>&1 ||
  apt-get -o DPkg::Lock::Timeout=300 install -y "${packages[@]}"

#!/usr/bin/env bash
# What the tests on a real HBase cluster need. They fetch HBase's jars themselves, through Maven.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }
need javac openjdk-17-jdk-headless
need mvn maven
need curl curl
need ss iproute2
need hostname hostname
need mount mount
need unshare util-linux

# The fault lab.
need iptables iptables
need mkfs.ext4 e2fsprogs
need xz xz-utils
need faketime faketime

if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
fi

#!/bin/sh
# Installs or upgrades the unpacked tarball under /usr/local, or removes it with --remove.
set -eu
cd "$(dirname "$0")"

prefix=/usr/local
unit=/etc/systemd/system/regionwatch.service
config=/etc/regionwatch/regionwatch.toml

if [ "$(id -u)" != 0 ]; then
  echo "Run this as root. To use regionwatch without a service, run bin/regionwatch." >&2
  exit 2
fi

case ${1:-} in
  "")
    find bin share -type f | while read -r file; do
      install -D -m "$(case $file in bin/*) echo 0755 ;; *) echo 0644 ;; esac)" "$file" "$prefix/$file"
    done
    sed "s|/usr/bin/regionwatch|$prefix/bin/regionwatch|" regionwatch.service |
      install -D -m 0644 /dev/stdin "$unit"
    [ -e "$config" ] || install -D -m 0644 regionwatch.toml "$config"
    sh scripts/setup.sh
    ;;
  --remove)
    sh scripts/stop.sh
    find bin share -type f | while read -r file; do rm -f "$prefix/$file"; done
    rm -rf "$unit" "$prefix/share/doc/regionwatch"
    if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
    ;;
  *)
    echo "usage: $0 [--remove]" >&2
    exit 2
    ;;
esac

#!/usr/bin/env bash
# Builds the packages and tests them in a throw-away Debian machine under qemu: install, the service
# under a real systemd, upgrade and removal. Needs root, for debootstrap, and .ci/install/.
#
# The machine has no network. BINARY is passed on to build.sh.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/regionwatch
root=$cache/test-machine
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

BINARY=${BINARY:-$("$here/../compile.sh")}
export BINARY
RELEASE=1 "$here/../build.sh" "$work/payload/1"
RELEASE=2 "$here/../build.sh" "$work/payload/2" >/dev/null

# The loader and libraries of glibc 2.17, with a libgcc_s that is content with them.
old=${SYSROOT:-$cache/sysroot-2.17/x86_64-conda-linux-gnu/sysroot}
libgcc=$cache/libgcc
[[ -d $libgcc ]] || micromamba create -q -y -p "$libgcc" -c conda-forge libgcc
"$old/lib64/ld-linux-x86-64.so.2" --library-path "$old/lib64:$libgcc/lib" \
  "$BINARY" signatures test
echo "ok: it runs on glibc 2.17"

if [[ ! -e $root.done ]]; then
  rm -rf "$root"
  debootstrap --variant=minbase \
    --include=systemd-sysv,udev,dbus,linux-image-cloud-amd64,iproute2,procps,busybox,curl,jq,rpm \
    bookworm "$root" >"$work/debootstrap.log" || { tail "$work/debootstrap.log" && exit 1; }
  rm -f "$root"/var/cache/apt/archives/*.deb
  mke2fs -q -F -t ext4 -d "$root" "$root.img" 2G
  touch "$root.done"
fi

cp "$here"/guest.sh "$cache/mailpit/bin/mailpit" "$work/payload"
mke2fs -q -t ext4 -d "$work/payload" "$work/payload.img" 512M >/dev/null
start="/bin/sh -c 'mount -r /dev/vdb /mnt; bash /mnt/guest.sh >/dev/ttyS1 2>&1; poweroff -ff'"
options=(root=/dev/vda rw console=ttyS0 panic=-1 systemd.hostname=rs1.example.com
  "systemd.run=\"$start\"" systemd.unit=multi-user.target systemd.wants=kernel-command-line.service)
timeout 1200 qemu-system-x86_64 -accel tcg -m 1024 -display none -no-reboot -snapshot -nodefaults \
  -serial "file:$work/console.log" -serial "file:$work/guest.log" \
  -drive "file=$root.img,format=raw,if=virtio" -drive "file=$work/payload.img,format=raw,if=virtio" \
  -kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
  -append "${options[*]}" ||
  echo "qemu failed or ran out of time"

tr -d '\r' <"$work/guest.log"
grep -q '^packaging: [0-9]* passed, 0 failed' "$work/guest.log" || { tail -n 30 "$work/console.log" && exit 1; }

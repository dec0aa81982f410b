#!/usr/bin/env bash
# Builds a .deb, an .rpm and a tarball for x86-64 hosts with glibc 2.17 or later.
#
# usage: packaging/build.sh [FOLDER]     (default: target/packages)
#
# BINARY names a binary to pack instead of compiling one. RELEASE is the packages' own revision.
set -euo pipefail
umask 022

here=$(dirname "$(realpath "$0")")
out=$(realpath -m "${1:-$here/../target/packages}")
release=${RELEASE:-1}
for tool in objdump dpkg-deb rpmbuild; do
  command -v "$tool" >/dev/null || { echo "$tool is missing: install binutils, dpkg and rpm." >&2 && exit 2; }
done
binary=$(realpath "${BINARY:-$("$here/compile.sh")}")
version=$("$binary" --version | cut -d ' ' -f 2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

check_glibc() {
  local newest
  newest=$(objdump -T "$binary" | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -n 1)
  if [[ $(printf '%s\n' "$newest" GLIBC_2.17 | sort -V | tail -n 1) != GLIBC_2.17 ]]; then
    echo "$binary needs $newest, which is newer than GLIBC_2.17." >&2
    exit 1
  fi
  echo "The binary needs $newest."
}

# What goes under /usr, or /usr/local.
lay_out() {
  local share=$1/share
  install -D "$binary" "$1/bin/regionwatch"
  mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/regionwatch}
  "$binary" man "$share/man/man1"
  gzip -9n "$share"/man/man1/*
  "$binary" completions bash >"$share/bash-completion/completions/regionwatch"
  "$binary" completions zsh >"$share/zsh/site-functions/_regionwatch"
  "$binary" completions fish >"$share/fish/vendor_completions.d/regionwatch.fish"
  cp -r --no-preserve=mode "$here"/../{README.md,LICENSE,docs,packaging/grafana.json} "$share/doc/regionwatch"
}

# usage: lay_out_system ROOT UNIT_FOLDER
lay_out_system() {
  lay_out "$1/usr"
  install -D -m 0644 "$here/regionwatch.toml" "$1/etc/regionwatch/regionwatch.toml"
  install -D -m 0644 "$here/regionwatch.service" "$1/$2/regionwatch.service"
}

# Prints a shared script so that it runs only if the package manager's first argument is $1.
script_for() {
  printf '#!/bin/sh\n%s\n' "[ \"\$1\" = $1 ] || exit 0"
  tail -n +2 "$here/$2"
}

build_deb() {
  local root=$work/deb
  lay_out_system "$root" lib/systemd/system
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  cp "$root"/usr/share/doc/regionwatch/{LICENSE,copyright}
  mkdir "$root/DEBIAN"
  sed "s/@VERSION@/$version-$release/; s/@SIZE@/$(du -sk "$root" | cut -f 1)/" "$here/deb/control" >"$root/DEBIAN/control"
  echo /etc/regionwatch/regionwatch.toml >"$root/DEBIAN/conffiles"
  script_for configure setup.sh >"$root/DEBIAN/postinst"
  script_for remove stop.sh >"$root/DEBIAN/prerm"
  cp "$here/deb/postrm.sh" "$root/DEBIAN/postrm"
  chmod 0755 "$root"/DEBIAN/{postinst,prerm,postrm}
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/regionwatch_$version-${release}_amd64.deb" >/dev/null
}

build_rpm() {
  lay_out_system "$work/rpm" usr/lib/systemd/system
  mkdir "$work/scripts"
  # To rpm, % begins a macro.
  sed 's/%/%%/g' "$here/setup.sh" >"$work/scripts/post"
  script_for 0 stop.sh | sed 's/%/%%/g' >"$work/scripts/preun"
  rpmbuild -bb --quiet --target x86_64 "$here/rpm/regionwatch.spec" \
    --define "_topdir $work/rpmbuild" --define "_dbpath $work/rpmdb" --define "_buildhost localhost" \
    --define "tree $work/rpm" --define "scripts $work/scripts" \
    --define "package_version $version" --define "package_release $release" >/dev/null
  mv "$work"/rpmbuild/RPMS/x86_64/*.rpm "$out"
}

build_tarball() {
  local name=regionwatch-$version-x86_64-linux
  lay_out "$work/$name"
  install -m 0644 "$here"/regionwatch.{service,toml} "$work/$name"
  install "$here/install.sh" "$work/$name"
  install -D -t "$work/$name/scripts" "$here"/{setup,stop}.sh
  tar -C "$work" --owner=0 --group=0 --sort=name -czf "$out/$name.tar.gz" "$name"
}

check_glibc
build_deb
build_rpm
build_tarball
ls "$out"/regionwatch?"$version"-*

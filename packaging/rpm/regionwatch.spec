# Packs the tree that build.sh has laid out, in a form that RHEL 7's rpm can read.
%global _binary_payload w6.gzdio
%global _build_id_links none
%global __os_install_post %{nil}

Name: regionwatch
Version: %{package_version}
Release: %{package_release}
Summary: Finds out why HBase and Hadoop are failing
License: Apache-2.0
AutoReqProv: no
Requires: glibc >= 2.17, libgcc
Requires(post): shadow-utils, findutils

%description
It follows their logs, joins failures into incidents with a cause, says when to
run the balancer, and alerts by email.

%install
cp -a "%{tree}/." "%{buildroot}"

%post -f %{scripts}/post

%preun -f %{scripts}/preun

%postun
if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi

%files
%dir /etc/regionwatch
%config(noreplace) /etc/regionwatch/regionwatch.toml
/usr/bin/regionwatch
/usr/lib/systemd/system/regionwatch.service
/usr/share/bash-completion/completions/regionwatch
/usr/share/fish/vendor_completions.d/regionwatch.fish
/usr/share/zsh/site-functions/_regionwatch
%doc /usr/share/doc/regionwatch
%doc /usr/share/man/man1/*

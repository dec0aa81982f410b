#!/usr/bin/env bash
# What the tests of polling through TLS and SPNEGO need: a KDC, and a web server that checks tickets.
set -euo pipefail

missing=()
need() { [[ -e $1 ]] || missing+=("$2"); }
need /usr/sbin/krb5kdc krb5-kdc
need /usr/sbin/kadmin.local krb5-admin-server
need /usr/bin/kinit krb5-user
need /usr/sbin/apache2 apache2-bin
need /usr/lib/apache2/modules/mod_auth_gssapi.so libapache2-mod-auth-gssapi
need /usr/bin/openssl openssl
need /usr/bin/curl curl

if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=300 update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
fi

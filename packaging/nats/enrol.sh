#!/bin/bash
# Makes certificates, and the brokers' list of who may do what, in the current folder.
#
#   enrol.sh broker HOST...               brokers/HOST/, for /etc/nats on that host
#   enrol.sh collector CLUSTER HOST...    agents/HOST/, for /etc/regionwatch on that host
#   enrol.sh edge CLUSTER HOST...         the same
#
# Run it again to add a host, to change its role or to renew its certificate. To remove a host,
# delete its folder and enrol any other. The brokers then need the new users.conf, and a SIGHUP.
set -euo pipefail
umask 077

days=1825
new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

fail() {
  echo "enrol.sh: $1" >&2
  exit 2
}

# OpenSSL chatters even when all is well.
quietly() {
  local said
  said=$("$@" 2>&1) || fail "$said"
}

# authority NAME
authority() {
  [[ -e $1-ca.pem ]] || quietly openssl req -x509 "${new_key[@]}" -days $((2 * days)) \
    -subj "/CN=regionwatch $1" -keyout "$1-ca.key" -out "$1-ca.pem"
}

# certify AUTHORITY HOST USAGE
certify() {
  local folder=$1/$2 kind=DNS
  [[ $2 =~ ^[0-9.]+$ ]] && kind=IP
  mkdir -p "$folder"
  quietly openssl req "${new_key[@]}" -subj /O=regionwatch -keyout "$folder/key.pem" \
    -out "$folder/request"
  quietly openssl x509 -req -in "$folder/request" -CA "$1-ca.pem" -CAkey "$1-ca.key" \
    -set_serial "0x$(openssl rand -hex 16)" -days "$days" -out "$folder/cert.pem" \
    -extfile <(printf 'subjectAltName=%s:%s\nextendedKeyUsage=%s\n' "$kind" "$2" "$3")
  rm "$folder/request"
}

quoted() {
  local list
  printf -v list '"%s", ' "$@"
  echo "[${list%, }]"
}

# user ROLE CLUSTER HOST
user() {
  local own=regionwatch.$2 stream=regionwatch_$2
  local publish=("$own.events.$3" "$own.beats.$3") subscribe=("$own.logs.$3" "$own.inbox.$3._.>")
  if [[ $1 == collector ]]; then
    subscribe+=("$own.beats.>")
    publish+=("$own.logs.>" "$own.inbox.>" "\$KV.$stream.>" "\$JS.ACK.$stream.>")
    publish+=("\$JS.API.STREAM."{CREATE,INFO,MSG.GET}.{,KV_}"$stream")
    publish+=("\$JS.API.CONSUMER."{CREATE,INFO,DELETE,MSG.NEXT}".$stream.>")
  fi
  cat <<END
  { user: "$3", permissions: {
    publish: $(quoted "${publish[@]}")
    subscribe: $(quoted "${subscribe[@]}")
    allow_responses: { max: 1, expires: "1m" }
  } }
END
}

role=${1-}
case $role in
  broker) shift ;;
  collector | edge)
    cluster=${2-}
    [[ $cluster =~ ^[A-Za-z0-9][A-Za-z0-9_-]*$ ]] || fail "give the cluster's name after $role"
    shift 2
    ;;
  *) fail "usage: enrol.sh broker HOST... | collector CLUSTER HOST... | edge CLUSTER HOST..." ;;
esac
(($#)) || fail "name at least one host"
for host; do
  [[ $host =~ ^[a-z0-9][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)*$ ]] ||
    fail "$host is not a host name in lower case"
done

authority brokers
authority agents
for host; do
  if [[ $role == broker ]]; then
    certify brokers "$host" serverAuth,clientAuth
    cp brokers-ca.pem agents-ca.pem "brokers/$host/"
  else
    certify agents "$host" clientAuth
    cp brokers-ca.pem "agents/$host/"
    user "$role" "$cluster" "$host" >"agents/$host/user"
  fi
done

shopt -s nullglob
{
  echo 'users: ['
  cat /dev/null agents/*/user
  echo ']'
} >users.conf
for folder in brokers/*/; do
  cp users.conf "$folder"
done

#!/bin/sh
# Runs after every kind of install or upgrade. It does by hand what old systemd versions cannot.
set -eu

state=/var/lib/regionwatch

getent group regionwatch >/dev/null || groupadd --system regionwatch
if ! getent passwd regionwatch >/dev/null; then
  useradd --system --gid regionwatch --home-dir "$state" --no-create-home \
    --shell "$(command -v nologin || echo /bin/false)" --comment regionwatch regionwatch

  # The journal's group, and of the others only those that keep a log closed. A Hadoop group can
  # open more than logs. Later changes are the operator's, so an upgrade leaves the groups alone.
  needed=$(find /var/log/hbase* /var/log/hadoop* /var/log/zookeeper* /var/log/kern.log \
    -maxdepth 3 -perm /g=rx ! -perm -o=r -printf '%g\n' 2>/dev/null | sort -u)
  for group in systemd-journal $needed; do
    case $group in
      systemd-journal | adm | hadoop | hbase | hdfs | mapred | yarn | zookeeper)
        if getent group "$group" >/dev/null; then usermod -a -G "$group" regionwatch; fi
        ;;
    esac
  done
  echo "Set [email] in /etc/regionwatch/regionwatch.toml, then: systemctl enable --now regionwatch"
fi
[ -d "$state" ] || install -d -o regionwatch -g regionwatch -m 0750 "$state"

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart regionwatch.service || echo "regionwatch did not restart" >&2
fi

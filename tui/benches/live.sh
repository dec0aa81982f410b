#!/usr/bin/env bash
# Measures a dashboard in tmux at 200x60, on a cluster of 218 servers and 13,080 regions: its share
# of a core while idle, and the time from a failure in a log to its title on the screen.
# Usage: tui/benches/live.sh target/release/regionwatch
set -euo pipefail

binary=$(realpath "$1")
work=$(mktemp -d)
screen() { tmux -S "$work/tmux" -f /dev/null -u "$@"; }
pid_of() { screen display-message -p -t "$1" '#{pane_pid}'; }
# The agent takes a hang-up as a request to reload, so it is stopped first.
trap 'kill "$(pid_of run)" || true; screen kill-server; sleep 1; rm -r "$work"' EXIT
cd "$work"

stamp() { date '+%F %T,%3N'; }
await() { until screen capture-pane -p -t "$1" | grep -q "$2"; do sleep 0.01; done; }
cpu_ticks() { awk '{print $14 + $15}' "/proc/$(pid_of "$1")/stat"; }
log_of() { echo "logs/hbase-hbase-regionserver-rs$1.example.com.log"; }

mkdir logs
printf '%s\n' "state_dir = 'state'" '[logs]' "paths = ['logs']" '[host]' 'enabled = false' >config.toml
awk -v head="$(stamp) INFO  [main] master.HMaster:" 'BEGIN {
  print head, "STARTING service HMaster"
  for (server = 1; server <= 218; server++) {
    name = "rs" server ".example.com,16020,1700000000000"
    print head, "Registering regionserver=" name
    for (region = 0; region < 60; region++)
      printf "%s pid=9 updating hbase:meta row=%032x, regionState=OPEN, openSeqNum=2, regionLocation=%s\n",
        head, server * 60 + region, name
  }
}' >logs/hbase-hbase-master-m1.example.com.log
for server in $(seq 10); do echo "$(stamp) INFO  [main] util.VersionInfo: HBase 2.6.4" >"$(log_of "$server")"; done

start() { screen new-session -d -s "$1" -x 200 -y 60 "$binary" "$1" --config config.toml; }
start run
await run 'is running'
for command in top watch; do
  start "$command"
  await "$command" '218 healthy'
done

sleep 5
before=("$(cpu_ticks top)" "$(cpu_ticks watch)")
sleep 60
used=($(($(cpu_ticks top) - before[0])) $(($(cpu_ticks watch) - before[1])))
awk -v hz="$(getconf CLK_TCK)" -v top="${used[0]}" -v watch="${used[1]}" \
  'BEGIN { printf "idle: top %.2f%% of a core, watch %.2f%%\n", top / hz / 0.6, watch / hz / 0.6 }'

for server in $(seq 10); do
  command=$([ "$server" -le 5 ] && echo top || echo watch)
  sleep "1.$((RANDOM % 10))"
  began=$(date +%s%3N)
  echo "$(stamp) WARN  [main] util.Sleeper: We slept 48000ms instead of 3000ms, this is likely due to" \
    'a long garbage collecting pause' >>"$(log_of "$server")"
  await "$command" "rs$server  *paused"
  echo "$command: a failure showed after $(($(date +%s%3N) - began)) ms"
done

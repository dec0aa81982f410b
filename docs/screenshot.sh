#!/usr/bin/env bash
# Plays the demo in tmux and saves its last screen as docs/dashboard.png.
# Needs tmux, rsvg-convert (librsvg2-bin) and the DejaVu Sans Mono font.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --workspace --bins --examples
work=$(mktemp -d)
screen() { tmux -S "$work/tmux" -f /dev/null -u "$@"; }
trap 'screen kill-server; rm -r "$work"' EXIT

screen new-session -d -x 160 -y 44 \
  env -u NO_COLOR LC_ALL=C.UTF-8 TZ=UTC target/debug/regionwatch watch --demo
sleep 42
screen capture-pane -e -N -p | target/debug/examples/screen_to_svg |
  rsvg-convert -z 1.5 -o docs/dashboard.png

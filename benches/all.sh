#!/usr/bin/env bash
# Runs every benchmark on the packaged binary. docs/performance.md has the method and the peers.
set -euo pipefail
logs=$(realpath "${1:?usage: benches/all.sh LOG_FOLDER PATTERN_FILE}")
patterns=$(realpath "${2:?usage: benches/all.sh LOG_FOLDER PATTERN_FILE}")
cd "$(dirname "$0")/.."

REGIONWATCH=${REGIONWATCH:-$(packaging/compile.sh)}
export REGIONWATCH
# One that misses its limit does not keep the others from running.
status=0
cargo bench --bench scan -- "$logs" "$patterns" || status=1
cargo bench --bench commands -- "$patterns" || status=1
cargo bench --bench agent || status=1
cargo bench --bench fleet || status=1
cargo bench -p regionwatch-engine --bench plan || status=1
cargo bench -p regionwatch-tui --bench frame || status=1
tui/benches/live.sh "$REGIONWATCH" || status=1
exit "$status"

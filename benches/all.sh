#!/usr/bin/env bash
# Runs every benchmark on the packaged binary. docs/performance.md has the method and the peers.
set -euo pipefail
logs=$(realpath "${1:?usage: benches/all.sh LOG_FOLDER PATTERN_FILE}")
patterns=$(realpath "${2:?usage: benches/all.sh LOG_FOLDER PATTERN_FILE}")
cd "$(dirname "$0")/.."

REGIONWATCH=${REGIONWATCH:-$(packaging/compile.sh)}
export REGIONWATCH
cargo bench --bench scan -- "$logs" "$patterns"
cargo bench --bench commands -- "$patterns"
cargo bench --bench agent
cargo bench --bench fleet
cargo bench -p regionwatch-engine --bench plan
cargo bench -p regionwatch-tui --bench frame
tui/benches/live.sh "$REGIONWATCH"

#!/usr/bin/env bash
# On learned protocol machines, `conformance` is no larger than the best peer, and kills every mutant within its guarantee.
set -euo pipefail
shared=${MTL_SHARED:-../shared}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# One line for each machine and number of extra states, with the smallest size of any peer.
tail -n +2 "$shared/benchmarks/peer_sizes.tsv" | sort -k1,1 -k2,2n -k4,4n | awk '!seen[$1, $2]++' >"$scratch/peers"
[[ -s $scratch/peers ]]

while read -r file extra_states peer peer_size; do
  machine=$shared/corpus/dot/$file
  "$MTL" run "$machine" --strategy conformance --extra-states "$extra_states" --format jsonl >"$scratch/suite" 2>"$scratch/errors" ||
    { cat "$scratch/errors" >&2; exit 1; }
  score=$(python3 -B "$shared/benchmarks/mealy.py" "$machine" "$scratch/suite")
  echo "$file, K = $extra_states: $score; $peer has the size $peer_size"
  python3 - "$score" "$extra_states" "$peer_size" <<'PYTHON'
import json
import sys

score, extra_states, peer_size = map(json.loads, sys.argv[1:])
kinds = ["output", "transfer"] + ["extra_state"] * extra_states
if score["size"] > peer_size or any(score[kind] < 100 for kind in kinds):
    sys.exit("the suite is larger than the peer's, or a mutant survives")
PYTHON
done <"$scratch/peers"

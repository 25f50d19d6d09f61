#!/usr/bin/env bash
# `fuzz` finds every seeded fault of benches/faults, and the correct systems pass. The comparison with Hypothesis takes too long for CI.
set -euo pipefail
virtualenv=${XDG_CACHE_HOME:-$HOME/.cache}/mtl-ci/faults
[ -x "$virtualenv/bin/pip" ] || python3 -m venv "$virtualenv"
"$virtualenv/bin/pip" install --quiet --disable-pip-version-check --requirement benches/faults/requirements.txt
table=$(mktemp)
trap 'rm -f "$table"' EXIT

# The runner's exit status is that of the comparison, so the table is checked instead.
"$virtualenv/bin/python" -B benches/faults/run.py --mtl "$MTL" --tool fuzz --seeds 1 2>/dev/null | tee "$table" || true
[ "$(grep -c ' 1/1' "$table")" -eq "$(cat benches/faults/systems/*.py | grep -c -E '"(tuning|held-out)"')" ]

#!/usr/bin/env bash
# Checks that docs/collaborations.md contains every line that mutants.py prints.
set -euo pipefail
output=$(python3 examples/library/mutants.py)
echo "$output"
while IFS= read -r line; do
  grep -qF -- "$line" docs/collaborations.md || { echo "missing from docs/collaborations.md: $line"; exit 1; }
done <<<"$output"

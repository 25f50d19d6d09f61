#!/usr/bin/env bash
# Compares the output of many commands with the recorded digests. Arguments are passed to digests.py; `--record` updates the digests.
set -euo pipefail
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

MTL_MODELS_DIRECTORY=$temp_directory cargo test --quiet --test suite write_random_models -- --ignored >/dev/null
python3 tests/digests/digests.py "${MTL:-target/release/mtl}" "$temp_directory" "$@"

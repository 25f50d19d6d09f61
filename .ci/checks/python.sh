#!/usr/bin/env bash
# Runs ruff on every Python file, and mypy --strict on those outside tests/.
set -euo pipefail
virtualenv=${XDG_CACHE_HOME:-$HOME/.cache}/mtl-ci/python-lint
if [ ! -x "$virtualenv/bin/ruff" ] || [ ! -x "$virtualenv/bin/mypy" ]; then
  python3 -m venv "$virtualenv"
  "$virtualenv/bin/pip" install --quiet --disable-pip-version-check 'ruff~=0.17.9' 'mypy~=2.5.0'
fi
# mypy reads the type annotations of the packages that the fault benchmark imports.
"$virtualenv/bin/pip" install --quiet --disable-pip-version-check --requirement benches/faults/requirements.txt
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# The skeleton that `mtl adapter` generates is linted too.
"$MTL" adapter examples/flight.mtl --language python >"$temp_directory/skeleton.py"
mapfile -t files < <(find . \( -name target -o -name node_modules -o -name .git \) -prune -o -name '*.py' -print)
files+=("$temp_directory/skeleton.py")
mapfile -t non_test_files < <(printf '%s\n' "${files[@]}" | grep -v '/tests/')

"$virtualenv/bin/ruff" check --no-cache "${files[@]}"
"$virtualenv/bin/mypy" --strict --cache-dir "$temp_directory/mypy" "${non_test_files[@]}"

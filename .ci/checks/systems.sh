#!/usr/bin/env bash
# Runs `mtl test` against the example systems, SQLite, and the skeletons of `mtl adapter`.
set -euo pipefail
command -v node >/dev/null || { apt-get update -qq && apt-get install -qq --yes nodejs; }
export PYTHONDONTWRITEBYTECODE=1
python=$(python3 -c 'import sys; print(sys.executable)')
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# Usage: assert_test_result STATUS TEXT ARGUMENT... Asserts that `mtl test ARGUMENT...` exits with STATUS and prints TEXT.
assert_test_result() {
  local expected_status=$1 expected_text=$2 status=0
  shift 2
  "$MTL" test "$@" >"$temp_directory/log" 2>&1 || status=$?
  if [ "$status" != "$expected_status" ] || ! grep -qF -- "$expected_text" "$temp_directory/log"; then
    cat "$temp_directory/log"
    echo "mtl test $*: expected status $expected_status and output containing '$expected_text'" >&2
    exit 1
  fi
}

for name in sqlite notes_api window; do
  for strategy in '-n 300 --jobs 2' '--strategy postman' '--strategy adaptive'; do
    # shellcheck disable=SC2086
    assert_test_result 0 ' 0 failed, 0 inconclusive' "examples/$name.mtl" --seed 1 $strategy -- "$python" "examples/systems/$name.py"
  done
done

# Each row has a system, a seeded fault, and the length and events of the shortest test that fails.
while read -r name fault min_steps _; do
  for seed in 1 2 3; do
    assert_test_result 1 "shrunk to $min_steps steps" "examples/$name.mtl" --seed $seed -n 200 -- \
      "$python" "examples/systems/$name.py" --fault "$fault"
  done
done <<'FAULTS'
notes_api crashes-on-unknown-id 2 log_in read
notes_api refuses-empty-text    2 log_in create
notes_api drops-accents         3 log_in create read
notes_api lists-deleted-notes   4 log_in create delete list
notes_api lists-newest-first    4 log_in create create list
notes_api reuses-ids            5 log_in create create delete create
notes_api ignores-limit         6 log_in create create create create list
window    ignores-release       3 ignition press_up release
window    pinches-harder        4 ignition press_up sense wait
window    reacts-late           4 ignition press_up sense wait
window    reverses-too-little   5 ignition press_up sense wait wait
window    jams-on-third-press   6 ignition press_up release press_up release press_up
window    sensor-sleeps         7 ignition press_up sense sense sense sense wait
FAULTS

# `mtl reliability` must accept failed tests as a random sample, although they stop early and contain placeholders.
assert_test_result 1 ' 0 inconclusive' examples/notes_api.mtl --seed 1 -n 100 --shrink-time 0 --results "$temp_directory/results.jsonl" -- \
  "$python" examples/systems/notes_api.py --fault refuses-empty-text --fault reuses-ids
"$MTL" reliability examples/notes_api.mtl "$temp_directory/results.jsonl" --format json | "$python" -c '
import json, sys
report = json.load(sys.stdin)
failure_count = sum(json.loads(line)["verdict"] == "fail" for line in open(sys.argv[1]))
assert (report["tests"], report["failures"]) == (100, failure_count) and report["lower_bound"] > 0, report' "$temp_directory/results.jsonl"

cat >"$temp_directory/special_names.mtl" <<'MODEL'
model SpecialNames {
  state A
  Invoke -> A on __proto__ after 1ms
  A -> A on "a \"\"\" \\ */ `${b}` {c} \n\u{2028} Zoë 😀"
  A -> A on "on-off"
  A -> A on on_off
  A -> A on "日本"
  A -> End after 1s
}
MODEL
while read -r language file interpreter; do
  "$MTL" adapter "$temp_directory/special_names.mtl" --language "$language" >"$temp_directory/$file"
  assert_test_result 1 '0 passed, 0 failed, 10 inconclusive' "$temp_directory/special_names.mtl" -- "$interpreter" "$temp_directory/$file"
  sed -E 's/(raise|throw new) Abort\("fill in [^"]*"\)/return {}/' "$temp_directory/$file" >"$temp_directory/implemented-$file"
  assert_test_result 0 ' 0 failed, 0 inconclusive' "$temp_directory/special_names.mtl" --until transitions -- "$interpreter" "$temp_directory/implemented-$file"
done <<SKELETONS
python adapter.py $python
javascript adapter.cjs node
javascript adapter.mjs node
SKELETONS

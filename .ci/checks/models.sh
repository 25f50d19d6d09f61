#!/usr/bin/env bash
# Checks that the shared models run under every profile and strategy, that `cl` and `ch` cover them, and that postman suites are optimal.
set -euo pipefail
shared=${MTL_SHARED:-../shared}
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

# Usage: count_steps ARGUMENT... Prints the step count of `mtl run ARGUMENT...`, or fails if that command does.
count_steps() {
  "$MTL" run "$@" --seed 1 --format stats >"$temp_directory/stats" 2>"$temp_directory/errors" ||
    { echo "failed: mtl run $*" >&2; cat "$temp_directory/errors" >&2; return 1; }
  grep -om1 '"steps": *[0-9]*' "$temp_directory/stats" | tr -dc 0-9
}

for file in "$shared"/models/*.mtl "$shared"/spec/{atm,figure1,figure2,figure3,prowell,payment,shop}.mtl; do
  for profile in default uniform cpp ch 'ch(min_leaves=true)' cl opt; do
    for strategy in random most-probable by-probability postman adaptive; do
      count_steps "$file" --profile "$profile" --strategy "$strategy" >/dev/null
    done
  done
done

while read -r name optimum; do
  postman_steps=$(count_steps "$shared/models/$name.mtl" --strategy postman)
  adaptive_steps=$(count_steps "$shared/models/$name.mtl" --strategy adaptive)
  if ((postman_steps != optimum || adaptive_steps * 100 > optimum * 110)); then
    echo "$name: postman takes $postman_steps steps and adaptive $adaptive_steps; the optimum is $optimum" >&2
    exit 1
  fi
done <<TABLE
nested_2500 9210
flat_2500 10666
superlarge 1821
telephony 2785
tcp_server 1396
mqtt 8102
TABLE

# Usage: count_steps_to_coverage MODEL PROFILE. Prints the total steps that 20 seeds need for 95% transition coverage.
# Fails if a test is truncated.
count_steps_to_coverage() {
  local total=0 seed
  for seed in {1..20}; do
    "$MTL" run "$1" --profile "$2" --seed "$seed" --until 'transitions >= 95%' --format stats \
      >"$temp_directory/stats" 2>"$temp_directory/errors" && ! grep -q 'truncated' "$temp_directory/errors" ||
      { echo "$1: \`$2\` truncates a test or does not reach 95% coverage with seed $seed" >&2; cat "$temp_directory/errors" >&2; return 1; }
    total=$((total + $(grep -om1 '"steps": *[0-9]*' "$temp_directory/stats" | tr -dc 0-9)))
  done
  echo "$total"
}

# `cl` and `ch` may need at most 4 times the steps of `cpp`.
for file in "$shared"/models/*.mtl; do
  cpp_steps=$(count_steps_to_coverage "$file" cpp)
  for profile in cl ch; do
    profile_steps=$(count_steps_to_coverage "$file" "$profile")
    if ((profile_steps > 4 * cpp_steps)); then
      echo "$file: 20 suites take $profile_steps steps under \`$profile\`, and $cpp_steps under \`cpp\`" >&2
      exit 1
    fi
  done
done

# Some of these models are too slow for the debug build of `cargo test`.
for file in tests/suite/fixtures/guarded/*.mtl; do
  count_steps "$file" --strategy postman >/dev/null
  count_steps "$file" --strategy adaptive >/dev/null
done

sed 's/n >= 1000/n == 1_000_000_000_000/' tests/suite/fixtures/guarded/counters.mtl >"$temp_directory/large_counter.mtl"
if count_steps "$temp_directory/large_counter.mtl" --strategy postman 2>/dev/null || ! grep -q 'not reached: .*`n` grew to' "$temp_directory/errors"; then
  echo "expected the reason for the uncovered transition to name the counter \`n\`" >&2
  exit 1
fi

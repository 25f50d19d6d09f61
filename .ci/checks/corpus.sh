#!/usr/bin/env bash
# Imports a corpus of third-party models. Each must either fail with its entry in `expected_errors`, or pass `mtl check` and have
# every feasible transition covered. The imported models must also accept the walks that GraphWalker generates.
set -euo pipefail
source .ci/graphwalker.sh
corpus=${MTL_SHARED:-../shared}/corpus
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

declare -A expected_errors=(
  [gw__FunctionAsAction.graphml]='cannot translate an array'
  [gw__Guards.graphml]='a call of `isEthernetConnected`'
  [gw__badEdgeName.graphml]='`1_badName` is not a name'
  [gw__badVertexName.graphml]='`1_badName` is not a name'
  [gw__wrongVertexSyntax.graphml]='`1` is not a name'
  [gw__blockedVertex2.graphml]='the start is blocked'
  [gw__java_MyModel.graphml]='the XML is malformed'
  [gw__singleStartVertex.graphml]='has no edges'
  [gw__singleVertex.graphml]='has no edges'
  [alexzhornyak__bolero_radio.scxml]='`<send>` of an event to the chart itself'
  [alexzhornyak__machine_dining_philosphers.flat.scxml]='cannot translate `<invoke>`'
)
for name in gw__{Issue128_Graph0{1,2,7},Model_{B,C,D},MultipleModel_2,MyModel,RestFlow,SharedB}.graphml \
  gw__{modelWithNoStartVertex,path_with_space_MyModel}.graphml gwdoc__names.graphml \
  altex__checkout.json fatihcirakoglu__Pazarama{AddShoppingCart,FailLogin}.json; do
  expected_errors[$name]='has no start element'
done

# The number of infeasible transitions, by file name.
declare -A infeasible_counts=(
  # Only test code sets `loginTested`.
  [gwdoc__LoginParametrized.graphml]=2
  # The timer expires only while the oven cooks.
  [apache__microwave-02.scxml]=1
)

failure_count=0
record_failure() {
  echo "$1" >&2
  cat "$temp_directory/messages" >&2
  failure_count=$((failure_count + 1))
}

# Usage: measure_coverage MODEL. Prints the uncovered transition count and the step count of the postman suite.
measure_coverage() {
  { "$MTL" run "$1" --strategy postman --seed 1 --format stats 2>"$temp_directory/messages" || true; } |
    python3 -c 'import json, sys; stats = json.load(sys.stdin); print(len(stats["uncovered"]), stats["steps"])'
}

file_count=0
while IFS=$'\t' read -r file _; do
  name=${file##*/} file_count=$((file_count + 1)) status=0
  "$MTL" import "$corpus/$file" >"$temp_directory/model.mtl" 2>"$temp_directory/messages" || status=$?
  if [[ -v expected_errors[$name] ]]; then
    [[ $status == 1 ]] && grep -qF -- "${expected_errors[$name]}" "$temp_directory/messages" && grep -qF "$name:" "$temp_directory/messages" ||
      record_failure "$file: expected the error \"${expected_errors[$name]}\""
  elif [[ $status != 0 ]] || ! "$MTL" check "$temp_directory/model.mtl" 2>"$temp_directory/messages"; then
    record_failure "$file: mtl import or mtl check failed"
  elif ! read -r uncovered_count _ < <(measure_coverage "$temp_directory/model.mtl") || [[ $uncovered_count != "${infeasible_counts[$name]:-0}" ]]; then
    record_failure "$file: ${uncovered_count:-all} transitions are not covered"
  fi
done < <(tail -n +2 "$corpus/SOURCES.tsv")
echo "$file_count files, of which ${#expected_errors[@]} are rejected"

"$MTL" import "$corpus"/graphml/gw__Model_{A,B,C,D}.graphml >"$temp_directory/model.mtl"
read -r uncovered_count _ < <(measure_coverage "$temp_directory/model.mtl")
((uncovered_count == 0)) || record_failure "Model_A to Model_D, joined: $uncovered_count transitions are not covered"

read -r uncovered_count step_count < <(measure_coverage "$corpus/graphwalker-json/gw__PetClinic.json")
echo "PetClinic is covered in $step_count steps"
((uncovered_count == 0 && step_count <= 30)) || record_failure "PetClinic: expected at most 30 steps"

if command -v java >/dev/null; then
  install_graphwalker
  mkdir "$temp_directory/walks"
  for file in graphml/gw__{Login,UC01,ShoppingCart}.graphml graphwalker-json/gw__{Login,UC01,PetClinic}.json; do
    model_copy=$temp_directory/walks/${file##*/}
    cp "$corpus/$file" "$model_copy"
    java -jar "$GRAPHWALKER" offline -d 1 -m "$model_copy" 'random(length(2000))' >"$model_copy.walk"
  done
  MTL_WALKS=$temp_directory/walks cargo test --quiet --test suite accepts_graphwalkers_walks -- --ignored --nocapture
else
  echo "skipping GraphWalker's walks: java is not installed"
fi
((failure_count == 0))

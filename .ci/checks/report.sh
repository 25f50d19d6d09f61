#!/usr/bin/env bash
# Tests the HTML report in Chromium, lints its scripts with tsc and ESLint, and renders the diagrams with Graphviz and Mermaid.
set -euo pipefail
if ! command -v chromium >/dev/null || ! command -v dot >/dev/null; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends chromium graphviz fonts-liberation >/dev/null
fi
npm ci --prefix tests/report --no-audit --no-fund --ignore-scripts --loglevel=error
export PATH=$PWD/tests/report/node_modules/.bin:$PATH

tsc --project tests/report
eslint --config tests/report/eslint.config.js src/report tests/report
models=${MTL_SHARED:-../shared}/models
export LARGE_MODELS="{\"$models/flat_2500.mtl\": \"s1234\", \"$models/nested_2500.mtl\": \"s2.s11\"}"
CHROMIUM=$(command -v chromium) node --test --test-reporter=spec tests/report/*.test.js

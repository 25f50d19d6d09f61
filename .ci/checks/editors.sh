#!/usr/bin/env bash
# Tests the VS Code extension, the tree-sitter grammar and the Vim runtime files, each with its own tool.
set -euo pipefail
source .ci/editor-tools.sh
shopt -s nullglob
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

(
  cd editors/vscode
  npm ci --no-audit --no-fund --ignore-scripts --loglevel=error
  npm run --silent lint
  npm test --silent
  npm run --silent package -- --out "$temp_directory/mtl.vsix"
)

export XDG_CONFIG_HOME=$temp_directory
editors/install-grammar.sh neovim
editors/install-grammar.sh zed "$temp_directory/zed"
nvim --clean --headless -l editors/vim/tests/highlighting.lua

# `parse` fails if a tree has an error node.
shared=${MTL_SHARED:-../shared}
tree-sitter parse --quiet --lib-path "$temp_directory/nvim/parser/mtl.so" --lang-name mtl \
  examples/*.mtl tests/suite/fixtures/awkward.mtl "$shared"/spec/*.mtl "$shared"/models/*.mtl

"$MTL" fmt --check examples/*.mtl "$shared"/spec/*.mtl "$shared"/models/*.mtl

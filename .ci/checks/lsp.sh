#!/usr/bin/env bash
# Tests diagnostics, completion and rename of `mtl lsp`, with Neovim as the client.
set -euo pipefail
source .ci/editor-tools.sh
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

cp examples/shop.mtl examples/payment.mtl "$temp_directory"
PATH=$(dirname "$MTL"):$PATH XDG_STATE_HOME=$temp_directory nvim --clean --headless -l editors/vim/tests/lsp.lua "$temp_directory"

#!/usr/bin/env bash
# Builds the tree-sitter parser and installs it, with its queries, in an editor's runtime directory.
set -euo pipefail

editors_directory=$(cd "$(dirname "$0")" && pwd)
grammar_directory=$editors_directory/../grammar/tree-sitter-mtl
config_directory=${XDG_CONFIG_HOME:-$HOME/.config}

# Usage: install_library PARSER_DIRECTORY QUERY_DIRECTORY
install_library() {
  local parser_directory=$1 query_directory=$2
  mkdir -p "$parser_directory" "$query_directory"
  tree-sitter build --output "$parser_directory/mtl.so" "$grammar_directory"
  cp "$grammar_directory"/queries/*.scm "$query_directory"
}

# Usage: create_zed_extension DIRECTORY. Zed compiles the parser itself, from a commit of a git repository.
create_zed_extension() {
  mkdir -p "$1/parser"
  local directory
  directory=$(cd "$1" && pwd)
  cp -R "$editors_directory/zed/." "$directory"
  cp "$grammar_directory"/queries/*.scm "$directory/languages/mtl"
  cp -R "$grammar_directory/src" "$directory/parser"
  git -C "$directory/parser" init --quiet
  git -C "$directory/parser" add .
  git -C "$directory/parser" -c user.name=mtl -c user.email=mtl@localhost -c commit.gpgsign=false \
    commit --quiet --allow-empty --message "Generate the parser"
  printf 'repository = "file://%s"\nrev = "%s"\n' "$directory/parser" "$(git -C "$directory/parser" rev-parse HEAD)" \
    >>"$directory/extension.toml"
}

case "${1:-} $#" in
  "neovim 1") install_command=(install_library "$config_directory/nvim/parser" "$config_directory/nvim/queries/mtl") ;;
  "helix 1") install_command=(install_library "$config_directory/helix/runtime/grammars" "$config_directory/helix/runtime/queries/mtl") ;;
  "zed 2") install_command=(create_zed_extension "$2") ;;
  *)
    echo "usage: $0 neovim | helix | zed DIRECTORY" >&2
    exit 2
    ;;
esac
(cd "$grammar_directory" && tree-sitter generate --abi 14)
"${install_command[@]}"

# Sourced by checks: puts `tree-sitter` and `nvim` on the PATH, and installs them if they are missing.
editor_tools_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/mtl-ci/editors
export PATH=$PATH:$editor_tools_prefix/bin
if ! command -v tree-sitter >/dev/null || ! command -v nvim >/dev/null; then
  micromamba create --quiet --yes --prefix "$editor_tools_prefix" --channel conda-forge 'tree-sitter-cli>=0.26' 'nvim>=0.11'
fi

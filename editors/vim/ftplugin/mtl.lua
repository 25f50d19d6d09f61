-- Neovim highlights with tree-sitter if the parser is installed, and with syntax/mtl.vim if not.
if vim.api.nvim_get_runtime_file("queries/mtl/highlights.scm", false)[1] then
  pcall(vim.treesitter.start)
end

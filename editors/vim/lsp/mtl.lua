-- The language server configuration for Neovim 0.11 and later. Enable it with `vim.lsp.enable("mtl")`.
return {
  cmd = { "mtl", "lsp" },
  filetypes = { "mtl" },
  root_markers = { ".git" },
}

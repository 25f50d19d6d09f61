-- Run from the project's root, with `mtl` on the PATH. The argument is a directory that contains shop.mtl and payment.mtl.
vim.opt.runtimepath:append("editors/vim")
vim.cmd("runtime! ftdetect/mtl.*")
vim.lsp.enable("mtl")

local TIMEOUT_MS = 20000

local function wait_until(description, condition)
  assert(vim.wait(TIMEOUT_MS, condition, 10), "timed out waiting for " .. description)
end

local function get_buffer_text(path)
  return table.concat(vim.api.nvim_buf_get_lines(vim.fn.bufnr(path), 0, -1, true), "\n")
end

vim.cmd.edit(arg[1] .. "/payment.mtl")
wait_until("the server", function()
  local client = vim.lsp.get_clients({ bufnr = 0 })[1]
  return client ~= nil and client.initialized
end)

local row = vim.fn.search("Invoke -> Details")
vim.api.nvim_buf_set_lines(0, row, row, true, { "  Details -> Confrim on núñez" })
wait_until("a diagnostic", function()
  return #vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR }) > 0
end)
local diagnostic = vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR })[1]
assert(diagnostic.lnum == row and diagnostic.message:find("Confirm"), vim.inspect(diagnostic))

vim.api.nvim_win_set_cursor(0, { row + 1, 16 })
local responses = vim.lsp.buf_request_sync(0, "textDocument/completion", vim.lsp.util.make_position_params(0, "utf-16"), TIMEOUT_MS)
local labels = vim.tbl_map(function(item)
  return item.label
end, select(2, next(responses)).result)
assert(vim.deep_equal(labels, { "Confirm", "Details", "End" }), vim.inspect(labels))

vim.api.nvim_buf_set_lines(0, row, row + 1, true, {})
vim.fn.search("paid = true")
vim.lsp.buf.rename("payé")
wait_until("a rename in a file that was not open", function()
  return vim.fn.bufnr("shop.mtl") > 0 and get_buffer_text("shop.mtl"):find("when payé") ~= nil
end)
wait_until("a rename in the open file", function()
  return not get_buffer_text("payment.mtl"):find("paid")
end)
print("diagnostics, completion and rename passed in Neovim")

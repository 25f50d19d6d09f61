-- Run with `nvim --clean --headless -l`, from the project's root, after `install-grammar.sh neovim`.
vim.opt.runtimepath:append({ "editors/vim", vim.fn.stdpath("config") })
vim.cmd("filetype off | filetype plugin indent on | syntax on")
vim.cmd.edit("tests/suite/fixtures/awkward.mtl")
assert(vim.bo.filetype == "mtl" and vim.bo.commentstring == "// %s")

-- Each case has the text at the start of a token, its expected tree-sitter capture, and its group in syntax/mtl.vim.
local cases = {
  { text = "comment. */", capture = "comment", group = "mtlBlockComment" },
  { text = "model État", capture = "keyword", group = "mtlDeclaration" },
  { text = "state state", capture = "keyword", group = "mtlDeclaration" },
  { text = "state on press(", capture = "constructor", group = "" },
  { text = "on list(", capture = "keyword", group = "mtlKeyword" },
  { text = "list(limit", capture = "function", group = "mtlEvent" },
  { text = "when after", capture = "keyword", group = "mtlKeyword" },
  { text = "when -> End", capture = "constructor", group = "" },
  { text = "exit { after", capture = "keyword", group = "mtlKeyword" },
  { text = "0.1%", capture = "number", group = "mtlNumber" },
  { text = "% 2", capture = "operator", group = "mtlOperator" },
  { text = "1.5s", capture = "number", group = "mtlNumber" },
  { text = "\\t", capture = "string.escape", group = "mtlEscape" },
}

local function find_position(text)
  for row, line in ipairs(vim.api.nvim_buf_get_lines(0, 0, -1, true)) do
    local column = line:find(text, 1, true)
    if column then
      return row, column
    end
  end
  error("text not found in the buffer: " .. text)
end

vim.treesitter.get_parser():parse()
for _, case in ipairs(cases) do
  local row, column = find_position(case.text)
  local captures = vim.tbl_map(function(capture_info)
    return capture_info.capture
  end, vim.treesitter.get_captures_at_pos(0, row - 1, column - 1))
  assert(vim.list_contains(captures, case.capture), ("%s: expected capture %s, got %s"):format(case.text, case.capture, vim.inspect(captures)))
end

vim.treesitter.stop()
vim.bo.syntax = "mtl"
for _, case in ipairs(cases) do
  local row, column = find_position(case.text)
  local group = vim.fn.synIDattr(vim.fn.synID(row, column, 1), "name")
  assert(group == case.group, ("%s: expected group %q, got %q"):format(case.text, case.group, group))
end

vim.cmd("edit examples/atm.mtl | normal! gg=G")
assert(vim.deep_equal(vim.fn.getline(1, "$"), vim.fn.readfile("examples/atm.mtl")), "reindenting changed a formatted file")

if exists('b:did_indent')
  finish
endif
let b:did_indent = 1

setlocal indentexpr=MtlIndent() indentkeys=0},0),0],!^F,o,O
let b:undo_indent = 'setlocal indentexpr< indentkeys<'

function! MtlIndent() abort
  let previous_line = prevnonblank(v:lnum - 1)
  let opens_block = getline(previous_line) =~# '[{([]\s*\%(//.*\)\=$'
  let closes_block = getline(v:lnum) =~# '^\s*[})\]]'
  return max([0, indent(previous_line) + (opens_block - closes_block) * shiftwidth()])
endfunction

if exists('b:current_syntax')
  finish
endif
scriptencoding utf-8

" Of two matches that start at the same position, the one defined later has priority.
syntax match mtlOperator /[-+*/%=!<>&|?@]\|\.\.=\=/
syntax match mtlNumber /\<\d[0-9_]*\%(\.\d[0-9_]*\)\=\%([eE][-+]\=\d\+\)\=\%(%\%(\k\|(\)\@!\|\%(us\|µs\|ms\|s\|min\|h\)\>\|\>\)/
syntax match mtlNumber /\<0x[0-9a-fA-F_]\+\>\|\<0b[01_]\+\>/
syntax match mtlType /\<\%(bool\|int\|float\|string\|duration\)\>\|\<\%(list\|map\)\ze</
syntax keyword mtlConstant true false none now Invoke End
syntax keyword mtlConditional if else match

" The other keywords are names unless they start an entry, or have an operand after them.
let s:starts_entry = '\%(^\s*\|[{};,]\s*\)\@20<='
let s:is_not_source = '\%(\s*->\|\s\+on\s\+\k\)\@!'
let s:has_operand = '\%(\s*\%(\k\|["(!]\)\|\s\+\%(\[\|-[^ >=]\)\)\@='
let s:declarations = 'use const var input output observed fn enum record model class state profile usecase collaboration object signal let'

function! s:define_keywords(group, before, words, after) abort
  execute 'syntax match' a:group '/' . a:before . '\<\%(' . join(split(a:words), '\|') . '\)\>' . a:after . '/'
endfunction

call s:define_keywords('mtlDeclaration', s:starts_entry, s:declarations, s:is_not_source . s:has_operand)
call s:define_keywords('mtlKeyword', s:starts_entry, 'invariant ensures repeat for expect', s:is_not_source . s:has_operand)
call s:define_keywords('mtlKeyword', s:starts_entry, 'entry exit given', '\ze\s*[{"]')
call s:define_keywords('mtlKeyword', '', 'when after covers within in', s:has_operand)
call s:define_keywords('mtlKeyword', '\%(\%(->\|[,(.]\)\s*\)\@9<!', 'urgent held', '\%(\s*[-+*%=<>:,.)&|]\)\@!')
syntax match mtlKeyword /\%(->\s*\)\@9<!\<on\>\ze\s\+\%(\k\|"\)/ nextgroup=mtlEvent skipwhite
syntax match mtlEvent /\k\+/ contained

syntax match mtlEscape /\\\%([nrt0\\"']\|u{\x\+}\)/ contained
syntax region mtlString start=/"/ skip=/\\./ end=/"\|$/ contains=mtlEscape
syntax match mtlComment "//.*" contains=@Spell
syntax match mtlDocumentation "////\@!.*" contains=@Spell
syntax region mtlBlockComment start="/\*" end="\*/" contains=mtlBlockComment,@Spell
syntax sync minlines=200

highlight default link mtlOperator Operator
highlight default link mtlNumber Number
highlight default link mtlType Type
highlight default link mtlConstant Constant
highlight default link mtlConditional Conditional
highlight default link mtlDeclaration Keyword
highlight default link mtlKeyword Keyword
highlight default link mtlEvent Function
highlight default link mtlEscape SpecialChar
highlight default link mtlString String
highlight default link mtlComment Comment
highlight default link mtlBlockComment Comment
highlight default link mtlDocumentation SpecialComment

let b:current_syntax = 'mtl'

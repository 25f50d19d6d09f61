; One file for Neovim, Helix and Zed. Where their themes name a thing differently, it has both names.

[
  "use" "const" "var" "input" "output" "observed" "fn" "enum" "record" "model" "class" "state"
  "profile" "usecase" "collaboration" "object" "signal" "let"
  "on" "urgent" "when" "after" "covers" "entry" "exit" "invariant" "within" "held" "given" "ensures"
  "repeat" "for" "in" "expect" "if" "else" "match"
] @keyword

[
  "->" "=>" "@" "=" "+=" "-=" "*=" "/=" "%=" "+" "-" "*" "/" "%" "!" "==" "!=" "<" "<=" ">" ">="
  "&&" "||" "??" "?" "|" ".." "..="
] @operator

["(" ")" "[" "]" "{" "}"] @punctuation.bracket
["," ";" ":" "::" "."] @punctuation.delimiter

[(number) (percentage) (duration) (ordinal)] @number @constant.numeric
[(boolean) (none)] @constant.builtin
(string) @string
(escape) @string.escape @constant.character.escape
[(comment) (block_comment)] @comment
(doc_comment) @comment.documentation

(named_type (identifier) @type)
(model name: (identifier) @type)
(enum name: (identifier) @type)
(record name: (identifier) @type)
(record_literal name: (identifier) @type)
(variant enum: (identifier) @type)
(collaboration name: (identifier) @type)
(use_case name: (identifier) @type)
(use_case model: (identifier) @type)
(state model: (identifier) @type)
(object class: (identifier) @type)

(state name: (identifier) @constructor)
(source (identifier) @constructor)
(transition target: (identifier) @constructor)
(branch target: (identifier) @constructor)
(transition_override (path (identifier) @constructor))
(branch_override (path (identifier) @constructor))

(function name: (identifier) @function)
(call name: (identifier) @function)
(method_call name: (identifier) @function)
(event name: (identifier) @function)
(transition_override event: (identifier) @function)
(profile name: (identifier) @function)
(profile_call name: (identifier) @function)

(constant name: (identifier) @constant)
(enum variant: (identifier) @constant)
(variant name: (identifier) @constant)
(value_class name: (identifier) @label)
(parameter name: (identifier) @variable.parameter)
(variable name: (identifier) @variable)

// The grammar of ../mtl.ebnf, for editors. It accepts a superset of what `mtl check` accepts.

// Contextual keywords, which may also be used as names.
const CONTEXTUAL_KEYWORDS = [
  "use", "const", "var", "input", "output", "observed", "fn", "enum", "record", "model", "class",
  "state", "profile", "usecase", "collaboration", "on", "urgent", "when", "after", "covers",
  "object", "signal", "repeat", "let", "for", "expect",
];

const PRECEDENCE = { range: 1, or: 2, and: 3, comparison: 4, fallback: 5, sum: 6, product: 7, prefix: 8, postfix: 9 };

const DECIMAL = /[0-9][0-9_]*(\.[0-9][0-9_]*)?([eE][+-]?[0-9][0-9_]*)?/;

const sepBy1 = (rule, separator) => seq(rule, repeat(seq(separator, rule)));
const delimitedList = (open, rule, close) => seq(open, optional(seq(sepBy1(rule, ","), optional(","))), close);
const entryList = ($, rule) => seq(repeat(seq(optional(rule), $._separator)), optional(rule));
const bracedEntryList = ($, rule) => seq("{", entryList($, rule), "}");

module.exports = grammar({
  name: "mtl",

  // The external scanner produces the first four tokens. It only tests whether the others are valid lookaheads.
  externals: ($) => [
    $._line_end, $._line_join, $.block_comment, $._percent_sign,
    "{", "->", "on", "urgent", "when", "else", "after", "covers", "within", "held",
    $._recovering,
  ],

  extras: ($) => [/[\s\p{Zs}\uFEFF\u200B]/, $._line_join, $.comment, $.doc_comment, $.block_comment],

  word: ($) => $.identifier,

  conflicts: ($) => [
    // A keyword, or a state of that name.
    ...[
      $.constant, $.variable, $.function, $.enum, $.record, $.model, $.states, $.profile, $.use_case,
      $.collaboration, $.use_case_override,
    ].map((declaration) => [$._word, declaration]),
    // `{` may start a block, a map, a record literal or a distribution.
    [$._expression, $.record_literal], [$._expression, $.field_value], [$._name, $.field_value],
    [$.distribution, $.record_literal], [$.block, $.map],
    // A comma or a dot may continue the list or follow it.
    [$.states], [$.covers], [$.path],
  ],

  rules: {
    file: ($) => entryList($, $._item),
    _separator: ($) => choice($._line_end, ";", ","),
    _item: ($) => choice($._declaration, $.transition),
    _declaration: ($) => choice(
      $.use, $.constant, $.variable, $.function, $.enum, $.record, $.model, $.states,
      $.profile, $.use_case, $.collaboration,
    ),

    use: ($) => seq("use", $.string),
    constant: ($) => seq("const", field("name", $._word), optional($._annotation), "=", $._expression),
    variable: ($) => seq(
      choice("var", "input", "output", "observed"),
      field("name", $._word),
      optional($._annotation),
      optional(seq("=", $._expression)),
      optional($.distribution),
      repeat(choice("held", seq("within", $._expression))),
    ),
    distribution: ($) => bracedEntryList($, choice($.value_class, $.field_distribution)),
    value_class: ($) => seq(optional(seq(field("name", $._name), ":")), $._sample, optional($.probability)),
    field_distribution: ($) => seq(field("name", $._word), $.distribution),
    _sample: ($) => seq($._expression, optional(seq("in", $._expression))),
    probability: ($) => seq("@", $._expression),
    function: ($) => seq(
      "fn", field("name", $._word), delimitedList("(", alias($.field, $.parameter), ")"),
      optional(seq("->", $._type)), $.block,
    ),
    enum: ($) => seq("enum", field("name", $._word), bracedEntryList($, field("variant", $._name))),
    record: ($) => seq("record", field("name", $._word), bracedEntryList($, $.field)),
    field: ($) => seq(field("name", $._word), $._annotation),
    _annotation: ($) => seq(":", $._type),
    _type: ($) => choice($.named_type, $.tuple_type, $.optional_type),
    named_type: ($) => seq($.identifier, optional(delimitedList("<", $._type, ">"))),
    tuple_type: ($) => delimitedList("(", $._type, ")"),
    optional_type: ($) => seq($._type, "?"),

    model: ($) => seq(choice("model", "class"), field("name", $._name), bracedEntryList($, $._item)),
    states: ($) => seq("state", sepBy1($.state, ",")),
    state: ($) => seq(
      field("name", $._name),
      optional(seq("=", sepBy1(field("model", $._name), "|"))),
      optional(bracedEntryList($, choice($.entry, $.exit, $.invariant, $.covers))),
    ),
    entry: ($) => seq("entry", $.block),
    exit: ($) => seq("exit", $.block),
    invariant: ($) => seq("invariant", $._expression),
    covers: ($) => seq("covers", sepBy1($.string, ",")),

    transition: ($) => seq(
      sepBy1($.source, ","),
      choice(
        seq($._target, repeat(choice($._trigger, $._clause))),
        seq(repeat(choice($._trigger, $._clause)), $.branches),
      ),
    ),
    source: ($) => choice(seq($._name, optional(seq(".", "*"))), "*"),
    _target: ($) => seq("->", field("target", $._name)),
    _trigger: ($) => seq("on", $.event),
    event: ($) => seq(field("name", $._name), optional(delimitedList("(", $.argument, ")"))),
    argument: ($) => seq(field("name", $._name), optional(choice($.distribution, seq("=", $._expression)))),
    _clause: ($) => choice("urgent", $.guard, "else", $.probability, $.delay, $.covers, $.block),
    guard: ($) => seq("when", $._expression),
    delay: ($) => seq("after", $._sample),
    branches: ($) => seq("{", $.branch, repeat(seq($._separator, optional($.branch))), "}"),
    branch: ($) => seq($._target, repeat($._clause)),

    profile: ($) => seq(
      "profile", field("name", $._name),
      optional(seq("=", $.profile_call)),
      optional(bracedEntryList($, choice($.transition_override, $.input_override, $.use_case_override))),
    ),
    profile_call: ($) => seq(field("name", $._name), optional(delimitedList("(", $.argument, ")"))),
    transition_override: ($) => seq(
      choice(seq($.path, optional(seq(".", "*"))), "*"),
      optional(seq("->", $.path)),
      optional(seq("on", field("event", $._name))),
      optional($.ordinal),
      choice($.probability, seq(optional($.probability), $._branch_overrides)),
    ),
    _branch_overrides: ($) => seq("{", $.branch_override, repeat(seq($._separator, optional($.branch_override))), "}"),
    branch_override: ($) => seq("->", $.path, optional($.ordinal), $.probability),
    input_override: ($) => seq($.path, $.distribution),
    use_case_override: ($) => seq("usecase", field("name", $._name), $.probability),
    path: ($) => sepBy1($._name, "."),
    ordinal: () => /#[0-9]+/,

    use_case: ($) => seq(
      "usecase", field("name", $._name), "=", field("model", $._name), optional($.probability),
      optional(bracedEntryList($, choice($.given, $.ensures, $.time_limit))),
    ),
    given: ($) => seq("given", choice($.string, $.block)),
    ensures: ($) => seq("ensures", $._expression),
    time_limit: ($) => seq("within", $._expression),

    collaboration: ($) => seq("collaboration", field("name", $._name), $._members),
    _members: ($) => bracedEntryList($, choice($._declaration, $.object, $.repeat, $.message)),
    object: ($) => seq("object", field("name", $._name), optional(seq(":", field("class", $._name)))),
    repeat: ($) => seq("repeat", $._expression, $._members),
    message: ($) => seq(optional("signal"), optional(seq($._name, "->")), $._name, ".", $.event, optional($.guard)),

    block: ($) => bracedEntryList($, choice($.let, $.for, $.expect, $.assignment, $._expression)),
    let: ($) => prec(1, seq("let", $._pattern, optional($._annotation), "=", $._expression)),
    for: ($) => prec(1, seq("for", $._pattern, "in", $._expression, $.block)),
    expect: ($) => prec(1, seq("expect", $._expression, optional($.covers))),
    assignment: ($) => seq($._expression, choice("=", "+=", "-=", "*=", "/=", "%="), $._expression),
    _pattern: ($) => sepBy1(choice($._bound, $.range_pattern, $.tuple_pattern), "|"),
    _bound: ($) => seq(optional("-"), choice($._literal, $._word, $.variant)),
    range_pattern: ($) => seq(optional($._bound), choice("..", "..="), optional($._bound)),
    tuple_pattern: ($) => delimitedList("(", $._pattern, ")"),

    _expression: ($) => choice(
      $._literal, $._word, $.variant, $.unary, $.binary, $.range, $.call, $.method_call, $.member, $.index,
      $.parenthesized, $.list, $.map, $.record_literal, $.if, $.match, $.block,
    ),
    variant: ($) => seq(field("enum", $._word), "::", field("name", $._name)),
    unary: ($) => prec(PRECEDENCE.prefix, seq(choice("-", "!"), $._expression)),
    binary: ($) => choice(
      ...[
        [prec.left, PRECEDENCE.or, "||"],
        [prec.left, PRECEDENCE.and, "&&"],
        [prec.left, PRECEDENCE.comparison, choice("==", "!=", "<", "<=", ">", ">=")],
        [prec.right, PRECEDENCE.fallback, "??"],
        [prec.left, PRECEDENCE.sum, choice("+", "-")],
        [prec.left, PRECEDENCE.product, choice("*", "/", "%")],
      ].map(([associativity, precedence, operator]) => associativity(precedence, seq($._expression, operator, $._expression))),
    ),
    range: ($) => prec.right(PRECEDENCE.range, seq(optional($._expression), choice("..", "..="), optional($._expression))),
    call: ($) => seq(field("name", $._word), $._arguments),
    method_call: ($) => prec(PRECEDENCE.postfix, seq($._expression, ".", field("name", $.identifier), $._arguments)),
    _arguments: ($) => delimitedList("(", $._expression, ")"),
    member: ($) => prec(PRECEDENCE.postfix, seq($._expression, ".", field("name", choice($.identifier, alias(/[0-9]+/, $.number))))),
    index: ($) => prec(PRECEDENCE.postfix, seq($._expression, "[", $._expression, "]")),
    parenthesized: ($) => delimitedList("(", $._expression, ")"),
    list: ($) => delimitedList("[", $._expression, "]"),
    map: ($) => prec.dynamic(1, bracedEntryList($, $.pair)),
    pair: ($) => seq($._expression, ":", $._expression),
    record_literal: ($) => prec.dynamic(-1, seq(field("name", $._word), bracedEntryList($, $.field_value))),
    field_value: ($) => seq(field("name", $._word), optional(seq(":", $._expression))),
    if: ($) => prec.right(seq("if", $._expression, $.block, optional(seq("else", choice($.if, $.block))))),
    match: ($) => seq("match", $._expression, bracedEntryList($, $.arm)),
    arm: ($) => seq($._pattern, optional(seq("if", $._expression)), "=>", choice($._expression, $.assignment)),

    _name: ($) => choice($._word, $.string),
    _word: ($) => choice($.identifier, alias(choice(...CONTEXTUAL_KEYWORDS), $.identifier)),
    _literal: ($) => choice($.number, $.percentage, $.duration, $.string, $.boolean, $.none),
    identifier: () => /[\p{XID_Start}_]\p{XID_Continue}*/,
    number: () => token(choice(DECIMAL, /0x[0-9a-fA-F_]+/, /0b[01_]+/)),
    percentage: ($) => seq($.number, $._percent_sign),
    duration: () => token(seq(DECIMAL, choice("us", "µs", "μs", "ms", "s", "min", "h"))),
    boolean: () => choice("true", "false"),
    none: () => "none",
    string: ($) => seq('"', repeat(choice(token.immediate(prec(2, /[^"\\\r\n]+/)), $.escape)), token.immediate('"')),
    escape: () => token.immediate(/\\([nrt0\\"']|u\{[0-9a-fA-F]+\})/),
    comment: () => token(seq("//", /[^\r\n]*/)),
    doc_comment: () => token(prec(1, seq("///", /[^\r\n]*/))),
  },
});

//! Properties of the parser, the printer and the formatter, on random files.

use crate::format::format_text;
use crate::syntax::{format_without_spans, parse_text, parse_valid_text, read_examples};
use mtl::syntax::{self, ast::ExprKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The grammar of the random files. `$rule` is a nonterminal, `~` marks an optional line break, and
/// `¶` ends an entry. The first alternative of each rule terminates the recursion. Compound
/// operands are always parenthesized, so the printer must decide which parentheses to keep.
const GRAMMAR: &[(&str, &[&str])] = &[
    ("file", &["$item", "$item ¶ $file"]),
    (
        "item",
        &[
            "$name -> ~ $name",
            "$sources ~ -> $name ~ on $event $clauses",
            "$sources on $event ~ { ~ $branches }",
            "state $states",
            "use \"a\\\\b.mtl\"",
            "const $word : $type = ~ $expr",
            "var $word = $expr",
            "input $word : $type = $head ~ $classes",
            "observed $word : P = P { x : $expr } $classes",
            "output $word : $type ~ within $head ~ held",
            "fn $word ( ~ $word : $type , ) -> $type ~ $block",
            "enum E { $name ¶ $name }",
            "record R { $word : $type }",
            "model $name ~ { ~ $file ~ }",
            "\n /// doc \n /// \n class $name { $file }",
            "profile $name = cl ( cycles = $expr ) { $override ¶ $override }",
            "usecase $name = M @ $head { given \"g\" ¶ given $block ¶ ensures $expr ¶ within $expr }",
            "collaboration $name { $member ¶ $member }",
        ],
    ),
    (
        "word",
        &[
            "x", "é", "状态", "state", "class", "after", "when", "held", "in", "covers", "list",
            "signal", "usecase", "input",
        ],
    ),
    ("name", &["A", "$word", "$word", "\"a b\"", "\"none\"", "\"\\\"\\n\\u{1b}\"", "let"]),
    (
        "states",
        &[
            "$name",
            "$name , ~ $states",
            "$name = M | ~ N ~ { entry $block ¶ invariant $expr ¶ covers \"R\" }",
        ],
    ),
    ("sources", &["$name", "*", "$name . *", "$name , ~ $sources"]),
    ("event", &["$name", "$name ( $word , ~ $name = $expr , $word $classes )"]),
    (
        "clauses",
        &[
            "",
            "~ when $head ~ @ $head",
            "~ else ~ urgent ~ $block",
            "~ covers \"R\" , \"S\" ~ after $head in $head ~ $block",
        ],
    ),
    ("branches", &["-> $name", "-> $name $clauses ¶ $branches"]),
    ("classes", &["{ $class }", "{ ~ $class ¶ $class ~ }"]),
    (
        "class",
        &[
            "( $expr )",
            "$name : $expr @ $expr",
            "( $expr ) in $expr",
            "$word $classes",
            "P { x : 1 } @ 5%",
        ],
    ),
    (
        "override",
        &[
            "$name . $name -> $name @ $head",
            "* on $name #2 @ $head",
            "$name . * on $name { -> $name #1 @ $head }",
            "$name $classes",
            "usecase $name @ $head",
        ],
    ),
    (
        "member",
        &[
            "object $name : C",
            "signal $name -> $name . $event ~ when $head",
            "$name . $event",
            "repeat $head { $member }",
            "var x = $expr",
        ],
    ),
    (
        "type",
        &["int", "list < $type >", "map < int , $type > ?", "( $type , )", "( $type , $type ) ?"],
    ),
    ("block", &["{ }", "{ $statement }", "{ ~ $statement ¶ $statement ~ }"]),
    (
        "statement",
        &[
            "$head",
            "let $pattern : $type = $expr",
            "$head += ~ $expr",
            "x = $expr",
            "for $pattern in $head $block",
            "expect ( $expr ) covers \"R\"",
        ],
    ),
    (
        "pattern",
        &["_", "x", "( $pattern , $pattern )", "E :: A | -1 | none", "1 ..= 5", "( 1 .. )"],
    ),
    ("head", &["$literal", "( $expr )", "( $expr )"]),
    (
        "literal",
        &["1", "0.1", "1e-300", "0.1%", "1.5s", "0xff", "\"s\"", "true", "none", "x", "$word"],
    ),
    ("operator", &["+", "-", "*", "/", "%", "==", "<", ">", ">=", "&&", "||", "??"]),
    (
        "expr",
        &[
            "$literal",
            "$head $operator ~ $head",
            "$head $operator $head",
            "$head $operator $head",
            "- $head",
            "! $head",
            "$head .. $head",
            "( ..= $head )",
            "x [ $head .. ]",
            "( $expr ) . 0",
            "( $expr ) . $word ( $expr )",
            "f ( $expr , ~ $expr )",
            "( $expr , )",
            "[ ~ $expr ~ ]",
            "{ }",
            "{ $head : $expr }",
            "P { $word : $expr }",
            "{ $statement }",
            "E :: $name",
            "if $head $block else if $head $block else $block",
            "match $head { $pattern if $expr => $expr ¶ _ => x = 1 }",
        ],
    ),
];

/// Appends an expansion of `rule` to `text`. Each of `choices` selects one alternative. The first
/// alternative is used from depth 14 on, and when `choices` is exhausted.
fn expand_rule(
    rule: &str,
    choices: &mut impl Iterator<Item = u8>,
    depth: usize,
    text: &mut String,
) {
    fn select_alternative<'a>(alternatives: &[&'a str], choice: Option<u8>) -> &'a str {
        alternatives[usize::from(choice.unwrap_or(0)) % alternatives.len()]
    }
    let (_, alternatives) = GRAMMAR.iter().find(|(name, _)| *name == rule).unwrap();
    for part in select_alternative(alternatives, choices.next().filter(|_| depth < 14)).split(' ') {
        match part.strip_prefix('$') {
            Some(rule) => expand_rule(rule, choices, depth + 1, text),
            None if part == "~" => {
                *text +=
                    select_alternative(&["", "", "\n", " // c\r\n\n", "/* c */"], choices.next())
            }
            None if part == "¶" => {
                *text += select_alternative(&["\n", ";", "\n\n\n"], choices.next())
            }
            None => *text += &format!("{part} "),
        }
    }
}

fn source_strategy() -> impl Strategy<Value = String> {
    prop::collection::vec(any::<u8>(), 0..120).prop_map(|choices| {
        let mut text = String::new();
        expand_rule("file", &mut choices.into_iter(), 0, &mut text);
        text
    })
}

fn remove_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn printed_trees_parse_back(text in source_strategy()) {
        let tree = parse_valid_text(&text, syntax::parse);
        let printed = syntax::print(&tree);
        prop_assert_eq!(format_without_spans(&parse_valid_text(&printed, syntax::parse)), format_without_spans(&tree), "{}", printed);
        prop_assert_eq!(format_text(&printed), printed);
    }

    #[test]
    fn formatting_changes_only_whitespace_and_is_idempotent(text in source_strategy()) {
        let formatted_text = format_text(&text);
        prop_assert_eq!(format_without_spans(&parse_valid_text(&formatted_text, syntax::parse)), format_without_spans(&parse_valid_text(&text, syntax::parse)));
        prop_assert_eq!(remove_whitespace(&formatted_text), remove_whitespace(&text));
        prop_assert_eq!(format_text(&formatted_text), formatted_text);
    }

    #[test]
    fn numbers_round_trip_exactly(bits in 0..f64::INFINITY.to_bits(), fraction in 0.0..1.0, time in 0..i64::MAX, shift in 0..64) {
        let any_float = f64::from_bits(bits);
        let floats = [any_float, fraction, fraction / 1e5, 0.0].map(|value| [ExprKind::Float(value), ExprKind::Percent(value)]);
        for kind in floats.into_iter().flatten().chain([ExprKind::Duration(time >> shift)]) {
            prop_assert_eq!(parse_valid_text(&syntax::print_expr(&kind.clone().into()), syntax::parse_expr).kind, kind);
        }
    }

    #[test]
    fn corrupted_files_give_spans_within_file(example in 0..100usize, edits in prop::collection::vec((0..2000usize, 0..9usize, "[-(){}\\[\\]\"'#/*,.:;=@\n 1é“]{0,3}"), 1..4)) {
        let examples = read_examples();
        let mut text = examples[example % examples.len()].clone();
        for (offset, length, replacement) in edits {
            let start = text.floor_char_boundary(offset % text.len());
            text.replace_range(start..text.floor_char_boundary(start + length), &replacement);
        }
        let (_, diagnostics) = parse_text(&text, syntax::parse);
        for label in diagnostics.iter().flat_map(|diagnostic| &diagnostic.labels) {
            prop_assert!(text.get(label.span.start as usize - 1..label.span.end as usize - 1).is_some());
        }
        if diagnostics.is_empty() {
            prop_assert_eq!(remove_whitespace(&format_text(&text)), remove_whitespace(&text));
        }
    }
}

//! The parser and the printer: from source text to AST and back.

use mtl::diagnostic::Diagnostic;
use mtl::source::{SourceFile, Sources};
use mtl::syntax::{self, ast};

pub fn parse_text<T>(
    text: &str,
    parse: fn(&SourceFile) -> (T, Vec<Diagnostic>),
) -> (T, Vec<Diagnostic>) {
    parse(Sources::default().add("test.mtl", text.to_owned()).unwrap())
}

/// Parses `text`, and asserts that there are no diagnostics.
#[track_caller]
pub fn parse_valid_text<T>(text: &str, parse: fn(&SourceFile) -> (T, Vec<Diagnostic>)) -> T {
    let (tree, diagnostics) = parse_text(text, parse);
    assert_eq!(diagnostics, [], "in:\n{text}");
    tree
}

/// Returns the `Debug` text of `tree` with all spans removed, for comparing ASTs.
pub fn format_without_spans(tree: &impl std::fmt::Debug) -> String {
    let text = format!("{tree:?}");
    let mut parts = text.split("Span { start");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |stripped, part| stripped + part.split_once('}').unwrap().1)
}

pub fn read_examples() -> Vec<String> {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let models = paths.filter(|path| path.extension().is_some_and(|extension| extension == "mtl"));
    models.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn examples_print_and_parse_back() {
    for text in read_examples() {
        let tree: ast::File = parse_valid_text(&text, syntax::parse);
        let printed = syntax::print(&tree);
        assert_eq!(
            format_without_spans(&parse_valid_text(&printed, syntax::parse)),
            format_without_spans(&tree)
        );
    }
}

#[test]
fn syntax_errors_match_snapshot() {
    let mut report = String::new();
    for case in include_str!("fixtures/syntax_errors.txt").split("---\n") {
        let mut sources = Sources::default();
        let (_, diagnostics) = syntax::parse(sources.add("test.mtl", case.to_owned()).unwrap());
        assert!(!diagnostics.is_empty(), "{case}");
        report += &format!("----- input\n{case}----- errors\n");
        report.extend(
            diagnostics
                .iter()
                .map(|diagnostic| mtl::diagnostic::render(diagnostic, &sources, false)),
        );
        report += "\n";
    }
    insta::assert_snapshot!(report);
}

fn parse_valid_expr(text: &str) -> ast::Expr {
    parse_valid_text(text, syntax::parse_expr)
}

#[track_caller]
fn assert_same_ast(variant: &str, canonical: &str) {
    assert_eq!(
        format_without_spans(&parse_valid_text(variant, syntax::parse)),
        format_without_spans(&parse_valid_text(canonical, syntax::parse)),
        "{variant}"
    );
}

#[test]
fn literals_have_their_exact_values() {
    use ast::ExprKind::*;
    let cases = [
        ("1_000", Int(1000)),
        ("0xFF_e", Int(0xffe)),
        ("0b101", Int(5)),
        ("9223372036854775808", Int(1 << 63)),
        ("1e-300", Float(1e-300)),
        ("2.5E+3", Float(2500.0)),
        ("0.0", Float(0.0)),
        ("0.1%", Percent(0.001)),
        ("0.7%", Percent(0.007)),
        ("100%", Percent(1.0)),
        ("1e-7%", Percent(1e-9)),
        ("1.5s", Duration(1_500_000)),
        ("0.001ms", Duration(1)),
        ("3µs", Duration(3)),
        ("10min", Duration(600_000_000)),
        ("0.1h", Duration(360_000_000)),
        (r#""a\"\\\n\u{e9}""#, String("a\"\\\né".into())),
        ("e\u{301}", Name("é".into())),
        ("\"e\u{301}\"", String("e\u{301}".into())),
    ];
    for (text, value) in cases {
        assert_eq!(parse_valid_expr(text).kind, value, "{text}");
    }
}

#[test]
fn operators_group_by_precedence() {
    let cases = [
        ("a || b && c == d ?? e + f * -g.h", "a || (b && (c == (d ?? (e + (f * (-(g.h)))))))"),
        ("a - b - c", "(a - b) - c"),
        ("a ?? b ?? c", "a ?? (b ?? c)"),
        ("a - 1..b + 1", "(a - 1)..(b + 1)"),
        ("0..10", "(0)..(10)"),
        ("t.0.1", "(t.0).1"),
        ("!a == b", "(!a) == b"),
        ("10%3", "(10) % (3)"),
        ("10 % 3", "(10) % (3)"),
        ("n%2", "(n) % (2)"),
        ("10%n", "(10) % (n)"),
        ("10% * n", "(10%) * n"),
    ];
    for (bare, grouped) in cases {
        assert_eq!(
            format_without_spans(&parse_valid_expr(bare)),
            format_without_spans(&parse_valid_expr(grouped)),
            "{bare}"
        );
    }
    assert_eq!(
        syntax::print_expr(&parse_valid_expr("((a + (b * c)) - (d - e))")),
        "a + b * c - (d - e)"
    );
}

#[test]
fn tuple_index_accepts_only_digits() {
    assert_same_ast("const A = pair. 0", "const A = pair.0");
    for text in ["pair. 0a", "pair. 0.1", "pair. 5%", "pair. 1e+3"] {
        let errors = parse_text(text, syntax::parse_expr).1;
        assert!(errors[0].message.contains("a field or a method"), "{text}: {errors:?}");
    }
}

#[test]
fn spans_include_operand_parentheses() {
    let text = "(a + b) * (c).len()";
    let span = parse_valid_expr(text).span;
    assert_eq!((span.start, span.end), (1, 1 + text.len() as u32));
}

#[test]
fn newline_continues_incomplete_entry() {
    let cases = [
        (
            "A ->\n B\n on e\n urgent\n when a\n && b ||\n c\n @ 5%\n after 1s\n covers \"R\"\n {\n x = 1\n }",
            "A -> B on e urgent when a && b || c @ 5% after 1s covers \"R\" { x = 1 }",
        ),
        (
            "A -> B { x = 1 } covers \"R\" @ 5% when a on e",
            "A -> B on e when a @ 5% covers \"R\" { x = 1 }",
        ),
        (
            "A -> B when a\n* -> B\nwhen -> B\non on e { -> B }\nelse -> B",
            "A -> B when a; * -> B; \"when\" -> B; \"on\" on e { -> B }; \"else\" -> B",
        ),
        (
            "fn f()\n{ if a { 1 }\n else { 2 }\n x\n .len()\n - 1\n -1 }",
            "fn f() { if a { 1 } else { 2 }; x.len() - 1; -1 }",
        ),
        (
            "var a: list<int>\nvar b: list<list<int>>= [\n1,\n]\nconst c = a >\n b",
            "var a: list<int>; var b: list<list<int>> = [1]; const c = a > b",
        ),
        (
            "input x: int { 1,2,3..\n5 }\nconst m = {1:2,3:4}",
            "input x: int { 1, 2, 3..5 }; const m = { 1: 2, 3: 4 }",
        ),
        ("fn f() { if a {} else\n if b {} else\n {} }", "fn f() { if a {} else if b {} else {} }"),
        ("state A,\n B,\nA -> B, B -> A", "state A, B; A -> B; B -> A"),
        ("state A /* a /* nested */\n comment */ state B", "state A; state B"),
        ("enum E {\n on\n urgent\n held\n}", "enum E { on, urgent, held }"),
    ];
    for (variant, canonical) in cases {
        assert_same_ast(variant, canonical);
    }
}

#[test]
fn open_truncation_range_does_not_consume_next_entry() {
    let parse_and_print = |text: &str| {
        let mut sources = mtl::source::Sources::default();
        let (tree, errors) = mtl::syntax::parse(sources.add("a.mtl", text.into()).unwrap());
        assert_eq!(errors, [], "{text}");
        mtl::syntax::print(&tree)
    };
    for (variant, canonical) in [
        ("input x: int { normal(9, 1) in 0..\n5 }", "input x: int { normal(9, 1) in (0..), 5 }"),
        (
            "input x: int { a: exponential(9) in min(1, 2)..\nb: 5 }",
            "input x: int { a: exponential(9) in (min(1, 2)..), b: 5 }",
        ),
        (
            "A -> B after normal(t, t) in t..\nB, C -> D",
            "A -> B after normal(t, t) in (t..); B, C -> D",
        ),
        (
            "A -> B after normal(t, t) in t.. covers \"R\"",
            "A -> B after normal(t, t) in (t..) covers \"R\"",
        ),
        ("input x: int { 0..\n5 }", "input x: int { 0..5 }"),
        ("input x: int { 0 .. after }", "input x: int { 0..after }"),
    ] {
        assert_eq!(parse_and_print(variant), parse_and_print(canonical));
    }
}

#[test]
fn every_keyword_is_valid_state_and_event_name() {
    for keyword in syntax::KEYWORDS {
        let build_source = |name: &str| {
            format!(
                "state {name}, B, {name}\nB -> {name} on {name}\n{name} -> B\n{name} on {name} {{ -> B }}"
            )
        };
        assert_same_ast(&build_source(keyword), &build_source(&format!("\"{keyword}\"")));
    }
}

#[test]
fn only_six_keywords_are_invalid_variable_names() {
    let is_rejected = |name: &&&str| {
        let text = format!(
            "var {name}: int\nA -> B when {name} > 0 {{ {name} += 1\n {name} = {name} - 1 }}"
        );
        !parse_text(&text, syntax::parse).1.is_empty()
    };
    let rejected: Vec<_> = syntax::KEYWORDS.iter().filter(is_rejected).copied().collect();
    assert_eq!(rejected, ["if", "else", "match", "true", "false", "none"]);
}

#[test]
fn brace_after_name_opens_record_only_where_allowed() {
    let tree =
        parse_valid_text("input a: P = P { x: 1 }\ninput b: int = LOW { x: 1 }", syntax::parse);
    let has_classes = tree.items.iter().map(
        |item| matches!(&item.kind, ast::ItemKind::Variable(input) if input.distribution.is_some()),
    );
    assert_eq!(has_classes.collect::<Vec<_>>(), [false, true]);
    assert_same_ast(
        "A -> B when m == {} && ready { x = 1 }",
        "A -> B when (m == {} && ready) { x = 1 }",
    );
}

#[test]
fn ast_is_independent_of_line_endings_and_unicode_form() {
    for text in read_examples() {
        assert_same_ast(&format!("\u{feff}{}", text.replace('\n', " \t\r\n")), &text);
        assert_same_ast(&text.replace('\n', "\r").replace(" -> ", "\u{a0}->\u{200b}"), &text);
    }
    assert_same_ast("state Zoe\u{308}, \"Zoe\u{308} B\"", "state Zoë, \"Zoë B\"");
}

#[test]
fn error_recovery_keeps_valid_items() {
    let (tree, diagnostics) =
        parse_text("model M {\n  var x =\n  A ->\n  B -> C { y = }\n  state D\n", syntax::parse);
    assert_eq!(diagnostics.len(), 4);
    assert_eq!(
        syntax::print(&tree),
        "model M {\n  var x = /* error */\n\n  // error\n\n  B -> C { y = /* error */ }\n\n  state D\n}\n"
    );
}

#[test]
fn long_operator_and_else_if_chains_round_trip() {
    let terms = vec!["x.kind == 1"; 200].join(" || ");
    assert_eq!(syntax::print_expr(&parse_valid_expr(&terms)), terms);
    let arms = vec!["if x == 1 { y = 2 }"; 200].join(" else ");
    assert_eq!(syntax::print_expr(&parse_valid_expr(&arms)), arms);
}

#[test]
fn excessive_nesting_gives_one_error_without_stack_overflow() {
    let nesting_patterns = [
        ("const x = ", "(", "1", ")"),
        ("const x = ", "[", "1", "]"),
        ("const x = ", "f(", "1", ")"),
        ("const x = ", "{ ", "1", " }"),
        ("const x = ", "{ 1: ", "1", " }"),
        ("const x = ", "P { x: ", "1", " }"),
        ("const x = ", "a.b(", "1", ")"),
        ("const x = ", "!", "a", ""),
        ("const x = ", "", "a", " + 1"),
        ("const x = ", "", "a", " ?? a"),
        ("const x = ", "", "a", ".b()"),
        ("const x = ", "if ", "a", " {}"),
        ("const x = ", "if a {} else ", "{}", ""),
        ("const x = ", "if a {} else if a { x = 0..1 + ", "1", " }"),
        ("const x = ", "match a { _ => x = a.b(", "1", ") }"),
        ("fn f() ", "{ for a in b ", "{}", " }"),
        ("var x: ", "list<", "int", ">"),
        ("const x = match a { ", "(", "_", ",)"),
        ("input x: P ", "{ a ", "{}", " }"),
        ("", "model M { ", "", " }"),
        ("", "collaboration C { repeat 1 { ", "", " } }"),
    ];
    let check = move || {
        for (start, open, middle, close) in nesting_patterns {
            let end = if start.ends_with("{ ") { " => 1 }" } else { "" };
            let parse_at_depth = |depth| {
                parse_text(
                    &[start, &open.repeat(depth), middle, &close.repeat(depth), end].concat(),
                    syntax::parse,
                )
                .1
            };
            assert_eq!(parse_at_depth(16), [], "{open}{close}");
            let errors = parse_at_depth(2000);
            assert!(
                errors.len() == 1 && errors[0].message.contains(" too "),
                "{open}{close}: {errors:?}"
            );
        }
    };
    std::thread::Builder::new().stack_size(7 << 18).spawn(check).unwrap().join().unwrap();
}

#[test]
fn syntax_errors_are_truncated_at_limit() {
    let (_, diagnostics) = parse_text(&"$ ] (\n".repeat(5000), syntax::parse);
    assert_eq!(diagnostics.len(), 501);
}

#[test]
fn fragment_parsers_reject_trailing_input() {
    assert_eq!(
        syntax::print_block(&parse_valid_text("x = 1; y += 2\n", syntax::parse_statements)),
        "{ x = 1; y += 2 }"
    );
    assert_eq!(parse_valid_text("cl(cycles=3)", syntax::parse_profile_call).arguments.len(), 1);
    for text in ["", "a b", "a; b", "a)", "a(", "cl(3"] {
        assert!(!parse_text(text, syntax::parse_expr).1.is_empty(), "{text}");
        assert!(!parse_text(text, syntax::parse_profile_call).1.is_empty(), "{text}");
    }
}

#[test]
fn comments_in_built_trees_stay_comments() {
    let comment = ast::ItemKind::Comment("one\rstate A\r\nstate B".into());
    let printed = syntax::print(&ast::File { items: vec![comment.into()] });
    assert_eq!(printed, "// one\n// state A\n// state B\n");
}

#[test]
fn highlighting_distinguishes_keywords_from_names() {
    use syntax::HighlightClass::*;
    let mut sources = Sources::default();
    let tokens = syntax::highlight(
        sources
            .add(
                "test.mtl",
                "/// d\nstate state\nstate -> on on when when none @ 5% // c".to_owned(),
            )
            .unwrap(),
    );
    let classes: Vec<_> = tokens.into_iter().map(|(_, class)| class).collect();
    assert_eq!(
        classes,
        [
            Documentation,
            Keyword,
            Name,
            Name,
            Operator,
            Name,
            Keyword,
            Name,
            Keyword,
            Constant,
            Operator,
            Number,
            Comment
        ]
    );
}

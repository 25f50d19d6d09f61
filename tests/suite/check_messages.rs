//! Snapshots of every checker diagnostic, each with the source that triggers it.

use mtl::check::{self, Options};
use mtl::diagnostic::render;
use mtl::source::Sources;

/// Compares the diagnostics of `cases` with the snapshot `name`. Each case must produce exactly one
/// diagnostic, which rules out cascading errors.
#[track_caller]
fn assert_diagnostic_snapshot(
    name: &str,
    options: &Options,
    cases: &[&str],
    build_source: impl Fn(&str) -> String,
) {
    let mut report = String::new();
    for case in cases {
        let mut sources = Sources::default();
        sources.add("model.mtl", build_source(case)).unwrap();
        let mut read = |_: &std::path::Path| Err(std::io::Error::other("no such file"));
        let checked = check::check(&mut sources, &mut read, options);
        let rendered =
            checked.diagnostics.iter().map(|diagnostic| render(diagnostic, &sources, false));
        let rendered: String = rendered.collect();
        assert_eq!(checked.diagnostics.len(), 1, "{case}\n{rendered}");
        report += &format!("{case}\n{rendered}\n");
    }
    insta::assert_snapshot!(name, report);
}

/// Checks each case as top-level declarations, followed by a valid model.
fn assert_declaration_diagnostics(name: &str, cases: &[&str]) {
    assert_diagnostic_snapshot(name, &Options::default(), cases, |case| {
        format!("{case}\nmodel Main {{ Invoke -> End }}")
    });
}

/// Checks each case as the items of a model.
fn assert_item_diagnostics(name: &str, cases: &[&str]) {
    assert_diagnostic_snapshot(name, &Options::default(), cases, |case| {
        format!("model M {{\n{case}\n}}")
    });
}

/// Checks each case as a complete file.
fn assert_file_diagnostics(name: &str, cases: &[&str]) {
    assert_diagnostic_snapshot(name, &Options::default(), cases, str::to_owned);
}

/// Checks each case as the action of a transition.
fn assert_action_diagnostics(name: &str, cases: &[&str]) {
    const DECLARATIONS: &str = "enum Motor { Off, Up }; enum Light { Off, On }
record Point { x: int, y: int }
const LIMIT = 3; fn twice(n: int) -> int { 2 * n }
var count = 0; var ratio = 0.5; var text = \"a\"; var delay = 1s
var items = [1]; var maybe: int? = none; var motor = Motor::Up";
    assert_diagnostic_snapshot(name, &Options::default(), cases, |case| {
        format!("{DECLARATIONS}\nmodel M {{ Invoke -> End {{\n{case}\n}} }}")
    });
}

#[test]
fn name_errors_match_snapshot() {
    assert_action_diagnostics(
        "name_errors_match_snapshot",
        &[
            "cuont = 1",
            "count = twice",
            "count = twcie(1)",
            "count = items.length()",
            "count = normal(1, 2)",
            "motor = Motor::Upp",
            "motor = Motor.Up",
            "motor = Point::Up",
            "let light = Off",
            "let p = Motor { x: 1 }",
            "let p = Point { x: 1 }",
            "let p = Point { x: 1, z: 2 }",
            "let p = Point { x: 1, x: 2, y: 3 }",
            "count = items.len",
            "count = (1, 2).2",
            "let n: i64 = 1",
            "let n: Piont = 1",
            "let n: list = []",
            "let n: map<float, int> = {}",
        ],
    );
}

#[test]
fn private_name_errors_match_snapshot() {
    let parent = |action: &str| {
        format!("model M {{ var total = 0; state S = Sub; Invoke -> S; S -> End {{ {action} }} }}")
    };
    let child =
        |action: &str| format!("model Sub {{ var own = 0; Invoke -> End {{ {action} }} }}\n");
    let cases = [
        child("own += total") + &parent("total += 1"),
        child("own += 1") + &parent("total += own"),
        child("own += 1") + &parent("total += S.own"),
    ];
    assert_file_diagnostics(
        "private_name_errors_match_snapshot",
        &cases.each_ref().map(String::as_str),
    );
}

#[test]
fn return_and_break_errors_match_snapshot() {
    assert_declaration_diagnostics(
        "return_and_break_errors_match_snapshot",
        &[
            "fn f(n: int) -> int {\n  return n\n}",
            "fn f(n: int) -> int {\n  return n\n  n + 1\n}",
            "fn f(n: int) -> int { if n > 0 { return n }; 0 }",
            "fn f(n: int) -> int {\n  for i in 0..n {\n    if i > 9 { }\n    if i > 2 { return i }\n  }\n  0\n}",
            "fn f(n: int) -> int { for i in 0..n { if i > 2 { break } }; 0 }",
        ],
    );
}

#[test]
fn file_count_and_source_size_errors_match_snapshot() {
    let render_error = |generate_file: &dyn Fn(usize) -> String| {
        let (mut sources, mut file_count) = (Sources::default(), 0);
        let root = "use \"0.mtl\"\nmodel M { Invoke -> End }";
        sources.add("model.mtl", root.into()).unwrap();
        let mut read = |_: &std::path::Path| {
            file_count += 1;
            Ok(generate_file(file_count))
        };
        let checked = check::check(&mut sources, &mut read, &Options::default());
        assert_eq!(checked.diagnostics.len(), 1);
        render(&checked.diagnostics[0], &sources, false)
    };
    let generate_max_size_file =
        |_| String::from_utf8(vec![0; mtl::source::MAX_SOURCE_BYTES]).unwrap();
    insta::assert_snapshot!(
        render_error(&|file| format!("use \"{file}.mtl\""))
            + &render_error(&generate_max_size_file)
    );
}

#[test]
fn type_errors_match_snapshot() {
    assert_action_diagnostics(
        "type_errors_match_snapshot",
        &[
            "count = ratio",
            "ratio = count",
            "ratio = count * 1.5",
            "text = \"n\" + count",
            "delay = 20",
            "delay = count",
            "count = maybe",
            "count = none",
            "count = maybe + 1",
            "if count { count = 1 }",
            "count = if true { 1 }",
            "count = if true { 1 } else { \"one\" }",
            "let all = [1, true]",
            "let all = []",
            "count = [][0]",
            "let all = { 1: 2, 1: 3 }",
            "count = 9223372036854775808",
            "count = 1..3",
            "text = -text",
            "text = text * text",
            "if count == none { count = 1 }",
            "count = count ?? 1",
            "count = maybe ?? \"none\"",
            "count = count[0]",
            "count = (1, 2)[0]",
            "count = items[\"a\"]",
            "count = twice(1, 2)",
            "count = twice(ratio)",
            "ratio = sqrt(count)",
            "count = items.len(1)",
            "count = min(count, ratio)",
            "items.push(text)",
        ],
    );
}

#[test]
fn statement_errors_match_snapshot() {
    assert_action_diagnostics(
        "statement_errors_match_snapshot",
        &[
            "LIMIT = 4",
            "now = 1s",
            "text[0] = \"b\"",
            "items.sorted().push(1)",
            "count == 1",
            "items.sorted()",
            "(count, ratio) = 1",
            "(count, text) = (1, 2)",
            "count += 0.5",
            "for i in count { count = i }",
            "for i in 0.. { count = i }",
            "let (a, 1) = (1, 1)",
            "count = match motor { Up => 1 }",
            "count = match count { 1 => 1 }",
            "count = match maybe { n => n }",
            "count = match (motor, true) { (Up, _) => 1, (_, true) => 2 }",
            "count = match motor { Up => 1, Of => 2 }",
            "count = match motor { 1 => 1, _ => 2 }",
            "count = match count { (a, b) => a }",
            "count = match items { 1..3 => 1, _ => 2 }",
            "count = match maybe { none | n => 1 }",
        ],
    );
}

#[test]
fn declaration_errors_match_snapshot() {
    assert_declaration_diagnostics(
        "declaration_errors",
        &[
            "const A = 1; const A = 2",
            "const A = B + 1; const B = C; const C = A",
            "const A = 1 / 0",
            "var n = 1; const A = n",
            "var n = 1; fn f() -> int { n }",
            "fn f() -> duration { now }",
            "fn f(n: int) -> int { f(n) }",
            "fn f(n: int, n: int) -> int { n }",
            "fn f(n: int) -> bool { n + 1 }",
            "fn f(n: int) { let _m = n }",
            "fn f(n: int) -> int { expect n > 0; n }",
            "record Tree { children: list<Tree> }",
            "enum Nothing {}",
            "enum Twice { A, A }",
            "enum int { A }",
            "var n",
            "var n: int held",
            "output s: string within 1",
            "output n: int within 0.5",
            "output n: float within -1.0",
            "output n: float within 5%",
            "input b: bool { true @ 90% }",
            "state Lost",
            "use \"missing.mtl\"; const A = B",
        ],
    );
}

#[test]
fn distribution_errors_match_snapshot() {
    assert_declaration_diagnostics(
        "distribution_errors_match_snapshot",
        &[
            "input n: int",
            "input n: int {}",
            "input n: int { 5..5 }",
            "input n: int { 9..=1 }",
            "input n: int { 1.. }",
            "input n: int { 1, 1 }",
            "input n: int { low: 1 @ 50%, high: 2 @ 40% }",
            "input n: int { low { 1 } }",
            "input n: int { 1 in 0..5 }",
            "input s: string { \"a\"..\"z\" }",
            "input x: float { normal(0.0) }",
            "input x: float { normal(0.0, 0.0) }",
            "input x: float { normal(0.0, 1.0) in 3.0 }",
            "input x: float { exponential(1.0) in -2.0..-1.0 }",
            "input n: int { one_of([]) }",
            "input n: int { one_of([\"a\"]) }",
            "record P { x: int, y: int }; input p: P { x { 1 } }",
            "record P { x: int, y: int }; input p: P { x { 1 }, z { 2 } }",
            "record P { x: int, y: int }; input p: P { x { y }, y { x } }",
            "record P { x: int }; input p: P { x { 1 }, one: P { x: 1 } }",
        ],
    );
}

#[test]
fn event_errors_match_snapshot() {
    assert_item_diagnostics(
        "event_errors_match_snapshot",
        &[
            "Invoke -> End on e(pin)",
            "var n = 1; Invoke -> End on e(n)",
            "input b: bool; Invoke -> End on e(b, b)",
            "input b: bool; Invoke -> End on e(b {})",
            "input b: bool; Invoke -> End on e(b { true, true })",
            "input n: int { low: 1, high: 2 }; Invoke -> End on e(n { lwo })",
            "input n: int { low: 1, high: 2 }; Invoke -> End on e(n { middle })",
            "input n: int { low: 1, high: 2 }; Invoke -> End on e(n { middle: 3 })",
            "input n: int { low: 1, high: 2 }; Invoke -> End on e(n { low @ 10% })",
            "record P { b: bool }; input p: P; Invoke -> End on e(p { true })",
            "input n: int { 1..9 }; state A\nInvoke -> A\nA -> End on e(n) when n > 5",
            "var all = [1]; Invoke -> End when all.pop() == 1",
            "var all = [1]; Invoke -> End on e(n = ())",
            "Invoke -> End after -1s",
            "Invoke -> End after 5",
            "input n: int { 1..9 }; state A\nInvoke -> A on e(n)\nInvoke -> A\nA -> End when n > 5",
            "output n: int; Invoke -> End { n += 1 }",
        ],
    );
}

#[test]
fn transition_errors_match_snapshot() {
    assert_item_diagnostics(
        "transition_errors_match_snapshot",
        &[
            "state Menu\nInvoke -> Mneu\nMenu -> End",
            "Invoke -> Menu",
            "state A, A\nInvoke -> A\nA -> End",
            "state End\nInvoke -> End",
            "state A { entry {}; entry {} }\nInvoke -> A\nA -> End",
            "Invoke -> Invoke",
            "Invoke, End -> End",
            "Invoke -> End urgent else",
            "Invoke -> End @ 50",
            "var p = 0.5; Invoke -> End @ p",
            "Invoke -> End @ 60%\nInvoke -> End @ 50%",
            "Invoke -> End @ 100%\nInvoke -> End",
            "Invoke -> End\nInvoke -> End else @ 0.5",
            "Invoke on e { -> End @ 0.5 }",
            "state A\nInvoke -> A\nA -> End\n* -> End",
            "state A\nInvoke -> A\nA -> End\n* -> End urgent @ 1%",
            "state A\nInvoke -> A\nA -> End\nA.* -> End @ 1%",
            "state A\nInvoke -> A\nA -> End\n* -> End @ 50%\n* -> A @ 50%",
            "profile p {}\nInvoke -> End",
        ],
    );
    let strict = Options { strict: true, ..Options::default() };
    let cases =
        ["Invoke -> End when true\nInvoke -> End", "Invoke on e { -> End when true; -> End }"];
    assert_diagnostic_snapshot("strict_mode_errors", &strict, &cases, |case| {
        format!("model M {{\n{case}\n}}")
    });
}

#[test]
fn fork_errors_match_snapshot() {
    assert_item_diagnostics(
        "fork_errors_match_snapshot",
        &["output n: int; Invoke on e { n = 1 } { -> End }", "Invoke on e { -> End after 5s }"],
    );
}

#[test]
fn argument_errors_match_snapshot() {
    assert_file_diagnostics("argument_errors_match_snapshot", &[
"class A { input fee: int = 0 { 1 }; input tip: int { 0..=fee }; state S, T; S, T -> S on m(fee, tip) }
collaboration C { object a: A; a.m(fee = 70) }",
"observed id: int = 0; class A { input old: int { 1 }; state S; S -> S on m(old, id) }
collaboration C { object a: A; a.m(old = id) }",
"class A { var all = [1]; state S; S -> S on m }
collaboration C { object a: A; a.m when a.all.pop() > 0 }",
]);
}

#[test]
fn structure_errors_match_snapshot() {
    assert_item_diagnostics(
        "structure_errors_match_snapshot",
        &[
            "",
            "state A, B\nInvoke -> End\nA -> B\nB -> End",
            "state A\nInvoke -> A\n* -> End @ 1%",
            "state Home, L, R\nInvoke -> Home\nHome -> L on a\nL -> L on x\nHome -> R on b\nR -> Home on back\nHome -> End",
            "state A, B\nInvoke -> A\nA -> B\nB -> A",
            "state A\nInvoke -> A\nA -> A when true\n* -> End @ 1%",
            "state A\nInvoke -> A\nA -> A @ 1\nA -> End @ 0",
            "state A\nInvoke -> A\nA -> A\nA -> End else",
        ],
    );
}

#[test]
fn composition_errors_match_snapshot() {
    assert_file_diagnostics(
        "composition_errors_match_snapshot",
        &[
            "const A = 1",
            "model A { Invoke -> End }\nmodel B { Invoke -> End }",
            "model A { Invoke -> End }\nmodel A { Invoke -> End }",
            "model A { state S = Sbu; Invoke -> S; S -> End }\nmodel Sub { Invoke -> End }",
            "model A { state S = B; Invoke -> S; S -> End }\nmodel B { state S = A; Invoke -> S; S -> End }",
            "model A { state S = B; Invoke -> S; S -> End }\nmodel B { state On; Invoke -> On; On -> On }",
            "model A { state S = B; Invoke -> S; S.* -> End @ 1% }\nmodel B { Invoke -> End }",
            "model A { state S = B | B; Invoke -> S }\nmodel B { state On; Invoke -> On; On -> On }",
            "model A { state S = B, T = B; Invoke -> S; S -> T; T -> End }\nmodel B { state Lost; Invoke, Lost -> End }",
            "model A { var n = 1; state S = B; Invoke -> S; S -> End }\nmodel B { Invoke -> End when n > 0 }",
            "input b: bool\nmodel A { input b: bool; Invoke -> End on e(b) }",
            "model A { Invoke -> End }\nusecase U = A @ 50%",
            "model A { Invoke -> End }\nusecase U = A { within 1s; within 2s }",
            "model A { state Ready Done\n Invoke -> Ready; Ready -> Done; Done -> End }",
        ],
    );
    let options = Options { model: Some("Shpo".into()), ..Options::default() };
    assert_diagnostic_snapshot(
        "model_selection_errors",
        &options,
        &["model Shop { Invoke -> End }"],
        str::to_owned,
    );
}

#[test]
fn profile_errors_match_snapshot() {
    const MODEL: &str = "model Sub { input b: bool; Invoke -> End on set(b) }
model M {
  input n: int { low: 1, high: 2 }
  state A, S = Sub
  Invoke -> A
  A -> A on stay(n)
  A on go { -> S; -> S; -> End }
  S -> A
  * -> A on reset @ 1%
}";
    let cases = [
        "profile p { B on go @ 1% }",
        "profile p { A on og @ 1% }",
        "profile p { A on set @ 1% }",
        "profile p { A @ 1% }",
        "profile p { A on go #2 @ 1% }",
        "profile p { A on go { -> S @ 1% } }",
        "profile p { A on go { -> A @ 1% } }",
        "profile p { A on go @ 100% }",
        "profile p { A on go @ 10%; A on stay @ 10% }",
        "profile p { A on go @ 10%; A on go @ 20% }",
        "profile p { A on go @ 0 }",
        "profile p { * on reset @ 1 }",
        "profile p { n { lwo @ 1% } }",
        "profile p { b { true @ 1% } }",
        "profile p { usecase U @ 1% }",
        "profile p = lc {}",
        "profile p = cl(cycle = 2) {}",
        "profile p = cl(cycles = 0) {}",
        "profile p = cl(balance = 1.5) {}",
        "profile p = ch(balance = true) {}",
        "profile p = cl(balance = 0, cycles = 2, balance = 1) {}",
        "profile q = cl {}; profile p = q(balance = 0) {}",
        "profile p = q {}; profile q = p {}",
        "profile p {}; profile p {}",
        "profile cl {}",
    ];
    assert_diagnostic_snapshot(
        "profile_errors_match_snapshot",
        &Options::default(),
        &cases,
        |case| format!("{MODEL}\n{case}"),
    );
    assert_file_diagnostics(
        "use_case_profile_errors",
        &[
            "model A { Invoke -> End }; usecase U = A\nprofile p { U @ 1% }",
            "model A { Invoke -> End }; usecase U = A\nprofile p { * @ 1% }",
        ],
    );
}

#[test]
fn warnings_match_snapshot() {
    assert_item_diagnostics(
        "warnings_match_snapshot",
        &[
            "const A = 1; Invoke -> End",
            "fn f() -> int { 1 }; Invoke -> End",
            "var n = 1; Invoke -> End",
            "input b: bool; Invoke -> End",
            "observed id: int; Invoke -> End",
            "output n: int; Invoke -> End",
            "var n = 0; Invoke -> End { n += 1 }",
            "var validLogin = false; var valdiLogin = false\nInvoke -> End when !validLogin { valdiLogin = true }",
            "Invoke -> End { let n = 1 }",
            "output n: int; Invoke -> End { n = match 1 { _ => 1, 2 => 2 } }",
            "input n: int = 0 { 1..9 }; output m: int; state A\nInvoke -> A on e(n)\nA -> End on e(n = -1) { m = n }",
        ],
    );
    assert_file_diagnostics(
        "file_level_warnings",
        &[
            "model A { Invoke -> End }\nmodel B { Invoke -> End }\nusecase U = A",
            "var _n = 1\nmodel A { var _n = 2; Invoke -> End }",
        ],
    );
}

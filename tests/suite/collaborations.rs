//! Classes, collaborations, and the paths that each coverage criterion selects.

use crate::support::{CommandOutput, TempProject, run_mtl};
use mtl::generate::{Criterion, Request, Strategy};
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;

fn run_checkout(options: &str) -> CommandOutput {
    let command_line = format!("run examples/checkout.mtl --seed 1 --format jsonl {options}");
    run_mtl(&command_line.split_whitespace().collect::<Vec<_>>())
}

fn run_model(text: &str, options: &str) -> CommandOutput {
    let command_line = format!("run model.mtl --seed 1 --format jsonl {options}");
    TempProject::with_model(text).run_mtl(&command_line.split_whitespace().collect::<Vec<_>>())
}

/// Returns the messages of `test`, each as `object:StateBefore>StateAfter`.
fn extract_path(test: &Json) -> Vec<String> {
    let steps = test["steps"].as_array().unwrap().iter();
    let messages =
        steps.filter_map(|step| Some((step["event"].as_str()?.split_once('.')?.0, step)));
    let describe = |(object, step): (&str, &Json)| {
        let state = |phase: &str| {
            step["outputs"][format!("{object}.{phase}")]["state"].as_str().unwrap_or("")
        };
        format!("{object}:{}>{}", state("before"), state("after"))
    };
    messages.map(describe).collect()
}

fn extract_paths(output: CommandOutput) -> Vec<Vec<String>> {
    output.parse_json_lines().iter().map(extract_path).collect()
}

fn count_distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> usize {
    items.into_iter().collect::<BTreeSet<_>>().len()
}

#[test]
fn add_item_has_24_paths_and_4_cover_all_transitions() {
    let all_paths = extract_paths(
        run_checkout("--criterion all-path")
            .assert_exit_code(0)
            .assert_stderr_contains("24 feasible paths"),
    );
    assert_eq!((all_paths.len(), count_distinct(&all_paths)), (24, 24));
    let minimal_paths = extract_paths(run_checkout("").assert_exit_code(0));
    assert_eq!(
        (minimal_paths.len(), count_distinct(minimal_paths.iter().flatten())),
        (4, 3 + 2 + 4 + 1)
    );
    let extended_paths = extract_paths(run_checkout("--criterion n-path -n 9").assert_exit_code(0));
    assert_eq!((&extended_paths[..4], count_distinct(&extended_paths)), (&minimal_paths[..], 9));
    assert_eq!(extract_paths(run_checkout("--criterion n-path -n 2")).len(), 4);
    assert_eq!(extract_paths(run_checkout("--criterion n-path -n 99")).len(), 24);
}

#[test]
fn refill_has_35_paths_because_messages_chain_states() {
    let (first, next, last) = ("cart:Empty>Filling", "cart:Filling>Filling", "cart:Filling>Full");
    let carts =
        [&[][..], &[first], &[next], &[last], &[first, next], &[next, last], &[first, next, last]];
    let accounts = [
        &[][..],
        &["account:New>Open"],
        &["account:Open>Open"],
        &["account:Overdrawn>Frozen"],
        &["account:Frozen>Frozen"],
    ];
    let expected: BTreeSet<String> = carts
        .iter()
        .flat_map(|cart| accounts.map(|account| [*cart, account].concat().join(" ")))
        .collect();
    let all_paths =
        extract_paths(run_checkout("--model Refill --criterion all-path").assert_exit_code(0));
    assert_eq!(
        (all_paths.len(), all_paths.iter().map(|path| path.join(" ")).collect()),
        (35, expected)
    );
}

#[test]
fn loop_predicate_and_single_path_criteria_select_expected_paths() {
    let count_messages = |options: &str, object: &str| -> Vec<usize> {
        let all_paths = extract_paths(
            run_checkout(&format!("--model Refill --criterion {options}")).assert_exit_code(0),
        );
        all_paths
            .iter()
            .map(|path| path.iter().filter(|message| message.starts_with(object)).count())
            .collect()
    };
    assert_eq!(count_messages("loop", "cart"), [0, 1, 2, 3]);
    assert_eq!(count_messages("predicate", "account"), [1, 0]);
    run_checkout("--criterion loop").assert_stderr_contains("no `repeat` to cover");
    assert!(
        count_messages("single-path", "cart")[..] > [0][..]
            && count_messages("single-path", "account") == [1]
    );
}

const COUNTER: &str = "class Counter { var n: int; input by: int { 1..=3 }
    state Low { invariant n >= 0 && n < 50 }; state High { invariant n >= 50 }
    Low on add(by) { -> High when n + by >= 50 { n += by }; -> Low else { n += by } } }";

#[test]
fn initial_values_satisfy_invariants_and_guards_read_arguments() {
    let text = format!(
        "{COUNTER}\ncollaboration C {{ object c: Counter; c.add(by = 20); c.add(by = 20) when c.state == Low }}"
    );
    let tests = run_model(&text, "--criterion all-path").assert_exit_code(0).parse_json_lines();
    let initial_values: Vec<i64> =
        tests.iter().map(|test| test["steps"][1]["inputs"]["c"]["n"].as_i64().unwrap()).collect();
    assert!(matches!(initial_values[..], [30..50, 10..30, 0..10]), "{initial_values:?}");
    assert_eq!(
        tests[0]["steps"][3]["outputs"]["c.after"],
        json!({"state": "High", "n": initial_values[0] + 20})
    );
}

#[test]
fn unbounded_initial_value_fits_arguments_and_makes_path_count_lower_bound() {
    let text = "class Account { var balance: int; input sum: int { 1..=9 }
        state Open { invariant balance >= 0 }; state Over { invariant balance < 0 }
        Open on take(sum) { -> Open when sum <= balance { balance -= sum }; -> Over else { balance -= sum } } }
        collaboration C { object a: Account; a.take(sum = 7000); a.take(sum = 300) }";
    let all_paths = extract_paths(
        run_model(text, "--criterion all-path")
            .assert_exit_code(0)
            .assert_stderr_contains("at least 2 feasible paths"),
    );
    assert_eq!(all_paths, [["a:Open>Open", "a:Open>Open"], ["a:Open>Open", "a:Open>Over"]]);
    run_model(&text.replace("sum = 300", "summ = 300"), "")
        .assert_stderr_contains("did you mean `sum`?");
    run_checkout("").assert_stderr_contains("\n24 feasible paths");
}

#[test]
fn unsatisfiable_criterion_or_invariant_is_reported() {
    let text = format!(
        "{COUNTER}\ncollaboration C {{ object c: Counter; repeat 1..=4 {{ c.add(by = 20) }} }}"
    );
    assert_eq!(
        extract_paths(
            run_model(&text, "--criterion loop")
                .assert_exit_code(1)
                .assert_stderr_contains("after 4 iterations")
        )
        .len(),
        3
    );
    run_model(&text.replace("1..=4", "4"), "")
        .assert_exit_code(1)
        .assert_stderr_contains("no feasible path");
    run_model(&text.replace("{ n += by } }", "{ n -= 99 } }"), "--criterion all-path")
        .assert_exit_code(1)
        .assert_stderr_contains("invariant is violated");
    let unguarded =
        "class A { var n: int; state S { invariant n >= 0 && n <= 20 }; S -> S on inc { n += 1 } }
        collaboration C { object a: A; a.inc }";
    run_model(unguarded, "").assert_exit_code(1).assert_stderr_contains("invariant is violated");
    run_model("model M { Invoke -> End }", "--criterion loop")
        .assert_exit_code(2)
        .assert_stderr_contains("requires a collaboration");
}

const CYCLE: &str = "class T { state A, B, C; A -> B on go; B -> C on go; C -> A on go }
    class Copy { input x: bool; state A, B
      A, B on go(x) { -> A when x; -> B else } }";

/// Returns the source of a collaboration of the objects `o0` to `o30`. `messages` holds lines
/// separated by `;`. A line with `#` is repeated for each index from 1 to 30, with `#` replaced by
/// that index and `%` by the previous one.
fn build_large_collaboration(class: &str, messages: &str) -> String {
    let expand_line = |line: &str| -> String {
        let instantiate = |index: usize| {
            line.replace('#', &index.to_string()).replace('%', &(index - 1).to_string()) + "\n"
        };
        (1..=if line.contains('#') { 30 } else { 1 }).map(instantiate).collect()
    };
    let lines = format!("object o0: {class};object o#: {class};{messages}");
    let body: String = lines.split(';').map(expand_line).collect();
    format!("{CYCLE}\ncollaboration C {{ {body} }}")
}

#[test]
fn excessive_path_count_fails_only_all_path_criterion() {
    let (power_of_three, power_of_two) = (3u128.pow(30), 2u128.pow(30));
    for (class, messages, path_count, min_test_count) in [
        ("T", "o#.go;o#.go", power_of_three, 3),
        ("T", "input on_: bool;o#.go when on_", power_of_three + 1, 3),
        ("T", "repeat 0..=3 {;o#.go;}", 1 + 3 * power_of_three, 1),
        // Of the 7 combinations of iteration counts, 3 send no message.
        ("T", "repeat 0..=2 {;repeat 0..=1 {;o#.go;};}", 3 + 4 * power_of_three, 2),
        ("T", "repeat 0..=1 {;o#.go;};repeat 0..=2 {;o#.go;}", 1 + 5 * power_of_three, 3),
        // `o0` is in `A` in exactly one iteration, which depends on its initial state.
        ("T", "repeat 3 {;o0.go;o#.go when o0.state == A;}", 3 * power_of_three, 3),
        // Each object copies its predecessor's state, so only the initial states and `o0`'s inputs
        // vary.
        ("Copy", "repeat 1..=3 {;o0.go;o#.go(x = o%.state == A);}", 2 * 14 * power_of_two, 2),
        // `o0` receives the state of each object in turn, and ends in the state of the last.
        ("Copy", "o#.go;o0.go(x = o#.state == A)", 2 * power_of_two * power_of_two, 4),
        // An argument that no guard depends on creates no dependency between objects.
        ("T", "repeat 3 {;o#.go(peer = o%.state, last = o30.state);}", power_of_three, 1),
    ] {
        let text = build_large_collaboration(class, messages);
        let stderr = run_model(&text, "--criterion all-path").assert_exit_code(1).stderr;
        let expected = format!("has {path_count} feasible paths which are too many to list");
        assert!(stderr.replace(',', "").contains(&expected), "{messages}: {stderr}");
        assert_eq!(
            extract_paths(run_model(&text, "").assert_exit_code(0)).len(),
            min_test_count,
            "{messages}"
        );
    }
    let text = build_large_collaboration("T", "input on_: bool;repeat 0..=4 {;o#.go when on_;}");
    let generate_paths = |criterion| {
        extract_paths(run_model(&text, &format!("--criterion {criterion}")).assert_exit_code(0))
    };
    let max_path_length = |criterion| generate_paths(criterion).iter().map(Vec::len).max();
    assert_eq!(
        (count_distinct(generate_paths("n-path -n 8")), generate_paths("loop").len()),
        (8, 4)
    );
    assert_eq!(
        (max_path_length("single-path"), max_path_length("predicate")),
        (Some(90), Some(30))
    );
}

#[test]
fn runtime_error_after_rejected_message_is_not_reported() {
    let text = "class Once { state New, Used; New -> Used on go }
        class Tally { var n: int; state Zero { invariant n == 0 }; state One { invariant n == 1 }
          Zero -> One on go { n += 1 }; Zero -> Zero on reset; One -> One on go { n += 1 } }
        collaboration C { object t: Tally; object o: Once; t.reset; repeat 0..=2 { o.go; t.go } }";
    run_model(text, "").assert_exit_code(1).assert_stderr_contains("\n2 feasible paths");
    run_model(&text.replace("o.go; t.go", "t.go; o.go"), "")
        .assert_exit_code(1)
        .assert_stderr_contains("invariant is violated");
}

#[test]
fn indirectly_control_relevant_initial_value_is_varied() {
    let assert_path_count = |class: &str, messages: &str, expected: &str| {
        let text = format!(
            "var seen = false\nclass K {{ var a: bool; var b: bool; var c: bool; var n: int; {class} }}
            collaboration C {{ object k: K; object log; {messages} }}"
        );
        run_model(&text, "--criterion all-path")
            .assert_exit_code(0)
            .assert_stderr_contains(&format!("\n{expected} feasible"));
    };
    let shifts = "state S; S -> S on one { b = c }; S -> S on two { a = b }
        S -> S on ask when a; S -> S on ask else";
    assert_path_count(shifts, "k.one; k.two; k.ask", "2");
    assert_path_count("state S; S -> S on go { seen = seen || n > 0 }", "k.go", "1");
    assert_path_count("state S; S -> S on tell { seen = c }", "k.tell; log.write when seen", "2");
    assert_path_count("state S { invariant n >= 0 }; S -> S on go", "k.go when k.b", "2");
}

#[test]
fn objects_share_clock_and_placeholder_sequence() {
    let timed = "class A { state S; S -> S on go after 3s; S -> S on ask when now > 5s; S -> S on ask else }
        collaboration C { object a: A; object b: A; repeat 0..=2 { a.go }; b.ask }";
    run_model(timed, "").assert_exit_code(0).assert_stderr_contains("\n3 feasible paths");
    let named =
        "class A { observed id: int; var own: int; state S; S -> S on dial(id) { own = id } }
        collaboration C { object a: A; object b: A; a.dial; b.dial; b.dial when a.own != b.own }";
    assert_eq!(extract_paths(run_model(named, "").assert_exit_code(0)).concat().len(), 3);
}

#[test]
fn wildcard_source_in_class_matches_every_state() {
    let text =
        "class Door { state Shut, Open, Jammed; Shut -> Open on push; * -> Jammed on push else }
        collaboration C { object d: Door; d.push }";
    assert_eq!(
        extract_paths(run_model(text, "--criterion all-path").assert_exit_code(0)).concat(),
        ["d:Shut>Open", "d:Open>Jammed", "d:Jammed>Jammed"]
    );
}

#[test]
fn collaboration_supports_random_strategy_and_profiles() {
    assert_eq!(
        run_checkout("--strategy random -n 50 --profile cpp")
            .assert_exit_code(0)
            .parse_json_lines()
            .len(),
        50
    );
    let project = TempProject::with_model(include_str!("../../examples/library/lending.mtl"));
    let printed =
        project.run_mtl(&["profile", "model.mtl", "--profile", "cl"]).assert_exit_code(0).stdout;
    project.write("tuned.mtl", format!("use \"model.mtl\"\n{printed}"));
    project.run_mtl(&["check", "tuned.mtl"]).assert_exit_code(0);
}

#[test]
fn adapter_skeleton_uses_protocol_argument_name() {
    let text = format!("{COUNTER}\ncollaboration C {{ object c: Counter; c.add }}");
    let printed = TempProject::with_model(text).run_mtl(&["adapter", "model.mtl"]).stdout;
    assert!(printed.contains("# input by: int"), "{printed}");
}

#[test]
fn wrong_state_before_or_after_message_fails_test() {
    let model = crate::support::compile_model("class Lamp { state Off, On; Off -> On on press; On -> Off on press }
        collaboration C { object hall: Lamp; object porch: Lamp; hall.press; signal hall -> porch.press }");
    let request = Request { strategy: Strategy::Paths(Criterion::AllPath), ..Default::default() };
    for fault in ["none", "stuck_on", "changes_other_lamp"] {
        let mut lamps = json!({});
        let mut adapter = |message: &Json| {
            let mut outputs = json!({});
            if let Some(lamp) = message["object"].as_str() {
                assert_eq!(
                    (message["signal"] == true, message["sender"] == "hall"),
                    (lamp == "porch", lamp == "porch")
                );
                outputs[format!("{lamp}.before")] = lamps[lamp].clone();
                lamps[lamp]["state"] =
                    json!(if lamps[lamp]["state"] == "On" && fault != "stuck_on" {
                        "Off"
                    } else {
                        "On"
                    });
                if fault == "changes_other_lamp" && lamp == "porch" {
                    lamps["hall"]["state"] = json!("On");
                }
            }
            for (name, value) in message["inputs"].as_object().into_iter().flatten() {
                lamps[name] = value.clone();
            }
            ["hall", "porch"]
                .iter()
                .for_each(|lamp| outputs[format!("{lamp}.after")] = lamps[lamp].clone());
            json!({ "outputs": outputs })
        };
        assert_eq!(
            mtl::execute::test(&model, &request, &mut adapter).passed(),
            fault == "none",
            "{fault}"
        );
    }
}

#[test]
fn checker_errors_match_snapshot() {
    let text = "model Sub { Invoke -> End }
class Lamp {
  var state: int
  state Off, On = Sub
  Off -> On
  Off -> On on press
}
class Empty {}
class Meter { input by: int { 1..3 }; state Idle; Idle -> Idle on add(by) }
collaboration C {
  object hall: Lamp
  object hall: Lmap
  object meter: Meter
  object other: Metre
  state S
  hal.press
  hall.pres
  meter.add(by = \"two\")
  repeat 3..1 { object inner }
}
collaboration Silent { object log }
";
    let unsatisfiable = "class Odd { var n: int; state S { invariant n > 3 && n < 2 }; S -> S on e }\ncollaboration C { object o: Odd; o.e }\n";
    let format_diagnostics = |text: &str| {
        format!(
            "{text}\n{}",
            TempProject::with_model(text)
                .run_mtl(&["check", "model.mtl"])
                .assert_exit_code(1)
                .stderr
        )
    };
    insta::assert_snapshot!(format_diagnostics(text) + &format_diagnostics(unsatisfiable));
}

/// Returns `true` if a campaign on `text` meets `criterion`. For the n-th `g.m` of a test, counted
/// from 1, `reply(n)` gives the observed value of `r` and the state that the system reports.
fn is_criterion_met(
    text: &str,
    (criterion, test_count): (Criterion, Option<u64>),
    reply: impl Fn(u32) -> (u32, &'static str),
) -> bool {
    let request = Request {
        strategy: Strategy::Paths(criterion),
        seed: 1,
        count: test_count,
        ..Request::default()
    };
    let (mut state, mut call_count) = (json!(null), 0);
    let mut adapter = |message: &Json| {
        let (before, mut observed) = (state.clone(), json!({}));
        match message["event"].as_str() {
            Some("set_up") => (state, call_count) = (message["inputs"]["g"].clone(), 0),
            Some("g.m") => {
                call_count += 1;
                let (r, name) = reply(call_count);
                (observed, state) = (json!({ "g.r": r }), json!({ "state": name }));
            }
            _ => {}
        }
        json!({"observed": observed, "outputs": {"g.before": before, "g.after": state}})
    };
    let report = mtl::execute::test(&crate::support::compile_model(text), &request, &mut adapter);
    assert!(report.groups.is_empty(), "a test did not pass");
    report.passed()
}

#[test]
fn criterion_is_evaluated_on_executed_paths() {
    use Criterion::*;
    let stopping_source = "class K { observed r: int {0..=1}; state A, B
          A on m(r) { -> A when r == 0; -> B else }; B -> B on k }
        collaboration X { object g: K; repeat 1..=8 { g.m } }";
    let stop_at_third_call = |call| if call < 3 { (0, "A") } else { (1, "B") };
    assert!(!is_criterion_met(stopping_source, (Loop, None), stop_at_third_call));
    assert!(!is_criterion_met(stopping_source, (NPath, Some(12)), stop_at_third_call));
    assert!(!is_criterion_met(stopping_source, (AllPath, None), stop_at_third_call));
    assert!(is_criterion_met(stopping_source, (Loop, None), |_| (0, "A")));
    let twice = stopping_source.replace("1..=8", "2");
    assert!(!is_criterion_met(&twice, (SinglePath, None), |_| (1, "B")));

    let looping_source = "class K { observed r: int {0..=1}; state A
          A on m(r) { -> A when r == 1; -> A else } }
        collaboration X { object g: K; repeat 1..=4 { g.m } }";
    let nested = looping_source.replace("{ g.m }", "{ repeat 0..=2 { g.m } }");
    assert!(is_criterion_met(&nested, (Loop, None), |_| (0, "A")));
    for criterion in [Loop, SinglePath, Predicate] {
        assert!(is_criterion_met(looping_source, (criterion, None), |_| (0, "A")));
    }
    assert!(!is_criterion_met(looping_source, (AllTransition, None), |_| (0, "A")));
    // With alternating replies, only one path is executed for each of the four iteration counts.
    assert!(is_criterion_met(looping_source, (NPath, Some(1)), |call| (call % 2, "A")));
    assert!(!is_criterion_met(looping_source, (NPath, Some(5)), |call| (call % 2, "A")));
}

#[test]
fn predicate_coverage_uses_observed_values() {
    let build_source = |range: &str| {
        format!(
            "var last = 0
             class K {{ observed r: int {{ {range} }}; state A; A -> A on m(r) {{ last = r }} }}
             collaboration X {{ object g: K; object log; repeat 2 {{ g.m; log.write when last == 1 }} }}"
        )
    };
    let predicate = (Criterion::Predicate, None);
    assert!(!is_criterion_met(&build_source("0..=1"), predicate, |_| (0, "A")));
    assert!(!is_criterion_met(&build_source("2..=3"), predicate, |_| (2, "A")));
    assert!(is_criterion_met(&build_source("2..=3"), predicate, |call| (call, "A")));
}

#[test]
fn setup_satisfies_invariant_on_shared_variables() {
    let build_source = |shared: &str, bound: &str| {
        format!(
            "{shared}
             class K {{ var n: int; state A {{ invariant n >= 0 && n <= {bound} }}
               A -> A on m when n <= 1; A -> A on m when n > 1 }}
             collaboration X {{ object g: K; g.m }}"
        )
    };
    for (shared, bound, feasible_count) in [
        ("var cap = 1", "3 && n <= cap", 1),
        ("var cap = 0", "cap + 1", 1),
        ("var base = 250; var cap = base * 2", "cap - 498", 2),
    ] {
        let output =
            run_model(&build_source(shared, bound), "--criterion all-path").assert_exit_code(0);
        assert!(!output.stderr.contains("at least"), "{}", output.stderr);
        assert_eq!(extract_paths(output).len(), feasible_count);
    }
    run_model(&build_source("var cap = -1", "cap"), "")
        .assert_exit_code(1)
        .assert_stderr_contains("no values were found");
    let later = "var open = 0
        class K { state A; state B { invariant open > 0 }; A -> B on m { open += 1 }; B -> B on m }
        collaboration X { object g: K; g.m; g.m }";
    let all_paths = extract_paths(run_model(later, "--criterion all-path").assert_exit_code(0));
    assert_eq!(all_paths, [["g:A>B", "g:B>B"]]);
}

#[test]
fn runtime_error_at_single_input_value_is_found() {
    let text = "class K { var n: int; input a: int {0..=100}
          state A { invariant n >= 0 && n <= 40 }; A -> A on m(a) { n = 40 / (a - 37).abs() } }
        collaboration X { object g: K; g.m }";
    run_model(text, "").assert_exit_code(1).assert_stderr_contains("by zero");
}

fn build_single_state_source(shared: &str, class: &str, message: &str) -> String {
    format!(
        "{shared}; class A {{ state S; {class} }}; collaboration C {{ object a: A; {message} }}"
    )
}

/// Returns the step that sends `a.m` to an object with one state.
#[track_caller]
fn generate_message_step(shared: &str, class: &str, message: &str) -> Json {
    let text = build_single_state_source(shared, class, message);
    let test = run_model(&text, "--criterion single-path").assert_exit_code(0).parse_json();
    let mut steps = test["steps"].as_array().unwrap().iter();
    steps.find(|step| step["event"] == "a.m").unwrap().clone()
}

#[test]
fn receiver_reads_sent_arguments() {
    let fee = "input fee: int = 0 { 3 }";
    let add = "var n = 0; S -> S on m(fee) { n = fee }";
    for (shared, class, message, inputs, n) in [
        (fee, add, "a.m(fee = 70)", json!({"fee": 70}), json!(70)),
        (fee, add, "a.m", json!({"fee": 3}), json!(3)),
        ("input fee: int = 0 { fee + 1 }", add, "a.m(fee)", json!({"fee": 2}), json!(2)),
        (
            "input x: int { 1 }; input y: int { 2 }",
            "var n = 0; S -> S on m(x, y) { n = 10 * x + y }",
            "a.m(x = y, y = x)",
            json!({"x": 2, "y": 1}),
            json!(21),
        ),
        (
            "",
            "input f: float { 9 }; var n = 0.0; S -> S on m(f) { n = f }",
            "a.m(f = 1/2)",
            json!({"f": 0.5}),
            json!(0.5),
        ),
        (
            "",
            "input k: int = 0 { 9 }; var n = 0s; S -> S on m(k, twice = 2 * k) after k * 1ms { n = now }",
            "a.m(k = 70)",
            json!({"k": 70, "twice": 140}),
            json!(70),
        ),
        (
            "",
            "input t: duration { 9s }; var n = 0s; S -> S on m(t) after 5ms { n = t }",
            "a.m(t = now)",
            json!({"t": 5}),
            json!(5),
        ),
    ] {
        let step = generate_message_step(shared, class, message);
        assert_eq!((&step["inputs"], &step["outputs"]["a.after"]["n"]), (&inputs, &n), "{message}");
    }
}

#[test]
fn asynchronous_class_transition_keeps_its_probability() {
    let model = crate::support::compile_model(
        "class A { state S; S -> S on m; * -> S on m @ 25% }
        collaboration C { object a: A; a.m }",
    );
    let message_choices = model.choice_ids().filter(|&id| model.has_event(id, "a.m"));
    let probabilities = message_choices.map(|id| model.default_profile.choices[id.index()]);
    assert_eq!(Vec::from_iter(probabilities), [0.75, 0.25]);
}

#[test]
fn nested_lists_get_initial_values_of_bounded_size() {
    let model = crate::support::compile_model(
        "class A { var grid: list<list<list<list<int>>>> = []; state S
        S -> S on m when grid.len() < 250 }
        collaboration C { object a: A; a.m }",
    );
    assert!(model.collaboration.unwrap().has_sampled_initial_values);
}

#[test]
fn asynchronous_class_transition_does_not_disable_else() {
    let text = "class A { var open = false; state S, T, U, V
        S -> T on m when open; S -> U on m else; * -> V on m @ 10% }
        collaboration C { object a: A; a.m }";
    let paths = extract_paths(run_model(text, "--criterion all-path").assert_exit_code(0));
    let transitions_from_s: BTreeSet<String> =
        paths.into_iter().flatten().filter(|message| message.starts_with("a:S")).collect();
    assert_eq!(Vec::from_iter(transitions_from_s), ["a:S>T", "a:S>U", "a:S>V"]);
}

#[test]
fn unsatisfiable_invariant_with_many_variables_is_error() {
    let names = || (0..8).map(|index| format!("v{index}"));
    let variables: String = names().map(|name| format!("var {name}: int; ")).collect();
    let bounds: String = names().map(|name| format!("{name} >= 0 && {name} < 1000 && ")).collect();
    let text = format!(
        "class A {{ {variables} var z: int; state S {{ invariant {bounds} z > 1 && z < 1 }}
        S -> S on m }}; collaboration C {{ object a: A; a.m }}"
    );
    assert!(run_model(&text, "").stderr.contains("no values were found"));
}

/// Asserts that the checker rejects a collaboration that sends `message` to an object with one
/// state.
#[track_caller]
fn assert_rejected(shared: &str, class: &str, message: &str) -> CommandOutput {
    run_model(&build_single_state_source(shared, class, message), "").assert_exit_code(1)
}

#[test]
fn message_outside_receiver_input_classes_is_rejected() {
    let fee = "input fee: int { low: 1, high: 9 }";
    let (low, both) = ("S -> S on m(fee { low })", "S -> S on m(fee { low @ 90%, high })");
    for message in ["a.m(fee)", "a.m(fee { high })", "a.m(fee = 9)"] {
        assert_rejected(fee, low, message)
            .assert_stderr_contains("the receiver lists only some classes");
    }
    for (class, message, expected_fee) in
        [(low, "a.m", 1), (low, "a.m(fee { low })", 1), (both, "a.m(fee = 9)", 9)]
    {
        assert_eq!(generate_message_step(fee, class, message)["inputs"]["fee"], expected_fee);
    }
}

#[test]
fn argument_sent_by_both_message_and_receiver_is_rejected() {
    for message in ["a.m(x)", "a.m(x = 2)"] {
        assert_rejected("input x: int { 1 }", "S -> S on m(x = 7)", message)
            .assert_stderr_contains("would send `x` twice");
    }
}

#[test]
fn class_output_named_before_or_after_is_rejected() {
    for name in ["before", "after"] {
        let class = format!("output {name}: int; S -> S on m {{ {name} = 1 }}");
        assert_rejected("", &class, "a.m")
            .assert_stderr_contains(&format!("a class cannot have an output `{name}`"));
    }
}

#[test]
fn class_initializer_reads_other_variables() {
    let class = "var sum = own + base; var own = 4; S -> S on m";
    let before = &generate_message_step("var base = 3", class, "a.m")["outputs"]["a.before"];
    assert_eq!(*before, json!({"state": "S", "own": 4, "sum": 7}));
}

#[test]
fn collaboration_as_use_case_or_submodel_is_rejected() {
    for (declaration, role) in [
        ("usecase U = C", "a use case"),
        ("model M { state S = C; Invoke -> S; S -> End }", "a sub-model"),
        ("model M { state S = C | C; Invoke -> S; S -> End }", "a sub-model"),
    ] {
        assert_rejected(declaration, "S -> S on m", "a.m")
            .assert_stderr_contains(&format!("collaboration `C` cannot be {role}"));
    }
}

#[test]
fn enabled_transition_probabilities_are_normalized_per_message() {
    let class = "var open = false; S -> S on m @ 10%; S -> S on m @ 30%
        S -> S on m when open && !open @ 20%; S -> S on other @ 40%";
    let project = TempProject::with_model(build_single_state_source("", class, "a.m"));
    let statistics = project
        .run_mtl(&["analyze", "model.mtl", "--format", "json"])
        .assert_exit_code(0)
        .parse_json();
    let message_transitions = statistics["transitions"].as_array().unwrap().iter();
    let message_transitions = message_transitions.filter(|row| row["event"] == "a.m");
    let percents =
        message_transitions.map(|row| (row["probability"].as_f64().unwrap() * 100.0).round());
    assert_eq!(Vec::from_iter(percents), [25.0, 75.0, 0.0]);
}

#[test]
fn wait_variable_is_control_relevant_when_guard_reads_clock() {
    let class = "var n: int; S -> S on m after n.abs() * 1s";
    let text = build_single_state_source("", class, "object log; a.m; log.late when now > 5s");
    let output = run_model(&text, "--criterion all-path").assert_exit_code(0);
    output.assert_stderr_contains("at least 2 feasible paths");
    let untimed = run_model(&build_single_state_source("", class, "a.m"), "--criterion all-path");
    assert!(
        !untimed
            .assert_exit_code(0)
            .assert_stderr_contains("1 feasible path")
            .stderr
            .contains("at least")
    );
}

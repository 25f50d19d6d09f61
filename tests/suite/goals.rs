//! Tests of the goals `taken`, `covered`, `holds`, `mcdc`, `pairwise`, `combinations` and `time`,
//! and of saved tests that are lists of events.

mod random_models;

use crate::support::{CommandOutput, TempProject, compile_model};
use mtl::generate::{Clock, Generator, Goal, Request, Strategy};
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const QUIZ: &str = "model Quiz {
  var score = 0
  state Playing, Finished
  Invoke -> Playing
  Playing -> Playing on answer when score < 5 { score += 1 }
  Playing -> Finished on submit covers \"REQ 1\"
  Finished -> End
}";

const EDITOR: &str = "model Editor {
  state Page, Menu
  Invoke -> Page
  Page -> Menu on click
  Page -> Menu on shortcut @ 1%
  Menu -> End on quit
}";

const GATE: &str = "model Gate {
  state Shut, Open
  Invoke -> Shut
  Shut -> Open on lift
  Open -> Shut on lower
  Shut -> End
}";

/// A model that has coverage items for every part of `ORDER_GOAL`.
const ORDER: &str = "model Order {
  var items = 0
  var is_member = false
  input size: int { small: 1..=9, large: 10..=99 }
  input express: bool
  state Cart, Paid
  Invoke -> Cart
  Cart -> Cart on add(size, express) when items < 3 { items += 1 }
  Cart -> Cart on join when !is_member { is_member = true }
  Cart -> Paid on pay when items > 0 && (is_member || items > 2) covers \"PAY\"
  Cart, Paid -> End on leave
}";

const ORDER_GOAL: &str =
    "mcdc and pairwise and holds(items == 2 && express) and taken(join) and covered(PAY)";

/// Runs `mtl run` with seed 1. `options` are separated by spaces.
fn run_goal(model: &str, goal: &str, options: &str) -> CommandOutput {
    let mut arguments = vec!["run", "model.mtl", "--seed=1", "--until", goal];
    arguments.extend(options.split_whitespace());
    TempProject::with_model(model).run_mtl(&arguments)
}

/// Returns the events of each test, separated by spaces. The goal must be met.
#[track_caller]
fn list_events(model: &str, goal: &str, strategy: &str) -> Vec<String> {
    let output = run_goal(model, goal, &format!("-s {strategy} -f jsonl")).assert_exit_code(0);
    let join_events = |test: &serde_json::Value| {
        let steps = test["steps"].as_array().unwrap().iter();
        steps.filter_map(|step| step["event"].as_str()).collect::<Vec<_>>().join(" ")
    };
    output.parse_json_lines().iter().map(join_events).collect()
}

/// Runs `mtl test` against an adapter that gives `reply` to every message.
#[cfg(unix)]
fn run_campaign(project: &TempProject, options: &[&str], reply: &str) -> CommandOutput {
    let adapter = ["--", "sh", "-c", "while read -r line; do echo \"$0\"; done", reply];
    project.run_mtl(&[&["test", "model.mtl"], options, &adapter].concat())
}

#[test]
fn named_goals_give_shortest_test() {
    for strategy in ["adaptive", "postman"] {
        for goal in
            ["taken(shortcut)", "taken(Page -> Menu on shortcut)", "taken(Page on \"shortcut\")"]
        {
            assert_eq!(list_events(EDITOR, goal, strategy), ["shortcut quit"]);
        }
        assert_eq!(list_events(EDITOR, "taken(Page -> Menu)", strategy).len(), 1);
        assert_eq!(list_events(QUIZ, "covered(\"REQ 1\")", strategy), ["submit"]);
        assert_eq!(
            list_events(QUIZ, "reached(Finished) and holds(score == 3)", strategy),
            ["answer answer answer submit"]
        );
    }
}

#[test]
fn taken_resolves_macro_states_and_wildcards() {
    let model = "model Payment { state Pay; Invoke -> Pay; Pay -> End on confirm }
        model Shop {
          state Checkout = Payment
          Invoke -> Checkout on buy
          Checkout -> End on leave
          Checkout.* -> End on cancel @ 1%
        }";
    assert_eq!(list_events(model, "taken(Checkout -> End)", "adaptive"), ["buy confirm leave"]);
    assert_eq!(list_events(model, "taken(Pay -> End)", "adaptive"), ["buy confirm leave"]);
    assert_eq!(list_events(model, "taken(Checkout.* -> End)", "adaptive"), ["buy cancel"]);
}

#[test]
fn invalid_goal_gets_hint_with_correct_goal() {
    for (model, goal, expected_text) in [
        (EDITOR, "reached(shortcut)", "`taken(shortcut)`"),
        (EDITOR, "reached_edge(shortcut)", "`taken(shortcut)`"),
        (EDITOR, "shortcut", "`taken(shortcut)`"),
        (EDITOR, "taken(Menu)", "`reached(Menu)`"),
        (EDITOR, "holds(Menu)", "`reached(Menu)`"),
        (EDITOR, "taken(shortcat)", "did you mean `shortcut`"),
        (EDITOR, "taken(Menu -> Page)", "`Menu -> End on quit`"),
        (EDITOR, "taken", "`taken(event)`"),
        (EDITOR, "mcdc", "the model has none"),
        (EDITOR, "pairwise or states", "the model has none"),
        (QUIZ, "reached(Finished) and score == 3", "`holds(score == 3)`"),
        (QUIZ, "(score == 3) or states", "`holds(score == 3)`"),
        (QUIZ, "reached(score == 3)", "`holds(score == 3)`"),
        (QUIZ, "reached(\"REQ 1\")", "`covered(\"REQ 1\")`"),
        (QUIZ, "holds(scor == 3)", "did you mean `score`"),
        (QUIZ, "holds(score)", "`bool`"),
        (QUIZ, "holds(score == (3)", "where `)` should be"),
        (QUIZ, "time >= 10", "`time >= 10min`"),
        (QUIZ, "time >= 0s", "before any test"),
        (ORDER, "combinations(7)", "from 1 to 6"),
        (ORDER, "pairwise and combinations(3)", "cannot count both"),
    ] {
        run_goal(model, goal, "").assert_exit_code(2).assert_stderr_contains(expected_text);
    }
}

#[test]
fn unmet_goal_names_each_missing_item_with_reason() {
    let model = "model M {
          var n = 0
          state S
          Invoke -> S
          S -> S on up when n < 4 && n < 9 { n += 2 }
          S -> S on never when n == 3
          S -> End on quit
        }";
    for strategy in ["random", "adaptive", "postman"] {
        let options = format!("-s {strategy} -f stats --max-stalled-steps 500");
        let output = run_goal(model, "mcdc and holds(n == 1) and taken(never)", &options)
            .assert_exit_code(1)
            .assert_stderr_contains("the uncovered items are infeasible")
            .assert_stderr_contains("holds(n == 1): infeasible")
            .assert_stderr_contains(
                "condition 2 of S -> S on up, `n < 9`, as false (model.mtl:5): infeasible",
            )
            .assert_stderr_contains("S -> S on never (model.mtl:6): infeasible");
        let stats = output.parse_json();
        assert_eq!(stats["mcdc"], json!({"covered": 4, "total": 6}));
        assert_eq!(stats["missing"].as_array().unwrap().len(), 3);
    }
    run_goal(QUIZ, "holds(score == 3)", "-s adaptive --max-length 5")
        .assert_exit_code(1)
        .assert_stderr_contains("infeasible: ")
        .assert_stderr_contains("`--max-length`");
}

#[test]
fn holds_ignores_unset_out_of_scope_and_failing_expressions() {
    let model = "model Inner { var depth = 1; Invoke -> End on dive { depth += 1 } }
        model M {
          var stack: list<int> = []
          input x: int { 1..=3 }
          input y: int { 0..=3 }
          state S, Sub = Inner
          Invoke -> S
          S -> S on first(x) when stack.len() < 2 { stack.push(x) }
          S -> S on second(y)
          S -> Sub on enter
          S, Sub -> End on quit
        }";
    for goal in ["holds(x == 0)", "holds(depth == 0)", "holds(stack[2] == 1)"] {
        run_goal(model, goal, "-n 50 -f stats").assert_exit_code(1);
    }
    assert_eq!(list_events(model, "holds(y == 0)", "adaptive"), ["second quit"]);
    assert_eq!(list_events(model, "holds(depth == 2)", "adaptive"), ["enter dive quit"]);
    assert_eq!(list_events(model, "holds(stack[1] == 3)", "adaptive"), ["first first quit"]);
    assert_eq!(
        list_events(model, "holds(x == 2 && y == 0)", "adaptive")[0].len(),
        "first second quit".len()
    );
}

#[test]
fn adaptive_solves_rare_values_of_holds_and_mcdc() {
    let model = "model M {
          var total = 0
          input amount: int { 0..10_000_000 }
          input code: int { 0..10_000_000 }
          state S
          Invoke -> S on open(code)
          S on pay(amount) {
            -> End when amount > 5 && 3 * amount + 1 == 3_703_702 { total = amount }
            -> End else { total = amount + code }
          }
        }";
    for goal in ["mcdc", "holds(total == 4_711 && code == 11)"] {
        run_goal(model, goal, "-s adaptive").assert_exit_code(0);
    }
}

#[test]
fn mcdc_counts_only_unmasked_conditions_of_considered_guards() {
    // In `a && b`, the true `a` is masked by the false `b`. The urgent transition takes priority,
    // so the guard of `hidden` is never evaluated.
    let model = "model M {
          var a = true; var b = false; var missing: int? = none
          state S, T
          Invoke -> S
          S -> End on masked when a && b
          S -> T on proceed else
          T -> End on finish urgent when missing.is_none()
          T -> End on hidden when a
        }";
    let stats = run_goal(model, "mcdc >= 2", "-f stats").assert_exit_code(0).parse_json();
    assert_eq!(stats["mcdc"], json!({"covered": 2, "total": 8}));
    run_goal(model, "mcdc", "-s adaptive")
        .assert_exit_code(1)
        .assert_stderr_contains("`missing.is_none()`, as false");
}

/// Returns a model whose event draws `input_count` inputs of `class_count` classes each.
fn build_form_model(input_count: usize, class_count: usize, target: &str) -> String {
    let classes = Vec::from_iter((0..class_count).map(|class| class.to_string())).join(", ");
    let names = Vec::from_iter((0..input_count).map(|index| format!("x{index}")));
    let inputs: String =
        names.iter().map(|name| format!("input {name}: int {{ {classes} }}\n")).collect();
    let arguments = names.join(", ");
    format!(
        "model M {{ {inputs} state S; Invoke -> S; S -> {target} on send({arguments}); S -> End }}"
    )
}

#[test]
fn pairwise_suite_is_near_size_of_covering_array() {
    // The smallest covering arrays for these cases have 9, 15 and 12 rows.
    for (input_count, class_count, goal, max_row_count) in
        [(4, 3, "pairwise", 10), (13, 3, "pairwise", 20), (6, 2, "combinations(3)", 15)]
    {
        for target in ["S", "End"] {
            let tests =
                list_events(&build_form_model(input_count, class_count, target), goal, "adaptive");
            let row_count = tests.concat().matches("send").count();
            assert!(row_count <= max_row_count, "{row_count} rows for {input_count} inputs");
        }
    }
}

#[test]
fn combinations_include_record_fields_and_respect_restrictions() {
    let model = "record Trip { from: int, express: bool }
        model M {
          input trip: Trip { from { ground: 0, upper: 1..=8, roof: 9 } }
          input paid: bool
          Invoke -> End on ride(trip { from { ground, upper } }, paid)
          Invoke -> End on ride(trip { from { roof } })
        }";
    // Each of the three pairs of `from`, `express` and `paid` has 2 * 2 class combinations, and
    // `roof` is paired with each value of `express`.
    let stats = run_goal(model, "pairwise", "-s postman -f stats").assert_exit_code(0).parse_json();
    assert_eq!(stats["combinations"], json!({"covered": 14, "total": 14}));
    run_goal(model, "pairwise", "-n 1")
        .assert_exit_code(1)
        .assert_stderr_contains("ride(trip.from: ");
}

#[test]
fn goal_beyond_item_limit_is_rejected() {
    run_goal(&build_form_model(40, 10, "S"), "combinations(6)", "")
        .assert_exit_code(2)
        .assert_stderr_contains("limit of 50,000");
    let guard = vec!["n >= 0"; 65].join(" && ");
    run_goal(&format!("model M {{ var n = 0; Invoke -> End when {guard} }}"), "mcdc", "")
        .assert_exit_code(2)
        .assert_stderr_contains("the limit of `mcdc` is 64");
}

#[test]
fn goal_is_met_under_every_strategy_and_in_repl() {
    for options in [
        "-s random",
        "-s fuzz",
        "-s postman",
        "-s adaptive --max-length 7",
        "-s adaptive --shard 2/2",
    ] {
        let stats = run_goal(ORDER, ORDER_GOAL, &format!("{options} -f stats")).assert_exit_code(0);
        assert_eq!(stats.parse_json()["goal"]["met"], true, "{options}");
    }
    for strategy in ["by-probability", "most-probable"] {
        run_goal(QUIZ, "holds(score == 1) and mcdc >= 50%", &format!("-s {strategy}"))
            .assert_exit_code(0);
    }
    let project = TempProject::with_model(ORDER);
    project.write("script", format!("generate adaptive until {ORDER_GOAL}\ncoverage\nopen 1\ngenerate until holds(items == 9)\n"));
    let mut repl = crate::support::build_command(&project.path(""), &["repl", "model.mtl"]);
    repl.stdin(std::fs::File::open(project.path("script")).unwrap());
    let output = CommandOutput::from_command(repl).assert_exit_code(0);
    assert!(output.stdout.contains("10/10 MC/DC outcomes (100%), 4/4 combinations"), "{output:?}");
    assert!(output.stdout.contains("holds(items == 9): infeasible"), "{output:?}");
}

#[test]
fn random_tests_and_coverage_do_not_depend_on_goal_or_jobs() {
    let project = TempProject::with_model(ORDER);
    let goal = format!("{ORDER_GOAL} and tests >= 60");
    for strategy in ["-s=random", "-s=fuzz"] {
        let expected = project.run_mtl(&["run", "model.mtl", "--seed=1", "-n=60", strategy]).stdout;
        assert_eq!(run_goal(ORDER, &goal, strategy).assert_exit_code(0).stdout, expected);
    }
    let goal = format!("{ORDER_GOAL} and steps >= 40000");
    assert_eq!(run_goal(ORDER, &goal, "-f stats -j 1"), run_goal(ORDER, &goal, "-f stats -j 3"));
}

#[cfg(unix)]
#[test]
fn campaign_measures_goal_with_observed_values() {
    let project = TempProject::with_model(
        "model M {
          observed status: int { 200, 500 }
          Invoke on get(status) { -> End when status == 200; -> End else }
        }",
    );
    let reply = r#"{"outputs":{"status":200}}"#;
    for options in [["-n", "20"], ["-s", "adaptive"]] {
        let run =
            |goal| run_campaign(&project, &[&options[..], &["--until", goal]].concat(), reply);
        run("holds(status == 200)").assert_exit_code(0);
        run("holds(status == 500)")
            .assert_exit_code(1)
            .assert_stderr_contains("holds(status == 500): not reached");
        run("mcdc").assert_exit_code(1).assert_stderr_contains("1/2 MC/DC outcomes");
    }
}

#[test]
fn time_goal_stops_after_test_that_passes_deadline() {
    let model = compile_model(GATE);
    let generator = Generator::new(&model, &model.default_profile);
    for strategy in [Strategy::Random, Strategy::Postman, Strategy::Adaptive] {
        let minutes = AtomicU64::new(0);
        let clock =
            Clock::new(move || Duration::from_mins(minutes.fetch_add(4, Ordering::Relaxed)));
        let until = Some(Goal::parse_with_clock("time >= 10min", &model, clock).unwrap());
        let request = Request { strategy, until, ..Request::default() };
        let mut suite = generator.suite(&request);
        while suite.next_case().unwrap().is_some() {}
        let summary = suite.finish();
        assert_eq!((summary.progress.test_count, summary.is_goal_met), (3, true));
    }
    assert!(Goal::parse("time >= 10min", &model).is_err());
}

#[cfg(unix)]
#[test]
fn campaign_stopped_by_time_has_bound_only_if_sequential() {
    for (goal, has_bound) in
        [("time >= 20ms", false), ("reliability >= 0.999999 or time >= 20ms", true)]
    {
        let project = TempProject::with_model("model M { Invoke -> End on ping }");
        run_campaign(&project, &["--until", goal, "--results=r.jsonl"], "{}").assert_exit_code(0);
        let report =
            project.run_mtl(&["reliability", "model.mtl", "r.jsonl", "--format=json"]).parse_json();
        assert_eq!(report["lower_bound"].is_number(), has_bound, "{report}");
        assert_ne!(report["bound_method"], "clopper-pearson");
    }
    let options = ["--until", "time >= 20ms", "-s", "postman", "-j", "2"];
    run_campaign(&TempProject::with_model(GATE), &options, "{}").assert_exit_code(0);
}

#[cfg(unix)]
#[test]
fn list_of_events_is_saved_test() {
    let project = TempProject::with_model(GATE);
    let lines = [
        r#"{"steps":[{"event":"lift"},{"event":"lower"}]}"#,
        r#"{"steps":["lift","lower"]}"#,
        r#"["lift", {"event":"lower"}]"#,
    ];
    project.write("tests.jsonl", lines.join("\n"));
    run_campaign(&project, &["--saved=tests.jsonl"], "{}")
        .assert_exit_code(0)
        .assert_stderr_contains("3 tests, 12 steps")
        .assert_stderr_contains("3 passed");
    for (line, expected_text) in [
        (r#"["lower"]"#, "obsolete at step 1"),
        (r#"[{"steps":["lift"]}]"#, "item 1 of the list has no `event`"),
        ("[1]", "the name of an event"),
    ] {
        project.write("tests.jsonl", line);
        let output = project.run_mtl(&["run", "model.mtl", "--saved=tests.jsonl"]);
        assert_ne!(output.assert_stderr_contains(expected_text).exit_code, Some(0));
    }
}

//! The strategy `conformance`: how a model becomes a Mealy machine, the summary, and the options.
//! `src/mealy/complete/tests.rs` checks the algorithm on random machines.

use crate::support::{CommandOutput, TempProject, compile_model, generate_tests};
use mtl::generate::{Request, Strategy};
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;

const TURNSTILE: &str = "model Turnstile {
  output open: bool
  state Locked, Unlocked
  Invoke -> Locked
  Locked -> Unlocked on coin { open = true }
  Locked -> Locked on push { open = false }
  Unlocked -> Unlocked on coin { open = true }
  Unlocked -> Locked on push { open = true }
  * -> End @ 10%
}";

fn run_conformance(model: &str, options: &[&str]) -> CommandOutput {
    let arguments = [&["run", "model.mtl", "-s", "conformance", "--seed", "1"], options].concat();
    TempProject::with_model(model).run_mtl(&arguments)
}

fn read_guarantee(model: &str) -> Json {
    let output = run_conformance(model, &["-f", "stats"]).assert_exit_code(0);
    output.parse_json()["conformance"].clone()
}

/// Returns the values that the suite sends for the integer input `x`.
fn collect_sent_values(model: &str) -> BTreeSet<i64> {
    let tests = run_conformance(model, &["-f", "jsonl"]).assert_exit_code(0).parse_json_lines();
    let steps = tests.iter().flat_map(|test| test["steps"].as_array().unwrap());
    steps.filter_map(|step| step["inputs"]["x"].as_i64()).collect()
}

/// A step of a model with the events `coin` and `push`, and the output `open`.
struct TurnstileStep {
    is_push: bool,
    open: Option<bool>,
}

fn generate_turnstile_tests(text: &str, request: &Request) -> Vec<Vec<TurnstileStep>> {
    let model = compile_model(text);
    let cases = generate_tests(&model, &model.default_profile, request);
    let convert_step = |step: mtl::generate::Step| {
        let open = step.outputs(&model).next().map(|(_, value)| value.to_string() == "true");
        Some(TurnstileStep { is_push: step.event(&model)? == "push", open })
    };
    cases.iter().map(|case| case.test.steps().filter_map(convert_step).collect()).collect()
}

/// Enumerates every Mealy machine with 3 states. Asserts that each machine that passes the
/// conformance suite of the model `text` also passes 300 random tests, and that at least one
/// passes.
fn assert_complete_for_three_states(text: &str, extra_states: i32) {
    let request = Request { strategy: Strategy::Conformance, extra_states, ..Request::default() };
    let suite = generate_turnstile_tests(text, &request);
    let random_tests =
        generate_turnstile_tests(text, &Request { count: Some(300), ..Request::default() });
    let mut passing_count = 0;
    // Each base-6 digit of `system` is the target and the output of one transition.
    for system in 0..6_u32.pow(6) {
        let passes_test = |test: &Vec<TurnstileStep>| {
            let mut state = 0;
            test.iter().all(|step| {
                let digit = system / 6_u32.pow(2 * state + u32::from(step.is_push)) % 6;
                state = digit / 2;
                step.open.is_none_or(|open| open == (digit % 2 == 1))
            })
        };
        if suite.iter().all(passes_test) {
            assert!(random_tests.iter().all(passes_test), "system {system} of {text}");
            passing_count += 1;
        }
    }
    assert!(passing_count > 0);
}

#[test]
fn suite_with_one_extra_state_rejects_every_faulty_system() {
    assert_complete_for_three_states(TURNSTILE, 1);
}

#[test]
fn suite_with_unassigned_output_rejects_every_faulty_system() {
    let text = TURNSTILE.replace("push { open = false }", "push");
    assert_eq!(read_guarantee(&text)["indistinguishable"], json!([["Locked", "Unlocked"]]));
    assert_complete_for_three_states(&text, 1);
}

#[test]
fn suite_with_variable_that_only_an_output_reads_rejects_every_faulty_system() {
    let text = "model Counter {
      output open: bool
      var coins: int = 0
      state Ready
      Invoke -> Ready
      Ready -> Ready on coin { coins = (coins + 1) % 3 }
      Ready -> Ready on push { open = coins == 2 }
      * -> End @ 10%
    }";
    assert_eq!(read_guarantee(text)["bounds"][0]["model_states"], 3);
    assert_complete_for_three_states(text, 0);
}

#[test]
fn suite_of_non_minimal_model_counts_the_states_of_the_model() {
    let text = TURNSTILE
        .replace("state Locked,", "state Locked, Paid,")
        .replace("Unlocked -> Unlocked on coin", "Paid -> Locked on push { open = true }\n Paid -> Paid on coin { open = true }\n Unlocked -> Paid on coin");
    run_conformance(&text, &[])
        .assert_stderr_contains("at most 3 states (the model has 3)")
        .assert_stderr_contains("no output distinguishes `Paid` and `Unlocked`");
    assert_complete_for_three_states(&text, 0);
}

#[test]
fn outputs_within_tolerance_do_not_distinguish_states() {
    let build_model = |level: &str| {
        format!(
            "model Gauge {{
              output level: float within 0.5
              state Low, High
              Invoke -> Low
              Low -> High on read {{ level = 1.0 }}
              High -> Low on read {{ level = {level} }}
              * -> End @ 10%
            }}"
        )
    };
    assert_eq!(read_guarantee(&build_model("2.0"))["indistinguishable"], json!([["Low", "High"]]));
    assert_eq!(read_guarantee(&build_model("2.1"))["indistinguishable"], json!([]));
}

#[test]
fn held_output_distinguishes_configurations_of_one_state() {
    let text = "model Lamp {
      output lit: bool held
      state Ready
      Invoke -> Ready { lit = false }
      Ready -> Ready on turn_on { lit = true }
      Ready -> Ready on look
      * -> End @ 10%
    }";
    let guarantee = read_guarantee(text);
    assert_eq!(guarantee["bounds"][0]["model_states"], 2);
    assert_eq!(guarantee["indistinguishable"], json!([]));
}

#[test]
fn small_domain_sends_every_value_and_large_domain_sends_each_side_of_a_guard() {
    let build_model = |max: i64| {
        format!(
            "model M {{
              input x: int {{ 0..{max} }}
              output big: bool
              Invoke -> End on put(x) {{ big = x > 7 }}
            }}"
        )
    };
    assert_eq!(collect_sent_values(&build_model(9)), (0..9).collect());
    assert_eq!(read_guarantee(&build_model(9))["sampled_inputs"], json!([]));
    let values = collect_sent_values(&build_model(1000));
    assert!(values.contains(&7) && values.first() < Some(&7) && values.last() > Some(&7));
    run_conformance(&build_model(1000), &[]).assert_stderr_contains("representative values of `x`");
}

#[test]
fn steps_without_event_are_chosen_to_fit_the_next_message() {
    let text = "model M {
      output o: int
      state Menu, A, B
      Invoke -> Menu
      Menu -> A
      Menu -> B
      A -> Menu on a { o = 1 }
      B -> Menu on b { o = 2 }
      B -> End on quit
    }";
    let output = run_conformance(text, &["-f", "jsonl"]).assert_exit_code(0);
    let output =
        output.assert_stderr_contains("6/6 transitions").assert_stderr_contains("at most 1 state ");
    for test in output.parse_json_lines() {
        assert_eq!(test["steps"].as_array().unwrap().last().unwrap()["event"], "quit");
    }
}

#[test]
fn model_with_two_outputs_for_one_history_is_rejected() {
    let text = "model M {
      output o: int
      state A, B
      Invoke -> A on go
      Invoke -> B on go
      A -> End on ask { o = 1 }
      B -> End on ask { o = 2 }
    }";
    run_conformance(text, &[])
        .assert_exit_code(1)
        .assert_stderr_contains("different outputs after `go`, `ask`");
}

#[test]
fn observed_value_is_rejected_only_if_the_model_depends_on_it() {
    let build_model = |action: &str| {
        format!(
            "model M {{\n observed id: int\n output o: int\n Invoke -> End on create(id) {{ {action} }}\n}}"
        )
    };
    run_conformance(&build_model("o = id"), &[])
        .assert_exit_code(1)
        .assert_stderr_contains("the observed value `id`");
    run_conformance(&build_model("o = 1; expect id >= 0"), &[])
        .assert_exit_code(0)
        .assert_stderr_contains("not to `expect`");
}

#[test]
fn unbounded_variable_is_named_in_the_error() {
    let text = "model M {
      output o: int
      var total: int = 0
      state A
      Invoke -> A
      A -> A on add { total += 1; o = total }
      A -> End on quit
    }";
    run_conformance(text, &[])
        .assert_exit_code(1)
        .assert_stderr_contains("`total` has the most values");
}

#[test]
fn too_many_extra_states_are_refused_with_the_largest_number_that_fits() {
    run_conformance(TURNSTILE, &["--extra-states", "2147483647"])
        .assert_exit_code(1)
        .assert_stderr_contains("is the most that fits");
}

#[test]
fn selection_of_tests_is_reported_as_not_complete() {
    let run = |options: &[&str]| {
        run_conformance(TURNSTILE, &[&["--extra-states", "2", "-f", "jsonl"], options].concat())
    };
    let whole = run(&[]);
    assert!(!whole.stderr.contains("not complete"));
    for options in [["-n", "2"], ["--only", "2"], ["--shard", "2/2"], ["--until", "states"]] {
        let selected =
            run(&options).assert_exit_code(0).assert_stderr_contains("not complete: only");
        for test in selected.parse_json_lines() {
            let index = test["id"].as_u64().unwrap() as usize - 1;
            assert_eq!(test["steps"], whole.parse_json_lines()[index]["steps"], "{options:?}");
        }
    }
}

#[test]
fn options_that_do_not_apply_are_rejected() {
    run_conformance(TURNSTILE, &["--max-length", "5"])
        .assert_stderr_contains("would not be complete");
    let output =
        TempProject::with_model(TURNSTILE).run_mtl(&["run", "model.mtl", "--extra-states", "1"]);
    output.assert_stderr_contains("is for the strategy `conformance`");
}

#[cfg(unix)]
#[test]
fn results_keep_extra_states_for_resume_and_are_not_a_random_sample() {
    let project = TempProject::with_model(
        "model M {\n state A\n Invoke -> A on a\n A -> A on b\n A -> End on c\n}",
    );
    let run_campaign = |options: &[&str]| {
        let adapter = ["--", "sh", "-c", "while read -r line; do echo '{}'; done"];
        project
            .run_mtl(&[&["test", "model.mtl", "--results", "r.jsonl"], options, &adapter].concat())
    };
    run_campaign(&["-s", "conformance", "--extra-states", "2"]).assert_exit_code(0);
    run_campaign(&["--resume"]).assert_exit_code(0).assert_stderr_contains("at most 4 states");
    let output = project.run_mtl(&["reliability", "model.mtl", "r.jsonl"]);
    assert!(output.stdout.contains("no test is a plain random sample"), "{}", output.stdout);
}

#[test]
fn regions_of_and_state_form_one_machine() {
    let build_toggle = |side: &str| {
        format!(
            "model Toggle_{side} {{
              output {side}_lit: bool
              state Off, On
              Invoke -> Off
              Off -> On on {side} {{ {side}_lit = true }}
              On -> Off on {side} {{ {side}_lit = false }}
            }}\n"
        )
    };
    let panel = "model Panel {
      state Both = Toggle_left | Toggle_right
      Invoke -> Both
      Both.* -> End @ 10%
    }";
    let guarantee = read_guarantee(&(build_toggle("left") + &build_toggle("right") + panel));
    assert_eq!(guarantee["bounds"][0]["model_states"], 4);
    assert_eq!(guarantee["indistinguishable"], json!([]));
}

#[test]
fn each_use_case_has_its_own_bound() {
    let text = format!(
        "{TURNSTILE}
        model Alarm {{ Invoke -> End on ring }}
        usecase Enter = Turnstile @ 90%
        usecase Evacuate = Alarm @ 10%"
    );
    run_conformance(&text, &[])
        .assert_stderr_contains("at most 2 states in `Enter`")
        .assert_stderr_contains("at most 1 state in `Evacuate`");
}

#[test]
fn model_without_events_is_rejected() {
    run_conformance("model M { Invoke -> End }", &[]).assert_stderr_contains("sends no message");
}

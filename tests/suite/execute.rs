//! Campaigns against in-process adapters: the protocol, verdicts, saved tests and shrinking.

use crate::support::{compile_model, generate_tests};
use mtl::coverage::Goal;
use mtl::execute::results::{ResultRecord, Verdict};
use mtl::execute::{
    self, Campaign, FailureKind, Report, ResultRecorder, SavedTestFile, ShrinkOutcome, StopReason,
    TestResult,
};
use mtl::export::{JsonlPrinter, Provenance};
use mtl::generate::{Case, Generator, Request};
use mtl::ir::Model;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

const NOTES: &str = include_str!("../../examples/notes_api.mtl");
const WINDOW: &str = include_str!("../../examples/window.mtl");
const FLIGHT: &str = include_str!("../../examples/flight.mtl");

fn build_request(seed: u64, test_count: u64) -> Request {
    Request { seed, count: Some(test_count), ..Request::default() }
}

/// Runs the tests in the JSON Lines text `saved`, or generated tests if it is `None`. Returns the
/// result of each test and the campaign's report.
fn run_campaign(
    model: &Model,
    request: &Request,
    saved: Option<&str>,
    mut adapter: impl FnMut(&Json) -> Json,
) -> (Vec<TestResult>, Report) {
    let generator = Generator::new(model, &model.default_profile);
    let mut campaign = match saved.map(|text| SavedTestFile::parse(text, &generator, request)) {
        Some(Ok(saved)) => {
            assert!(saved.obsolete.is_empty(), "{:?}", saved.obsolete[0].diagnostic);
            Campaign::from_saved_tests(&generator, request, saved.tests)
        }
        Some(Err(error)) => panic!("{:?}", error.diagnostic),
        None => Campaign::new(&generator, request),
    };
    let mut results = Vec::new();
    campaign.run(&mut adapter, &mut |result, _| {
        results.push(result.clone());
        ControlFlow::Continue(())
    });
    (results, campaign.finish().0)
}

fn serialize_tests<'a>(
    model: &Model,
    request: &Request,
    cases: impl IntoIterator<Item = &'a Case>,
) -> String {
    let provenance = Provenance::new(model, &model.default_profile, request);
    let (mut jsonl, mut text) = (JsonlPrinter::new(model, &provenance), Vec::new());
    cases.into_iter().for_each(|case| jsonl.print(case, &mut text));
    String::from_utf8(text).unwrap()
}

/// Runs one test of the model `text` against an adapter that answers the event `go` with `reply`.
/// Returns the kind and the step number of the failure, or `None` if the test passes.
fn find_failure(text: &str, reply: Json) -> Option<(FailureKind, usize)> {
    let adapter = |message: &Json| match message["event"].as_str() {
        Some("go") => reply.clone(),
        _ => json!({}),
    };
    let (results, _) = run_campaign(&compile_model(text), &build_request(1, 1), None, adapter);
    results[0].failure.as_ref().map(|failure| (failure.kind, failure.step_number))
}

/// Returns the steps of the shrunk counterexample of the first failure group, each as
/// `event(inputs)`.
#[track_caller]
fn shrink_first_failure(
    model: &Model,
    request: &Request,
    mut adapter: impl FnMut(&Json) -> Json,
) -> Vec<String> {
    let report = execute::test(model, request, &mut adapter);
    let Some(ShrinkOutcome::Shrunk { counterexample, .. }) =
        report.groups.first().map(|group| &group.shrink_outcome)
    else {
        panic!("nothing was shrunk: {report:?}");
    };
    let text = serialize_tests(model, request, [&counterexample.case]);
    let generator = Generator::new(model, &model.default_profile);
    assert!(
        SavedTestFile::parse(&text, &generator, request).is_ok_and(|file| file.obsolete.is_empty()),
        "not valid: {text}"
    );
    let steps = counterexample.case.test.steps().map(|step| {
        let inputs: Vec<String> =
            step.inputs(model).map(|(_, value)| value.to_unquoted_string()).collect();
        format!("{}({})", step.event(model).unwrap_or(""), inputs.join(", "))
    });
    steps.collect()
}

/// Returns an implementation of `notes_api.mtl` with the seeded `fault`, or with none if it is
/// empty. Note ids count down from `first_id`, so that no placeholder equals an id by coincidence.
fn build_notes_adapter(fault: &'static str, first_id: i64) -> impl FnMut(&Json) -> Json {
    let (mut notes, mut created_count) = (BTreeMap::<i64, Json>::new(), 0);
    move |message| {
        let (inputs, id) = (&message["inputs"], message["inputs"]["id"].as_i64());
        let outputs = match message["event"].as_str().or(message["type"].as_str()).unwrap() {
            "start" => {
                (notes, created_count) = (BTreeMap::new(), 0);
                json!({})
            }
            "create" => {
                let id = first_id
                    - if fault == "reuses ids" { notes.len() as i64 } else { created_count };
                let is_mangled = fault == "drops accents" && inputs["text"] == "Zoë";
                notes.insert(id, if is_mangled { json!("Zo?") } else { inputs["text"].clone() });
                created_count += 1;
                return json!({"outputs": {"status": 201}, "observed": {"new_id": id}});
            }
            "read" => match notes.get(&id.unwrap()) {
                Some(text) => json!({"status": 200, "body": text}),
                None => json!({"status": 404, "body": null}),
            },
            "delete" => {
                let is_found = fault == "keeps deleted" || notes.remove(&id.unwrap()).is_some();
                json!({"status": if is_found { 204 } else { 404 }})
            }
            "list" => {
                let limit = if fault == "ignores limit" { usize::MAX } else { 3 };
                json!({"ids": notes.keys().rev().take(limit).collect::<Vec<_>>()})
            }
            _ => json!({"status": 200}),
        };
        json!({ "outputs": outputs })
    }
}

/// Returns an implementation of `window.mtl` that reverses the motor at a force of at least
/// `pinch_threshold`, and reports the output `reversed_mm` with the given constant value.
fn build_window_adapter(pinch_threshold: f64, reversed_mm: f64) -> impl FnMut(&Json) -> Json {
    let (mut motor, mut force) = ("Off", 0.0);
    move |message| {
        force = message["inputs"]["force"].as_f64().unwrap_or(force);
        motor = match (message["event"].as_str(), message["ms"].as_i64()) {
            (Some("press_up" | "sense"), _) => "Up",
            (_, Some(100)) if force >= pinch_threshold => "Down",
            (_, Some(100)) => motor,
            _ => "Off",
        };
        json!({"outputs": {"motor": motor, "reversed_mm": reversed_mm}})
    }
}

#[test]
fn campaign_sends_protocol_messages() {
    let model = compile_model(
        r#"var full: bool = false
        model M {
          input amount: int { 50 }
          output cash: int
          state A, B, C, D
          Invoke -> A on insert
          A -> B on withdraw(amount, pin = "12") after 20ms { cash = amount }
          B -> C
          C -> D after 1s
          D -> End when full
        }
        usecase U = M { given "a card"; given { full = true } }"#,
    );
    let mut messages = Vec::new();
    let (_, report) = run_campaign(&model, &build_request(1, 1), None, |message| {
        messages.push(message.clone());
        json!({"outputs": {"cash": 50}})
    });
    let expected = json!([
        {"type": "start", "test": 1, "usecase": "U", "given": ["a card", "full = true"], "variables": {"full": true}},
        {"type": "step", "event": "insert", "inputs": {}},
        {"type": "step", "event": "withdraw", "inputs": {"amount": 50, "pin": "12"}, "after_ms": 20},
        {"type": "wait", "ms": 1000},
        {"type": "end"},
    ]);
    assert_eq!(json!(messages), expected);
    assert!(report.passed());
}

#[test]
fn reply_is_checked_after_silent_steps() {
    let text = "model M { output n: int; state A, B, C
        Invoke -> A on ready; A -> B on go { n = 1 }; B -> C { n = 2 }; C -> End on stop }";
    assert_eq!(find_failure(text, json!({"outputs": {"n": 2}, "state": "C"})), None);
    assert_eq!(find_failure(text, json!({"outputs": {"n": 2.0, "other": 1}, "state": null})), None);
    for (reply, kind) in [
        (json!({"outputs": {"n": 1}}), FailureKind::Output),
        (json!({"outputs": {"n": "2"}}), FailureKind::Output),
        (json!({}), FailureKind::Output),
        (json!({"outputs": {"n": 2}, "state": "B"}), FailureKind::State),
        (json!({"outputs": {"n": 2}, "state": []}), FailureKind::State),
        (json!({"outputs": {"n": 2}, "error": "no"}), FailureKind::Error),
        (json!({"abort": "no"}), FailureKind::Abort),
        (json!({"outputs": {"n": 2}, "Error": "no"}), FailureKind::Protocol),
        (json!({"outputs": [2]}), FailureKind::Protocol),
        (json!("ok"), FailureKind::Protocol),
    ] {
        assert_eq!(find_failure(text, reply.clone()), Some((kind, 2)), "{reply}");
    }
}

#[test]
fn outputs_before_first_event_are_expected_in_start_reply() {
    let text = "model M { output n: int; state A; Invoke -> A { n = 1 }; A -> End on go }";
    assert_eq!(find_failure(text, json!({})), Some((FailureKind::Output, 1)));
}

#[test]
fn tolerance_is_inclusive_and_applies_to_collection_elements() {
    let text =
        "model M { output xs: list<float> within 0.1; Invoke -> End on go { xs = [1.0, 5.0] } }";
    let passes = |xs: Json| find_failure(text, json!({"outputs": {"xs": xs}})).is_none();
    assert!(passes(json!([1.1, 4.9])) && passes(json!([1, 5])));
    assert!(!passes(json!([1.1001, 5.0])) && !passes(json!([1.0])));
}

#[test]
fn held_output_is_expected_in_every_later_reply() {
    let text = "model M { output lamp: bool held; state A
        Invoke -> A on go { lamp = true }; A -> End on stop }";
    assert_eq!(
        find_failure(text, json!({"outputs": {"lamp": true}})),
        Some((FailureKind::Output, 2))
    );
}

#[test]
fn reported_state_matches_qualified_name_or_segment() {
    let text = "model Sub { state In; Invoke -> In on go; In -> End on stop }
        model M { state S = Sub; Invoke -> S; S -> End }";
    let passes = |name: &str| find_failure(text, json!({ "state": name })).is_none();
    assert!(["S.In", "In", "S"].into_iter().all(passes));
    assert!(!["S.End", "I", "n", "S.", "", "In.S"].into_iter().any(passes));
}

#[test]
fn false_expect_fails_test_and_violated_invariant_is_model_error() {
    let build_source = |action: &str| {
        format!(
            "model M {{ observed n: int; state A {{ invariant n > 0 }}
             Invoke -> A on go(n) {{ {action} }}; A -> End on stop }}"
        )
    };
    let zero = json!({"observed": {"n": 0}});
    assert_eq!(
        find_failure(&build_source("expect n > 0"), zero.clone()),
        Some((FailureKind::Expect, 1))
    );
    assert_eq!(
        find_failure(&build_source("expect n > 0"), json!({})),
        Some((FailureKind::Observed, 1))
    );
    let (results, report) =
        run_campaign(&compile_model(&build_source("")), &build_request(1, 5), None, |_| {
            zero.clone()
        });
    assert!(matches!(report.stop_reason, Some(StopReason::ModelError(_))) && !report.passed());
    let verdicts: Vec<_> = results.iter().map(TestResult::verdict).collect();
    assert_eq!(verdicts, [Verdict::Inconclusive]);
}

#[test]
fn model_error_does_not_mask_earlier_wrong_reply() {
    let find_failure_kind = |next: &str, out: i64| {
        let text = format!(
            "model M {{ output out: int; var n: int = 0; state A
             Invoke -> A on go {{ out = 1 }}; {next} }}"
        );
        find_failure(&text, json!({"outputs": {"out": out}})).map(|(kind, _)| kind)
    };
    for next in [
        "A -> End on stop { n = 1 / n }",
        "A -> End on stop when n > 0",
        "A -> End after 1s { n = 1 / n }",
        "A -> End on stop { n = 1 / n }; * -> End @ 0.001%",
    ] {
        assert_eq!(find_failure_kind(next, 2), Some(FailureKind::Output), "{next}");
        assert_eq!(find_failure_kind(next, 1), Some(FailureKind::Model), "{next}");
    }
    // The failing step computes the expected output, so the reply cannot be checked.
    assert_eq!(find_failure_kind("A -> End { out = 2 / n }", 2), Some(FailureKind::Model));
}

#[test]
fn violated_ensures_or_within_fails_test() {
    let build_source = |rule: &str| {
        format!(
            "var seen: int = 0
             model M {{ observed n: int; state A, B
               Invoke -> A on go(n) after 1s {{ seen = n }}; A -> B after 1s; B -> End on stop }}
             usecase U = M {{ {rule} }}"
        )
    };
    let find_rule_failure = |rule| find_failure(&build_source(rule), json!({"observed": {"n": 7}}));
    assert_eq!(find_rule_failure("ensures seen == 7; within 2s"), None);
    assert_eq!(find_rule_failure("ensures seen == 8"), Some((FailureKind::Ensures, 3)));
    assert_eq!(find_rule_failure("within 1999ms"), Some((FailureKind::Within, 2)));
}

#[test]
fn executed_random_tests_equal_generated_tests() {
    let control_independent_source =
        "model M { observed x: float { 0.0..1.0 }; input n: int { 0..1000 }; state A
        Invoke -> A; A -> A on go(n, x) @ 90%; A -> End }";
    let (plain, window_model, request) =
        (compile_model(control_independent_source), compile_model(WINDOW), build_request(5, 20));
    let extract_stimuli = |model: &Model, case: &Case| {
        let inputs = case.test.steps().flat_map(|step| step.inputs(model));
        let inputs: Vec<String> = inputs.map(|(_, value)| value.to_string()).collect();
        (case.test.transitions().to_vec(), inputs)
    };
    for (model, (results, report)) in [
        (&plain, run_campaign(&plain, &request, None, |_| json!({"observed": {"x": 0.5}}))),
        (
            &window_model,
            run_campaign(&window_model, &request, None, build_window_adapter(100.0, 129.0)),
        ),
    ] {
        let generated = generate_tests(model, &model.default_profile, &request);
        let executed = results.iter().map(|result| extract_stimuli(model, &result.case));
        assert!(
            report.passed()
                && executed.eq(generated.iter().map(|case| extract_stimuli(model, case)))
        );
    }
}

#[test]
fn parallel_adapters_preserve_results_and_order() {
    let model = compile_model(NOTES);
    let generator = Generator::new(&model, &model.default_profile);
    let until = Some(Goal::parse("steps >= 600", &model).unwrap());
    let request = Request { seed: 3, until, ..Request::default() };
    let record_lines = |job_count: usize| {
        let (mut recorder, mut lines) = (ResultRecorder::new(&generator, &request), Vec::new());
        let connect = || build_notes_adapter("ignores limit", 900);
        Campaign::new(&generator, &request).run_in_parallel(
            job_count,
            connect,
            &mut |result, _| {
                lines.push(String::from_utf8(recorder.format_result(result)).unwrap());
                ControlFlow::Continue(())
            },
        );
        lines
    };
    let sequential_lines = record_lines(1);
    assert!(sequential_lines.len() > 20 && sequential_lines == record_lines(3));
    let records = sequential_lines.iter().map(|line| ResultRecord::parse(line).unwrap());
    let failed: Vec<_> = records.filter(|record| record.verdict == Some(Verdict::Fail)).collect();
    assert!(!failed.is_empty());
    for record in failed {
        assert_eq!(record.failed_step, Some(record.test.steps.len()));
        assert_eq!(record.test.steps.last().unwrap().event.as_deref(), Some("list"));
    }
}

#[test]
fn saved_tests_use_observed_ids() {
    let (model, request) = (compile_model(NOTES), build_request(2, 20));
    let planned = generate_tests(&model, &model.default_profile, &request);
    let mut text = serialize_tests(&model, &request, &planned);
    // In the second run, the saved ids are observed values, and each identifies a different note.
    for first_id in [900, 901] {
        let (results, report) =
            run_campaign(&model, &request, Some(&text), build_notes_adapter("", first_id));
        assert!(report.passed() && report.diverged_count == 0, "{report:?}");
        let extract_bodies = |case: &Case| -> Vec<String> {
            let outputs = case.test.steps().flat_map(|step| step.outputs(&model));
            let bodies = outputs.filter(|(name, _)| *name == "body");
            bodies.map(|(_, body)| body.to_string()).collect()
        };
        assert!(
            results
                .iter()
                .map(|result| extract_bodies(&result.case))
                .eq(planned.iter().map(extract_bodies))
        );
        text = serialize_tests(&model, &request, results.iter().map(|result| &result.case));
    }
}

#[test]
fn diverged_test_reaches_end() {
    let (model, request) = (compile_model(FLIGHT), build_request(4, 30));
    let text = serialize_tests(
        &model,
        &request,
        &generate_tests(&model, &model.default_profile, &request),
    );
    assert!(text.contains("\"trim\""));
    let (results, report) = run_campaign(&model, &request, Some(&text), |message| {
        assert_ne!(message["event"], "trim");
        let is_slow = message["inputs"]["air"]["speed"].as_f64().is_some_and(|speed| speed < 140.0);
        json!({"observed": {"pitch": 0.0}, "outputs": {"stall_warning": is_slow}})
    });
    assert!(report.passed() && report.diverged_count > 0, "{report:?}");
    let generator = Generator::new(&model, &model.default_profile);
    let (mut recorder, mut machine) =
        (ResultRecorder::new(&generator, &request), generator.create_machine());
    for result in &results {
        let record =
            ResultRecord::parse(std::str::from_utf8(&recorder.format_result(result)).unwrap())
                .unwrap();
        record.test.replay(&mut machine, &mut Case::default()).unwrap();
        assert!(machine.has_ended());
        assert_eq!(record.test.strategy.unwrap() == "adapted", result.has_diverged);
    }
}

#[test]
fn seeded_faults_shrink_to_minimal_tests() {
    let (notes_model, window_model) = (compile_model(NOTES), compile_model(WINDOW));
    let (log_in, create) = ("log_in(ana)", "create(milk)");
    for request in [build_request(1, 25), build_request(2, 25)] {
        let shrink_notes_failure =
            |fault| shrink_first_failure(&notes_model, &request, build_notes_adapter(fault, 900));
        assert_eq!(shrink_notes_failure("drops accents"), [log_in, "create(Zoë)", "read(900)"]);
        assert_eq!(
            shrink_notes_failure("keeps deleted"),
            [log_in, create, "delete(900)", "list(3)"]
        );
        assert_eq!(
            shrink_notes_failure("reuses ids"),
            [log_in, create, create, "delete(900)", create]
        );
        assert_eq!(
            shrink_notes_failure("ignores limit"),
            [log_in, create, create, create, create, "list(3)"]
        );
        let pinch = ["ignition()", "press_up()", "sense(100.0)", "()", "()"];
        assert_eq!(
            shrink_first_failure(&window_model, &request, build_window_adapter(120.0, 125.0)),
            pinch[..4]
        );
        assert_eq!(
            shrink_first_failure(&window_model, &request, build_window_adapter(100.0, 119.0)),
            pinch
        );
    }
}

#[test]
fn shrinking_finds_other_paths_and_other_inputs() {
    let model = compile_model(
        "model M { input n: int { 0..=100 }; state A, B, C, D, E
         Invoke -> A on a @ 99.9%; Invoke -> D on shortcut
         A -> B on b; B -> C on c; C -> D on d
         D -> D on add(n) @ 80%; D -> E on check; E -> End }",
    );
    let mut sum = 0;
    let overflowing_adapter = |message: &Json| {
        sum = message["inputs"]["n"].as_i64().unwrap_or(0)
            + sum * i64::from(message["type"] != "start");
        json!({"error": (message["event"] == "check" && sum >= 197).then(|| format!("{sum} is too much"))})
    };
    let mut steps = shrink_first_failure(&model, &build_request(1, 8), overflowing_adapter);
    steps.sort();
    assert_eq!(steps, ["add(100)", "add(97)", "check()", "shortcut()"]);
}

#[test]
fn failures_are_grouped_by_kind_and_reruns_are_not_counted() {
    let model = compile_model(
        "model M { input n: int { 0..1000 }; Invoke -> End on a(n); Invoke -> End on b(n) }",
    );
    let mut adapter = |message: &Json| match message["inputs"]["n"].as_i64() {
        Some(n @ 500..) if message["event"] == "a" => json!({"error": format!("{n} is too large")}),
        Some(n) if message["event"] == "a" => json!({"error": format!("no row '{n}x' found")}),
        _ => json!({}),
    };
    let report = execute::test(&model, &build_request(1, 50), &mut adapter);
    assert_eq!(report.groups.len(), 2);
    assert_eq!(report.verdict_count(Verdict::Pass) + report.verdict_count(Verdict::Fail), 50);
    assert_eq!(report.count_ungrouped(), 0);
}

#[test]
fn flaky_failure_is_not_shrunk() {
    let mut call_count = 0;
    let mut adapter = |_: &Json| {
        call_count += 1;
        json!({"error": (call_count == 2).then_some("once")})
    };
    let model = compile_model("model M { Invoke -> End on go }");
    let report = execute::test(&model, &build_request(1, 3), &mut adapter);
    assert!(matches!(report.groups[0].shrink_outcome, ShrinkOutcome::NotReproduced { .. }));
}

#[test]
fn goal_blocked_by_aborted_tests_aborts_campaign() {
    let model = compile_model("model M { state A; Invoke -> A on go; A -> End on stop }");
    let until = Some(Goal::parse("transitions", &model).unwrap());
    let request = Request { until, ..Request::default() };
    let (_, report) = run_campaign(&model, &request, None, |_| json!({"abort": "no rig"}));
    assert!(matches!(report.stop_reason, Some(StopReason::Aborted(_))));
    assert_eq!(report.verdict_count(Verdict::Pass) + report.verdict_count(Verdict::Fail), 0);
}

#[test]
fn decomposed_accents_match_in_names_and_get_hint_in_strings() {
    let text = r#"enum Goût { Sucré, Salé }
        record Thé { goût: Goût }
        model M {
          input thé: Thé
          input qui: string { "Zoë" }
          output payé: Goût
          state Café
          Invoke -> Café on entré(thé) { payé = thé.goût }
          Café -> End on parti(qui)
        }
        usecase Été = M"#;
    let (model, request) = (compile_model(text), build_request(1, 1));
    let original = generate_tests(&model, &model.default_profile, &request);
    let line = serialize_tests(&model, &request, &original);
    let decompose_accents = |text: &str| text.replace('é', "e\u{301}").replace('û', "u\u{302}");
    let adapter = |message: &Json| match message["event"].as_str() {
        Some("entré") => {
            let taste = &message["inputs"]["thé"]["goût"];
            let reply = json!({"state": "Café", "outputs": {"payé": taste}});
            serde_json::from_str(&decompose_accents(&reply.to_string())).unwrap()
        }
        _ => json!({}),
    };
    let (results, report) =
        run_campaign(&model, &request, Some(&decompose_accents(&line)), adapter);
    assert!(report.passed(), "{:?}", results[0].failure);
    assert_eq!(results[0].case.test, original[0].test);

    let generator = Generator::new(&model, &model.default_profile);
    let file = SavedTestFile::parse(&line.replace('ë', "e\u{308}"), &generator, &request).ok();
    assert!(file.unwrap().obsolete[0].diagnostic.hints[0].contains("are decomposed"));
}

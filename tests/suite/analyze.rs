//! `mtl analyze`. The reference values for Prowell's chain come from his "Computations for Markov
//! Chain Usage Models" and its formulas; the others are derived analytically.

use crate::brute_force::{ModelStyle, generate_random_model};
use crate::search_random::check_random_models;
use crate::support::{TempProject, run_mtl};
use serde_json::Value as Json;

fn analyze_text(text: &str, options: &[&str]) -> Json {
    let arguments = [&["analyze", "model.mtl", "--format", "json"], options].concat();
    TempProject::with_model(text).run_mtl(&arguments).assert_exit_code(0).parse_json()
}

fn analyze_example(name: &str, options: &[&str]) -> Json {
    let path = format!("examples/{name}.mtl");
    run_mtl(&[&["analyze", &path, "--format", "json"], options].concat())
        .assert_exit_code(0)
        .parse_json()
}

/// Asserts a relative error of at most 2e-6, or an absolute one of 1e-6 if `expected` is below 0.5.
#[track_caller]
pub fn assert_near(actual: &Json, expected: f64) {
    let error = (actual.as_f64().unwrap_or(f64::NAN) - expected).abs();
    assert!(error <= 2e-6 * expected.max(0.5), "{actual} for {expected}");
}

/// Asserts that the value at the JSON pointer `pointer` of each row is near its entry in
/// `expected`.
#[track_caller]
fn assert_column(rows: &Json, pointer: &str, expected: &[f64]) {
    assert_eq!(rows.as_array().unwrap().len(), expected.len());
    for (row, &expected) in rows.as_array().unwrap().iter().zip(expected) {
        assert_near(row.pointer(pointer).unwrap(), expected);
    }
}

#[track_caller]
fn assert_exact_length(text: &str, expected: f64) {
    let report = analyze_text(text, &[]);
    assert_eq!(report["exact"], true, "{text}");
    assert_near(&report["length"]["mean"], expected);
}

fn find_row<'a>(rows: &'a Json, name: &str) -> &'a Json {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn prowell_state_statistics_match_reference() {
    let report = analyze_example("prowell", &[]);
    assert_eq!(report["exact"], true);
    assert_near(&report["length"]["mean"], 57.0 / 13.0);
    assert_near(&report["length"]["variance"], 692.0 / 169.0);
    assert_near(&report["entropy"]["trajectory"], 58.0 / 13.0);
    assert_near(&report["entropy"]["source"], 29.0 / 35.0);
    for (pointer, expected) in [
        ("/occupancy", [0.185714, 0.228571, 0.228571, 0.171429, 0.185714]),
        ("/visits/mean", [1.0, 1.230769, 1.230769, 0.923077, 1.0]),
        ("/visits/variance", [0.0, 0.284024, 2.556213, 0.497041, 0.0]),
        ("/probability", [1.0, 1.0, 0.571429, 0.75, 1.0]),
        ("/first_passage/tests", [1.0, 1.0, 1.75, 1.333333, 1.0]),
        ("/first_passage/tests_variance", [0.0, 0.0, 1.3125, 0.444444, 0.0]),
        ("/first_passage/steps", [5.384615, 1.0, 5.5, 4.333333, 4.384615]),
    ] {
        assert_column(&report["states"], pointer, &expected);
    }
}

#[test]
#[rustfmt::skip]
fn prowell_transition_and_event_statistics_match_reference() {
    let report = analyze_example("prowell", &[]);
    for (pointer, transitions, events) in [
        ("/visits/mean", [1.0, 0.615385, 0.615385, 0.615385, 0.307692, 0.307692, 0.230769, 0.461538, 0.230769],
            [1.230769, 1.230769, 0.923077, 0.769231, 0.230769]),
        ("/visits/variance", [0.0, 0.331361, 0.426036, 1.562130, 0.260355, 0.213018, 0.284024, 0.248521, 0.177515],
            [0.284024, 2.556213, 0.497041, 0.177515, 0.177515]),
        ("/probability", [1.0, 0.571429, 0.533333, 0.296296, 0.285714, 0.307692, 0.1875, 0.461538, 0.230769],
            [1.0, 0.571429, 0.75, 0.769231, 0.230769]),
        ("/occupancy", [0.228070, 0.140351, 0.140351, 0.140351, 0.0701754, 0.0701754, 0.0526316, 0.105263, 0.0526316],
            [0.280702, 0.280702, 0.210526, 0.175439, 0.0526316]),
    ] {
        assert_column(&report["transitions"], pointer, &transitions);
        assert_column(&report["events"], pointer, &events);
    }
}

#[test]
fn lin_xue_song_chain_statistics_match_reference() {
    let report =
        analyze_text("model L { state S; Invoke -> S; Invoke -> End; S -> S; S -> End }", &[]);
    assert_column(&report["states"], "/occupancy", &[1.0 / 3.0; 3]);
    assert_column(&report["states"], "/visits/variance", &[0.0, 2.0, 0.0]);
    assert_column(&report["states"], "/probability", &[1.0, 0.5, 1.0]);
    assert_near(&report["length"]["mean"], 2.0);
    assert_near(&report["length"]["variance"], 2.0);
    assert_near(&report["entropy"]["trajectory"], 2.0);
    assert_near(&report["entropy"]["source"], 2.0 / 3.0);
    // After n tests, the expected number of uncovered transitions is 3 × 0.5ⁿ + 0.75ⁿ, out of 4.
    assert_column(&report["tests_for_coverage"], "/transitions", &[2.0, 3.0, 7.0, 11.0]);
}

#[test]
fn event_statistics_combine_unrelated_transitions() {
    let text = "model M { state A, B
        Invoke -> A on x; Invoke -> A on y; A -> B on z; B -> End on x; B -> End on y }";
    let report = analyze_text(text, &[]);
    let event = find_row(&report["events"], "x");
    assert_near(&event["visits"]["variance"], 0.5);
    assert_near(&event["probability"], 0.75);
    // The mean number of steps s to the first `x` satisfies s = 1/2 + 3/4 + (4 + s)/4.
    assert_near(&event["first_passage"]["steps"], 3.0);
}

#[test]
fn guards_are_unfolded() {
    let build_source = |data: &str, transitions: &str| {
        format!("model M {{ {data}\n state A\n Invoke -> A on go\n {transitions} }}")
    };
    let counted = "A -> A on up when n < 3 { n += 1 }; A -> End on stop";
    assert_exact_length(&build_source("var n: int = 0", counted), 2.875);
    // The counter is unbounded, but all values above 2 are equivalent for the guard.
    let unbounded = "A -> A on up { n += 1 }; A -> End on stop when n > 2";
    assert_exact_length(&build_source("var n: int = 0", unbounded), 6.0);
    let fork = "A on roll(x) { -> End when x > LIMIT; -> A else }";
    for (input, limit, probability) in [
        ("int { 1..=6 }", "4", 1.0 / 3.0),
        ("int { 1..=1000000000000 }", "900000000000", 0.1),
        ("float { 0.0..8.0 @ 80%, 8.0..9.0 }", "6.0", 0.4),
        ("float { normal(10.0, 2.0) }", "12.0", 0.15865525),
        ("float { exponential(2.0) }", "2.0", 0.36787944),
        ("int { normal(10.0, 2.0) }", "10", 0.40129367),
        ("float { normal(0.0, 1e14) in 0.0..10.0 }", "7.0", 0.3),
        ("float { exponential(1.0) in 900.0.. }", "901.0", 0.36787944),
    ] {
        let text = build_source(&format!("input x: {input}"), &fork.replace("LIMIT", limit));
        assert_exact_length(&text, 1.0 + 1.0 / probability);
    }
    let timed = "A -> A on tick when now < 2s after 1s; A -> End on stop";
    assert_exact_length(&build_source("", timed), 2.75);
}

#[test]
fn transitive_guard_dependency_is_unfolded() {
    let text = "model M { var n: int = 0; var done: bool = false; var seen: list<int> = []
        input coin: bool; input noise: float { 0.0..1.0 }
        state A, B
        Invoke -> A
        A -> B on toss(coin, noise) { let heads = coin; if heads { n += 1 }; seen.push(n) }
        B -> A when !done { done = n * 2 >= 4 }
        B -> End else }";
    // Two heads take four tosses on average, and one more toss follows before `done` is read.
    assert_exact_length(text, 11.0);
}

#[test]
fn regions_share_drawn_inputs() {
    let text = "model Left { input x: int { 1..=4 }; Invoke -> End on go(x) }
        model Right { input x: int { 1..=4 }; state Late
          Invoke on go(x) { -> End when x > 1; -> Late else }
          Late -> End on wait }
        model M { state S = Left | Right; Invoke -> S; S -> End }";
    assert_exact_length(text, 3.25);
}

#[test]
fn unfolding_agrees_with_brute_force() {
    for style in [ModelStyle::Guarded, ModelStyle::Composed] {
        check_random_models(style, 15, |seed, _, graph| {
            let Some(length) = graph.compute_mean_length() else {
                return;
            };
            assert_exact_length(&generate_random_model(seed, style), length);
        });
    }
}

#[test]
fn placeholders_distinguished_by_guard_are_simulated() {
    let build_source = |ty: &str, limit: &str| {
        format!(
            "model M {{ observed t: {ty}; state A; Invoke -> A
               A on ping(t) {{ -> End when t > {limit}; -> A else }} }}"
        )
    };
    assert_exact_length(&build_source("int", "5"), 2.0);
    let text = build_source("duration", "5ms");
    let arguments = ["run", "model.mtl", "-n", "1", "--format", "stats"];
    let step_count = TempProject::with_model(&text)
        .run_mtl(&arguments)
        .assert_exit_code(0)
        .parse_json()["steps"]
        .as_f64();
    let report = analyze_text(&text, &["-n", "50"]);
    assert_eq!(report["exact"], false);
    assert_near(&report["length"]["mean"], step_count.unwrap());
}

#[test]
fn simulation_agrees_with_unfolding() {
    for name in ["shop", "window", "flight"] {
        let (exact, simulated) =
            (analyze_example(name, &[]), analyze_example(name, &["--simulate", "-n", "800"]));
        assert_eq!((&exact["exact"], &simulated["exact"]), (&true.into(), &false.into()), "{name}");
        let mut pairs = vec![
            ("/length/mean".to_owned(), "/length/interval".to_owned()),
            ("/entropy/trajectory".into(), "/entropy/trajectory_interval".into()),
        ];
        for table in ["states", "transitions", "events"] {
            for row in
                (0..exact[table].as_array().unwrap().len()).map(|index| format!("/{table}/{index}"))
            {
                pairs.push((format!("{row}/visits/mean"), format!("{row}/visits/interval")));
                pairs.push((format!("{row}/probability"), format!("{row}/probability_interval")));
            }
        }
        for (statistic, interval) in pairs {
            let exact_value = exact.pointer(&statistic).unwrap().as_f64().unwrap();
            let [low, high] = [0, 1].map(|bound_index| {
                simulated.pointer(&interval).unwrap()[bound_index].as_f64().unwrap()
            });
            // The test checks hundreds of 95% intervals, so each is widened to twice its size.
            let slack = (high - low) / 2.0 + 1e-9;
            assert!(
                (low - slack..high + slack).contains(&exact_value),
                "{name}{statistic}: {exact_value} outside {low}..{high}"
            );
        }
    }
}

#[test]
fn model_with_too_many_configurations_is_simulated() {
    let report = analyze_example("notes_api", &["-n", "300"]);
    assert_eq!(report["exact"], false);
    assert_eq!(report["estimated"]["cause"], "too_many_configurations");
    assert!(report["length"]["interval"][0].as_f64() < report["length"]["mean"].as_f64());
}

#[test]
fn truncated_tests_give_only_lower_bounds() {
    let report = analyze_example("prowell", &["--simulate", "-n", "200", "--max-steps", "4"]);
    assert!(report["estimated"]["cut"].as_u64() > Some(0));
    assert_eq!(
        (&report["length"]["mean"], &report["length"]["interval"][1]),
        (&Json::Null, &Json::Null)
    );
}

#[test]
fn confidence_interval_accounts_for_unsampled_branches() {
    // Each row has a transition with probability 1e-6 or 0, the true mean length, and whether the
    // interval has an upper bound.
    for (rare_transitions, true_mean, is_bounded) in [
        ("A -> End @ 1e-6", 3.0 - 1e-6, true),
        ("state L; A -> L @ 1e-6; L -> L @ 1.0 - 1e-7; L -> End", 13.0, false),
        ("A -> A when n < 0", 3.0, true),
        ("A -> A @ 0", 3.0, true),
    ] {
        let text = format!(
            "model M {{ var n = 0; state A, B; Invoke -> A; A -> B; B -> End; {rare_transitions} }}"
        );
        let options = ["--simulate", "-n", "500"];
        let report = analyze_text(&text, &options);
        let [low, high] =
            [0, 1].map(|bound_index| report["length"]["interval"][bound_index].as_f64());
        assert_eq!(high.is_some(), is_bounded, "{rare_transitions}");
        assert!(
            (low.unwrap()..high.unwrap_or(f64::MAX)).contains(&true_mean),
            "{rare_transitions}"
        );
        let output = TempProject::with_model(text)
            .run_mtl(&[&["analyze", "model.mtl"], &options[..]].concat());
        assert!(!output.stdout.contains("± 0 "), "{}", output.stdout);
        assert_eq!(output.stdout.contains("2 rare branches never occurred"), !is_bounded);
    }
    let rare_input = "model M { input n: int { few: 1, many: 1000000000 @ 1e-6 }; state A
        Invoke -> A on go(n); A -> A when n > 0 { n -= 1 }; A -> End else }";
    let report = analyze_text(rare_input, &["--simulate", "-n", "500"]);
    assert_eq!(report["estimated"]["unsampled"], 1);
}

#[test]
fn runtime_errors_and_nontermination_are_reported() {
    let analyze_with = |extra_transitions: &str| {
        let text = format!(
            "model M {{ var n: int = 0; state A; Invoke -> A; A -> A when n < 2 {{ n += 1 }}; {extra_transitions} }}"
        );
        TempProject::with_model(text).run_mtl(&["analyze", "model.mtl"]).assert_exit_code(1)
    };
    analyze_with("A -> End when n == 1")
        .assert_stderr_contains("deadlock")
        .assert_stderr_contains("variables: n = 2\n")
        .assert_stderr_contains("path: Invoke -> A -> A -> A\n");
    analyze_with("A -> End when n == 1; A -> A on spin")
        .assert_stderr_contains("some tests never end")
        .assert_stderr_contains("path: Invoke -> A -> A -> A\n");
    analyze_with("A -> End on split { n = 1 / (n - 1) }")
        .assert_stderr_contains("during step 3")
        .assert_stderr_contains("path: Invoke -> A -> A -split-> End\n");
}

#[test]
fn very_long_tests_stay_exact() {
    let states: String = (0..200)
        .map(|index| format!("state s{index}; s{index} -> s0; s{index} -> s{}\n", index + 1))
        .collect();
    let text = format!("model M {{ state s200; Invoke -> s0; s200 -> End\n{states} }}");
    let (report, expected) = (analyze_text(&text, &[]), 2f64.powi(201));
    assert_near(&report["length"]["mean"], expected);
    assert_near(&report["length"]["variance"], expected * expected);
    assert_near(&find_row(&report["states"], "s3")["first_passage"]["steps"], 15.0);
}

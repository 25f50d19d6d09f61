//! `mtl reliability`, on generated tests with verdicts added.

use crate::analyze::assert_near;
use crate::support::{CommandOutput, TempProject, compile_model};
use mtl::analyze::reliability::{ReliabilityOptions, ResultLocation, assess_reliability};
use mtl::execute::results;
use mtl::generate::Generator;
use serde_json::{Value as Json, json};

/// Prowell's chain, with the profiles for which the importance sampling reference values were
/// computed.
const PROWELL: &str = concat!(
    include_str!("../../examples/prowell.mtl"),
    "profile risky { A on b @ 0.4; B on b @ 0.45; B on c @ 0.45; C on a @ 0.25; C on e @ 0.1 }
     profile hasty { B on b @ 0.2; B on c @ 0.4 }
     profile blind { C on f @ 0 }"
);

struct ReliabilityProject(TempProject);

impl ReliabilityProject {
    fn new(text: &str) -> ReliabilityProject {
        ReliabilityProject(TempProject::with_model(text))
    }

    /// Generates tests with `mtl run`, and gives each the verdict `pass`.
    fn generate_passing_results(&self, options: &str) -> Vec<Json> {
        let command = format!("run model.mtl --format jsonl {options}");
        let mut tests = self
            .0
            .run_mtl(&command.split(' ').collect::<Vec<_>>())
            .assert_exit_code(0)
            .parse_json_lines();
        tests.iter_mut().for_each(|test| test["verdict"] = "pass".into());
        tests
    }

    fn run_reliability(&self, tests: &[Json], options: &[&str]) -> CommandOutput {
        self.0.write("results.jsonl", format_json_lines(tests));
        self.0.run_mtl(
            &[&["reliability", "model.mtl", "results.jsonl", "--format", "json"], options].concat(),
        )
    }

    fn compute_report(&self, tests: &[Json]) -> Json {
        self.run_reliability(tests, &[]).assert_exit_code(0).parse_json()
    }

    #[track_caller]
    fn assert_no_bound(&self, tests: &[Json], expected_note: &str) {
        let report = self.compute_report(tests);
        assert_eq!(report["lower_bound"], Json::Null);
        assert!(report["notes"].to_string().contains(expected_note), "{}", report["notes"]);
    }
}

fn format_json_lines<'a>(tests: impl IntoIterator<Item = &'a Json>) -> String {
    tests.into_iter().map(|test| format!("{test}\n")).collect()
}

/// Marks each test as failed at its first step that satisfies `is_faulty`, and removes its later
/// steps.
fn fail_at_first_match(tests: &mut [Json], is_faulty: impl Fn(&Json) -> bool) {
    for test in tests {
        if let Some(step_index) = test["steps"].as_array().unwrap().iter().position(&is_faulty) {
            test["steps"].as_array_mut().unwrap().truncate(step_index + 1);
            (test["verdict"], test["failed_step"]) = ("fail".into(), (step_index + 1).into());
        }
    }
}

#[test]
fn random_sample_gives_exact_bound() {
    let project = ReliabilityProject::new(PROWELL);
    let mut tests = project.generate_passing_results("-n 299 --seed 1");
    let report =
        project.run_reliability(&tests, &["--target", "0.99"]).assert_exit_code(0).parse_json();
    assert_eq!((&report["tests"], &report["failures"]), (&json!(299), &json!(0)));
    assert_near(&report["estimate"], 1.0);
    assert_near(&report["lower_bound"], 0.990031);
    tests[7]["verdict"] = "fail".into();
    let report = project
        .run_reliability(&tests[..100], &["--target", "99%"])
        .assert_exit_code(1)
        .parse_json();
    assert_near(&report["lower_bound"], 0.953440);
    // The mixture likelihood ratio, summed directly, reaches 1 / (0.05 - 0.99^299) at 1,400 tests.
    assert_eq!(report["target"]["tests_needed"], 1400 - 100);
}

#[test]
fn handwritten_results_get_all_metrics_except_bound() {
    let build_result = |events: &str| {
        let steps: Vec<Json> = events.chars().map(|event| json!({ "event": event })).collect();
        json!({ "verdict": "pass", "steps": steps })
    };
    let project = ReliabilityProject::new(PROWELL);
    let mut tests = ["abbbbce", "abbe", "acabe", "acf"].map(build_result);
    project.assert_no_bound(&tests, "by hand");
    let report = project.compute_report(&tests);
    assert_near(&report["single_use"], 0.338626);
    assert_near(&report["kullback"], 0.0344054);
    (tests[1]["verdict"], tests[1]["failed_step"]) = ("fail".into(), 3.into());
    let report = project.compute_report(&tests);
    assert_near(&report["steps_between_failures"], 23.0);
    let costliest = report["costliest"].as_array().unwrap();
    let failed_transition = costliest.iter().find(|row| row["failures"] == 1).unwrap();
    assert_eq!(failed_transition["name"], "B -> B on b");
}

#[test]
fn biased_sample_has_no_bound() {
    let project = ReliabilityProject::new(PROWELL);
    project.assert_no_bound(
        &project.generate_passing_results("--strategy most-probable"),
        "most-probable",
    );
    project
        .assert_no_bound(&project.generate_passing_results("--until transitions --seed 1"), "goal");
    project.assert_no_bound(
        &project.generate_passing_results("-n 30 --max-steps 4 --seed 1"),
        "truncated",
    );
    project
        .assert_no_bound(&project.generate_passing_results("--only 7 --seed 1"), "6 tests missing");
    let tests = project.generate_passing_results("-n 30 --seed 1");
    project.assert_no_bound(&[&tests[..11], &tests[12..]].concat(), "1 test missing");
    let mut copies = vec![tests[0].clone(); 30];
    (1..).zip(&mut copies).for_each(|(id, copy): (u64, _)| copy["id"] = id.into());
    project.assert_no_bound(&copies, "edited by hand");
    let mut shortened = tests.clone();
    shortened[3]["steps"].as_array_mut().unwrap().pop();
    project.assert_no_bound(&shortened, "edited by hand");
}

#[test]
fn duplicate_results_count_once() {
    let project = ReliabilityProject::new(PROWELL);
    let shards = [1, 2, 1].map(|shard| {
        project.generate_passing_results(&format!("-n 150 --seed 1 --shard {shard}/3"))
    });
    let mut tests =
        [shards.concat(), project.generate_passing_results("--strategy most-probable")].concat();
    let report = project.compute_report(&tests);
    assert_eq!((&report["tests"], &report["duplicates"]), (&json!(101), &json!(50)));
    assert_near(&report["lower_bound"], 0.970487);
    tests[120]["verdict"] = "fail".into();
    assert_near(&project.compute_report(&tests)["lower_bound"], 0.953440);
}

#[test]
fn inconclusive_test_does_not_count_as_pass() {
    let project = ReliabilityProject::new(PROWELL);
    let mut tests = project.generate_passing_results("-n 100 --seed 1");
    tests[4]["verdict"] = "inconclusive".into();
    let report = project.compute_report(&tests);
    assert_eq!((&report["tests"], &report["inconclusive"]), (&json!(99), &json!(1)));
    assert_near(&report["lower_bound"], 0.05f64.powf(1.0 / 99.0));
    assert_near(&report["worst_case_bound"], 0.953440);
    project.run_reliability(&tests, &["--target", "0.95"]).assert_exit_code(0);
    project.run_reliability(&tests, &["--target", "0.96"]).assert_exit_code(1);
}

#[test]
fn model_and_profile_edits_are_detected() {
    let tests =
        ReliabilityProject::new(PROWELL).generate_passing_results("--profile risky --seed 1");
    let other = ReliabilityProject::new("model Other { Invoke -> End on stop }");
    other
        .run_reliability(&tests, &[])
        .assert_exit_code(1)
        .assert_stderr_contains("results.jsonl:1: this result is of a different model");
    let edited = ReliabilityProject::new(&PROWELL.replace("@ 0.4;", "@ 0.41;"));
    let report =
        edited.run_reliability(&tests, &["--profile", "risky"]).assert_exit_code(0).parse_json();
    assert_eq!((&report["estimate"], &report["lower_bound"]), (&Json::Null, &Json::Null));
    edited
        .run_reliability(&[json!("rubbish")], &[])
        .assert_exit_code(2)
        .assert_stderr_contains("results.jsonl:1");
    edited.run_reliability(&[], &[]).assert_exit_code(1).assert_stderr_contains("no results");
    edited
        .run_reliability(&[json!({ "steps": [] })], &[])
        .assert_exit_code(1)
        .assert_stderr_contains("no verdict");
}

#[test]
fn tests_of_another_profile_are_weighted() {
    let project = ReliabilityProject::new(PROWELL);
    for (profile, mean_square) in [("uniform", 1.429907), ("risky", 2.913439)] {
        let mut tests =
            project.generate_passing_results(&format!("-n 1000 --seed 1 --profile {profile}"));
        fail_at_first_match(&mut tests, |step| step["event"] == "f");
        let report = project.compute_report(&tests);
        assert_eq!(report["lower_bound"], Json::Null);
        assert_near(&report["weighted"]["effective_tests"], 1000.0 / mean_square);
        let error = report["estimate"].as_f64().unwrap() - 10.0 / 13.0;
        assert!(
            error.abs() < 3.0 * report["weighted"]["standard_error"].as_f64().unwrap(),
            "{report}"
        );
    }
}

#[test]
fn importance_weight_matches_reference() {
    let project = ReliabilityProject::new(PROWELL);
    let mut tests = project.generate_passing_results("-n 200 --seed 1 --profile risky");
    let join_events = |test: &Json| -> String {
        let steps = test["steps"].as_array().unwrap().iter();
        steps.map(|step| step["event"].as_str().unwrap()).collect()
    };
    tests.iter_mut().find(|test| join_events(test) == "abbcf").unwrap()["verdict"] = "fail".into();
    let estimate = project.compute_report(&tests)["estimate"].as_f64().unwrap();
    assert_near(&json!(200.0 * (1.0 - estimate)), 0.296771);
}

#[test]
fn importance_weight_includes_input_classes() {
    let project = ReliabilityProject::new(
        "model M { input x: int { low: 0..5 @ 99%, high: 5..9 }; Invoke -> End on go(x) }
         profile even { x { low @ 50%, high } }",
    );
    let mut tests = project.generate_passing_results("-n 400 --seed 1 --profile even");
    fail_at_first_match(&mut tests, |step| step["classes"]["x"] == "high");
    let report = project.compute_report(&tests);
    assert_near(&report["estimate"], 1.0 - 0.02 * report["failures"].as_f64().unwrap() / 400.0);
    assert_near(&report["weighted"]["effective_tests"], 400.0 / (2.0 * (0.9801 + 0.0001)));
}

#[test]
fn importance_weight_includes_asynchronous_complement() {
    let project = ReliabilityProject::new(
        "model M { state A; Invoke -> A; A -> End on stop; * -> End on cut @ 10% }
         profile stormy { * on cut @ 50% }",
    );
    let mut tests = project.generate_passing_results("-n 400 --seed 1 --profile stormy");
    fail_at_first_match(&mut tests, |step| step["event"] == "stop");
    let report = project.compute_report(&tests);
    assert_near(
        &report["estimate"],
        1.0 - 0.9 / 0.5 * report["failures"].as_f64().unwrap() / 400.0,
    );
}

#[test]
fn unsound_importance_sampling_is_rejected() {
    let project = ReliabilityProject::new(PROWELL);
    let assert_rejected = |profile| {
        project
            .run_reliability(
                &project.generate_passing_results(&format!("--profile {profile}")),
                &[],
            )
            .assert_exit_code(1)
    };
    assert_rejected("hasty").assert_stderr_contains("the variance of the estimate is infinite");
    assert_rejected("blind").assert_stderr_contains("never select `C -> End on f`");
    // The weights of this loop grow only because of its input classes.
    let project = ReliabilityProject::new(
        "model M { input x: bool; state A; Invoke -> A; A -> A on go(x) @ 0.6; A -> End }
         profile skewed { x { true @ 10% } }",
    );
    project
        .run_reliability(&project.generate_passing_results("--profile skewed"), &[])
        .assert_exit_code(1)
        .assert_stderr_contains("infinite");
}

#[test]
fn model_without_exact_chain_is_weighted_by_simulation() {
    let project = ReliabilityProject::new(
        "model M { input x: float { 0.0..1.0 }; state A
           Invoke on go(x) { -> End when x * x < 0.81; -> A else }
           A -> A on again; A -> End on stop }
         profile hasty { A on again @ 10% }",
    );
    let report = project.compute_report(&project.generate_passing_results("-n 1 --seed 1"));
    assert_eq!(report["exact"], false);
    // The only test ends after its first step, so the estimate is 0.9 × 2/3 + 0.1 × 1/2 × (1/4) /
    // (1 − 1/4).
    assert!((report["single_use"].as_f64().unwrap() - 0.6167).abs() < 0.005, "{report}");
    project
        .run_reliability(&project.generate_passing_results("--profile hasty"), &[])
        .assert_exit_code(1)
        .assert_stderr_contains("infinite");
}

#[test]
fn lower_bound_has_95_percent_coverage() {
    const CAMPAIGN_COUNT: usize = 120;
    let mut tests = ReliabilityProject::new(PROWELL)
        .generate_passing_results(&format!("-n {} --seed 5", 25 * CAMPAIGN_COUNT));
    fail_at_first_match(&mut tests, |step| step["event"] == "f");
    let model = compile_model(PROWELL);
    let generator = Generator::new(&model, &model.default_profile);
    let bounds = (0..CAMPAIGN_COUNT).map(|shard| {
        let text = format_json_lines(tests.iter().skip(shard).step_by(CAMPAIGN_COUNT));
        let located_results = results::parse_lines(&text)
            .map(|(line, result)| (ResultLocation { file: "", line }, result));
        assess_reliability(&generator, located_results, &ReliabilityOptions::default())
            .unwrap()
            .lower_bound
            .unwrap()
    });
    let bounds: Vec<f64> = bounds.collect();
    let overestimate_count = bounds.iter().filter(|&&bound| bound > 10.0 / 13.0).count();
    assert!(overestimate_count <= CAMPAIGN_COUNT / 20 + 4, "{overestimate_count}");
    assert!(bounds.iter().sum::<f64>() / CAMPAIGN_COUNT as f64 > 0.55);
}

#[test]
fn failed_repeat_under_goal_stays_in_sample() {
    let project = ReliabilityProject::new(PROWELL);
    let random_tests = project.generate_passing_results("-n 100 --seed 1");
    let mut repeats = project.generate_passing_results("--until tests>=100 --seed 1");
    repeats[7]["verdict"] = "fail".into();
    for tests in [[&random_tests[..], &repeats], [&repeats, &random_tests]] {
        let report = project.compute_report(&tests.concat());
        assert_eq!(report["sample"], json!({"tests": 100, "failures": 1}));
        assert_near(&report["lower_bound"], 0.953440);
    }
}

#[test]
fn biased_sample_never_meets_target() {
    let project = ReliabilityProject::new(PROWELL);
    let mut tests = project.generate_passing_results("-n 30 --seed 1");
    tests[29]["strategy"] = "adapted".into();
    project.assert_no_bound(&tests, "1 test diverged from the saved steps");
    let report =
        project.run_reliability(&tests, &["--target", "0.5"]).assert_exit_code(1).parse_json();
    let expected = json!({"reliability": 0.5, "met": false, "tests_needed": null});
    assert_eq!(report["target"], expected);
}

const CLASSES: &str =
    "model M { input x: int { low: 0..5 @ 90%, high: 5..9 }; Invoke -> End on go(x) }
     profile hot { x { high @ 50% } }
     profile twin { x { high @ 50.0001% } }";

#[test]
fn single_use_reliability_requires_matching_input_distribution() {
    let project = ReliabilityProject::new(CLASSES);
    let hot = project.generate_passing_results("-n 50 --seed 1 --profile hot");
    let report = project.compute_report(&hot);
    assert!(report["single_use"].is_null() && report["kullback"].is_null());
    assert!(report["notes"].to_string().contains("input classes"));
    let mixed = [hot, project.generate_passing_results("-n 8 --seed 2")].concat();
    assert_near(&project.compute_report(&mixed)["single_use"], 0.9);
}

#[test]
fn same_seed_under_two_profiles_is_one_sample() {
    let project = ReliabilityProject::new(CLASSES);
    let [hot, twin] = ["hot", "twin"].map(|profile| {
        let mut tests =
            project.generate_passing_results(&format!("-n 100 --seed 1 --profile {profile}"));
        fail_at_first_match(&mut tests, |step| step["classes"]["x"] == "high");
        tests
    });
    let report = project.compute_report(&[hot, twin].concat());
    assert_eq!(report["sample"]["tests"], 100);
    // Each failure has the weight 0.1 / 0.5.
    let failure_fraction = report["failures"].as_f64().unwrap() / 200.0;
    let standard_error = 0.2 * (failure_fraction * (1.0 - failure_fraction) / 99.0).sqrt();
    assert_near(&report["weighted"]["standard_error"], standard_error);
}

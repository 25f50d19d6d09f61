//! `mtl compare`: the number of steps that each profile and strategy needs to reach a coverage
//! level.

use crate::shapes::GraphShape;
use crate::support::{TempProject, compile_model, run_mtl};
use mtl::analyze::compare::{Comparison, ComparisonRow, Experiment};

fn run_comparison(text: &str, run_count: u32, max_steps: u64) -> Comparison {
    let experiment = Experiment {
        run_count: Some(run_count),
        step_limit: Some(max_steps),
        ..Experiment::default()
    };
    Comparison::new(&compile_model(text), &experiment, &mut |_| {}).unwrap()
}

fn find_row<'a>(comparison: &'a Comparison, name: &str) -> &'a ComparisonRow {
    comparison.rows.iter().find(|row| row.name == name).unwrap()
}

#[test]
fn mean_steps_match_coupon_collector_formula() {
    let transitions: String = (0..5).map(|event| format!("Invoke -> End on e{event}\n")).collect();
    let comparison = run_comparison(&format!("model M {{ {transitions} }}"), 400, 1000);
    let uniform = find_row(&comparison, "uniform");
    let four_of_five = 1.0 + 5.0 / 4.0 + 5.0 / 3.0 + 5.0 / 2.0;
    for (level, mean) in uniform.transitions.levels.iter().zip([
        four_of_five,
        four_of_five + 5.0,
        four_of_five + 5.0,
    ]) {
        assert!((level.steps.unwrap() / mean - 1.0).abs() < 0.07, "{level:?}");
        assert_eq!(level.steps, level.tests);
    }
    assert_eq!((uniform.mean_length, uniform.states.levels[2].steps), (Some(1.0), Some(1.0)));
    let curve = &uniform.transitions.curve;
    assert_eq!((curve[0], curve[curve.len() - 1].1), ((1, 0.2), 1.0));
}

#[test]
fn capped_run_gives_no_mean() {
    let text = "model M { Invoke -> End on often; Invoke -> End on seldom @ 1% }";
    let comparison = run_comparison(text, 20, 70);
    let default_row = find_row(&comparison, "default");
    let full_coverage = &default_row.transitions.levels[2];
    assert!(
        full_coverage.reached > 0
            && default_row.capped > 0
            && full_coverage.reached + default_row.capped == 20
    );
    assert_eq!(full_coverage.steps, None);
    assert!(full_coverage.to_string().starts_with('>'));
    assert_ne!(comparison.recommendation.profile.as_deref(), Some("default"));
}

#[test]
fn opt_covers_sooner_than_cpp_and_cpp_than_uniform() {
    let comparison = run_comparison(&GraphShape::Nested.generate_source(120, 2), 12, 15_000);
    let steps_lower_bound = |name| find_row(&comparison, name).transitions.levels[1].steps_at_least;
    assert!(
        steps_lower_bound("opt") < steps_lower_bound("cpp")
            && steps_lower_bound("cpp") < 0.6 * steps_lower_bound("uniform"),
        "{comparison}"
    );
}

#[test]
fn command_measures_every_profile_and_plots_curves() {
    let project = TempProject::with_model(
        include_str!("../../examples/figure2.mtl").to_owned() + "profile mine = cl {}",
    );
    let arguments = [
        "compare",
        "model.mtl",
        "--seed",
        "1",
        "-p",
        "cl(cycles=2)",
        "-f",
        "json",
        "--svg",
        "c.svg",
    ];
    let output = project.run_mtl(&arguments).assert_exit_code(0);
    assert_eq!(output, project.run_mtl(&arguments));
    let (json, svg) = (output.parse_json(), project.read("c.svg"));
    let names: Vec<_> =
        json["rows"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    for name in
        ["default", "mine", "uniform", "cpp", "ch", "cl", "opt", "cl(cycles=2)", "most-probable"]
    {
        assert!(names.contains(&name), "{name}");
    }
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert_eq!(
        document.descendants().filter(|node| node.has_tag_name("polyline")).count(),
        2 * names.len()
    );
}

#[test]
fn runtime_error_is_reported_with_replay_command() {
    let project = TempProject::with_model(
        "model M { var n: int = 0; state A; Invoke -> A; A -> End when n > 0 { n = 0 } }",
    );
    let output = project
        .run_mtl(&["compare", "model.mtl", "--seed", "7"])
        .assert_exit_code(1)
        .assert_stderr_contains("--seed 7 --only 1");
    assert!(output.stdout.contains("failed") && !output.stdout.contains("use `--profile"));
    run_mtl(&["compare", "examples/atm.mtl", "--profile", "nothing"]).assert_exit_code(2);
}

#[test]
fn exhausted_search_budget_is_not_model_error() {
    // There are 2^60 equally likely test prefixes before any test can end.
    let text = "model M { var n = 0; var k = 0; state A; Invoke -> A
        A -> A on a { n = 2 * n % 1000000007; k += 1 }
        A -> A on b { n = (2 * n + 1) % 1000000007; k += 1 }
        A -> End when k > 60 && n % 3 == 1 }";
    let comparison = run_comparison(text, 1, 1000);
    assert!(comparison.rows.iter().all(|row| row.failure.is_none()));
    let expected_warning = "`by-probability` exhausted its search budget after 0 tests.";
    assert!(comparison.list_warnings().iter().any(|warning| warning == expected_warning));
}

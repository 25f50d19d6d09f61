//! The saved tests and results of release 0.1.0 load completely, and its seeds give the same tests.

use crate::support::{list_files_recursively, project_root, run_mtl};
use serde_json::{Value as Json, json};

const FIXTURES: &str = "tests/suite/fixtures/release-0.1.0";

struct Fixture {
    path: String,
    model_path: String,
    lines: Vec<Json>,
}

fn load_fixtures(suffix: &str) -> Vec<Fixture> {
    let paths = list_files_recursively(FIXTURES).into_iter();
    let fixtures: Vec<Fixture> = paths
        .filter_map(|path| {
            let name = path.file_name()?.to_str()?.strip_suffix(suffix)?;
            let model = name.split('.').next()?;
            let extension = if model == "login" { "json" } else { "mtl" };
            let text = std::fs::read_to_string(project_root().join(&path)).unwrap();
            let lines = text.lines().map(|line| serde_json::from_str(line).unwrap());
            Some(Fixture {
                path: path.to_str()?.to_owned(),
                model_path: format!("{FIXTURES}/{model}.{extension}"),
                lines: lines.collect(),
            })
        })
        .collect();
    assert!(!fixtures.is_empty());
    fixtures
}

impl Fixture {
    /// The `--profile` value that has the probabilities with which the file was written.
    fn profile(&self) -> &str {
        match self.lines[0]["profile"].as_str().unwrap() {
            "cl" => "cl(balance=0)",
            name => name,
        }
    }

    fn count_verdicts(&self, verdict: &str) -> usize {
        let lines = self.lines.iter();
        lines.filter(|line| line["verdict"] == verdict).count()
    }
}

#[test]
fn released_results_are_all_counted() {
    for fixture in load_fixtures(".results.jsonl") {
        let Fixture { model_path, path, .. } = &fixture;
        let profile = fixture.profile();
        let arguments = ["reliability", model_path, path, "-fjson", "--profile", profile];
        let report = run_mtl(&arguments).assert_exit_code(0).parse_json();
        let [passed, failed, inconclusive] =
            ["pass", "fail", "inconclusive"].map(|verdict| fixture.count_verdicts(verdict));
        assert_eq!(
            json!([report["tests"], report["failures"], report["inconclusive"]]),
            json!([passed + failed, failed, inconclusive]),
            "{path}"
        );
        let first = &fixture.lines[0];
        let is_sample = first["strategy"] == "random" && first["until"].is_null();
        assert_eq!(report["lower_bound"].is_number(), is_sample, "{path}");
        if is_sample {
            assert_eq!(report["sample"]["failures"], failed, "{path}");
        }
    }
}

#[test]
fn released_cl_results_are_recognized_as_balance_zero() {
    let model = format!("{FIXTURES}/wizard.mtl");
    let results = format!("{FIXTURES}/wizard.cl.results.jsonl");
    run_mtl(&["reliability", &model, &results, "--profile", "cl"])
        .assert_exit_code(1)
        .assert_stderr_contains("`--profile 'cl(balance=0)'` gives the reliability");
}

#[test]
fn released_seeds_give_identical_random_tests() {
    let fixtures = load_fixtures(".tests.jsonl").into_iter();
    for fixture in fixtures.filter(|fixture| fixture.lines[0]["strategy"] == "random") {
        let seed = format!("--seed={}", fixture.lines[0]["seed"]);
        let count = format!("--tests={}", fixture.lines.len());
        let (model, profile) = (&fixture.model_path, fixture.profile());
        let arguments = ["run", model, &seed, &count, "-fjsonl", "--profile", profile];
        let generated = run_mtl(&arguments).assert_exit_code(0).parse_json_lines();
        assert_eq!(generated.len(), fixture.lines.len());
        for (actual, expected) in generated.iter().zip(&fixture.lines) {
            for key in ["id", "model", "profile_hash", "steps"] {
                assert_eq!(actual[key], expected[key], "`{key}` of {}", fixture.path);
            }
        }
    }
}

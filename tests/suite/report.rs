//! `mtl graph` and `mtl report`. The tests that need a browser, Graphviz or Mermaid are in
//! `tests/report`.

use crate::support::{TempProject, run_mtl};
use serde_json::{Value as Json, json};

const HOSTILE_NAMES_PATH: &str = "tests/suite/fixtures/hostile_names.mtl";

/// The tests of this model are `open, pay` and `open, leave`; `refund` has a negligible
/// probability.
const TILL: &str = r#"model Till {
  state Open, Paying
  Invoke -> Open on open covers "OPEN"
  Open -> Paying on pay @ 50%
  Open -> End on leave covers "LEAVE"
  Open -> End on refund @ 0.000001% covers "REFUND"
  Paying -> End covers "PAY"
}"#;

fn extract_svg_texts(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap_or("").to_owned()).collect()
}

#[track_caller]
fn assert_svg_contains(arguments: &[&str], expected_texts: &[&str]) {
    let texts = extract_svg_texts(&run_mtl(arguments).assert_exit_code(0).stdout);
    for text in expected_texts {
        assert!(texts.iter().any(|actual| actual == text), "no `{text}` in {texts:?}");
    }
}

/// Generates random tests of `model`, applies `set_verdict` to each, and writes them to
/// `results.jsonl`.
fn create_project_with_results(
    model: &str,
    options: &[&str],
    set_verdict: impl Fn(&mut Json),
) -> (TempProject, Vec<Json>) {
    let project = TempProject::with_model(model);
    let arguments = [&["run", "model.mtl", "--seed", "1", "--format", "jsonl"], options].concat();
    let mut tests = project.run_mtl(&arguments).assert_exit_code(0).parse_json_lines();
    tests.iter_mut().for_each(set_verdict);
    let lines: Vec<String> = tests.iter().map(Json::to_string).collect();
    project.write("results.jsonl", lines.join("\n"));
    (project, tests)
}

fn mark_passed(test: &mut Json) {
    test["verdict"] = json!("pass");
}

fn mark_failed_on_pay(test: &mut Json) {
    mark_passed(test);
    if test["steps"][1]["event"] == "pay" {
        test["verdict"] = json!("fail");
        test["failed_step"] = json!(2);
    }
}

/// Runs `mtl report`, and returns the text of the page body up to the first script, with each tag
/// replaced by a space.
fn render_report_text(project: &TempProject, options: &[&str], exit_code: i32) -> String {
    let arguments = [&["report", "model.mtl", "-o", "r.html"], options].concat();
    project.run_mtl(&arguments).assert_exit_code(exit_code);
    let page = project.read("r.html");
    let body = page.split_once("<body>").unwrap().1.split("<script").next().unwrap();
    let pieces = body.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    let words: Vec<&str> = pieces.flat_map(str::split_whitespace).collect();
    words.join(" ").replace("&#x2f;", "/")
}

#[track_caller]
fn assert_contains(page: &str, text: &str) {
    assert!(page.contains(text), "no `{text}` in:\n{page}");
}

#[test]
fn edge_labels_have_events_guards_and_profile_probabilities() {
    let labels = ["withdraw(amount) 60%", "[amount <= balance]", "[else]", "power_cut 0.1%"];
    assert_svg_contains(&["graph", "examples/atm.mtl"], &labels);
    let labels = ["withdraw(amount) 90%", "eject 10%"];
    assert_svg_contains(&["graph", "examples/atm.mtl", "--profile", "payday"], &labels);
    assert_svg_contains(&["graph", "examples/shop.mtl"], &["back (from within) 10%"]);
}

#[test]
fn guard_label_keeps_parentheses() {
    let guard = "(a || b) && !(a)";
    let project = TempProject::with_model(format!(
        "model M {{ var a: bool = false; var b: bool = true; Invoke -> End when {guard} }}"
    ));
    let svg = project.run_mtl(&["graph", "model.mtl"]).assert_exit_code(0).stdout;
    assert!(extract_svg_texts(&svg).contains(&format!("[{guard}]")), "{svg}");
}

#[test]
fn every_transition_is_drawn_in_every_format() {
    for (model, fork_count, use_case_count) in [("atm", 1, 0), ("shop", 0, 0), ("flight", 0, 2)] {
        let path = format!("examples/{model}.mtl");
        let stats = run_mtl(&["run", &path, "-n", "1", "--format", "stats"]).parse_json();
        let edge_count =
            stats["transitions"]["total"].as_u64().unwrap() as usize + fork_count + use_case_count;
        for (format, edge_marker) in
            [("svg", "class=\"label\""), ("dot", " -> "), ("mermaid", " --> ")]
        {
            let text = run_mtl(&["graph", &path, "--format", format]).assert_exit_code(0).stdout;
            assert_eq!(text.matches(edge_marker).count(), edge_count, "{text}");
        }
    }
}

#[test]
fn names_are_escaped_in_every_format() {
    let names = ["<script>", "</script>", "\"; x", "-->", "=1+1", "line␊break␀␛"];
    assert_svg_contains(&["graph", HOSTILE_NAMES_PATH], &names);
    let dot = run_mtl(&["graph", HOSTILE_NAMES_PATH, "--format", "dot"]).stdout;
    assert!(dot.contains(r#"[label="\"; x"]"#) && dot.contains(r#"[label="back\\N\\"]"#));
    let mermaid = run_mtl(&["graph", HOSTILE_NAMES_PATH, "--format", "mermaid"]).stdout;
    assert!(mermaid.contains(r##""#34;#59; x""##) && !mermaid.contains(['<', '\0']));
    let project = TempProject::with_model(std::fs::read(HOSTILE_NAMES_PATH).unwrap());
    assert_contains(&render_report_text(&project, &[], 0), "&lt;script&gt; -&gt; &lt;/script&gt;");
    let page = project.read("r.html");
    assert_eq!(
        ["<script", "</script", "<!--", "\0"].map(|pattern| page.matches(pattern).count()),
        [2, 2, 0, 0]
    );
}

#[test]
fn file_extension_selects_format() {
    let project = TempProject::with_model(TILL);
    for (name, start) in [("a.dot", "digraph"), ("a.mmd", "stateDiagram"), ("a.svg", "<svg")] {
        project.run_mtl(&["graph", "model.mtl", "-o", name]).assert_exit_code(0);
        assert!(project.read(name).starts_with(start));
    }
    project
        .run_mtl(&["graph", "model.mtl", "-o", "no/a.svg"])
        .assert_exit_code(2)
        .assert_stderr_contains("cannot write");
}

#[test]
fn unexecuted_tests_give_no_verdict() {
    let page = render_report_text(&TempProject::with_model(TILL), &["-n", "40", "--seed", "1"], 0);
    assert_contains(&page, "No verdict: 40 tests generated, not run");
    assert_contains(&page, "REFUND not covered 0");
    assert_contains(&page, "OPEN covered, not run 40");
    assert_contains(&page, "Statistics exact");
    assert_contains(&page, "test length 2.5 steps, variance 0.25");
}

#[test]
fn passes_give_exact_bound_and_duplicates_count_once() {
    let (project, _) = create_project_with_results(TILL, &["-n", "299"], mark_passed);
    let page = render_report_text(&project, &["--results", "results.jsonl", "results.jsonl"], 0);
    assert_contains(&page, "299 of 299 tests passed");
    // 0.05 ^ (1 / 299) = 0.9900308…
    assert_contains(&page, "is at least 0.99003");
    assert_contains(&page, "Not covered: 1 transition and 1 requirement.");
    assert_contains(&page, "OPEN passed 299 299 0 0");
}

#[test]
fn failure_is_attributed_to_step_requirements() {
    let (project, tests) = create_project_with_results(TILL, &["-n", "40"], mark_failed_on_pay);
    let failed_count = tests.iter().filter(|test| test["verdict"] == "fail").count();
    let passed_count = 40 - failed_count;
    // Earlier passes of the same tests do not cancel the failures.
    project.write(
        "before.jsonl",
        create_project_with_results(TILL, &["-n", "40"], mark_passed).0.read("results.jsonl"),
    );
    let page = render_report_text(
        &project,
        &["--results", "before.jsonl", "--results", "results.jsonl"],
        0,
    );
    assert_contains(&page, &format!("{failed_count} of 40 tests failed"));
    assert_contains(&page, &format!("PAY failed {failed_count} 0 {failed_count} 0"));
    assert_contains(&page, &format!("OPEN in a failed test 40 {passed_count} 0 {failed_count}"));
    assert_contains(&page, &format!("LEAVE passed {passed_count} {passed_count} 0 0"));
}

#[test]
fn inconclusive_tests_neither_pass_nor_cover() {
    let (project, _) = create_project_with_results(TILL, &["-n", "5"], |test| {
        test["verdict"] = json!("inconclusive")
    });
    let page = render_report_text(&project, &["--results", "results.jsonl"], 0);
    assert_contains(&page, "5 of 5 tests inconclusive");
    assert_contains(&page, "0 / 5 transitions covered");
}

#[test]
fn missing_bound_is_explained() {
    let (project, _) =
        create_project_with_results(TILL, &["--strategy", "most-probable"], mark_passed);
    let page = render_report_text(&project, &["--results", "results.jsonl"], 0);
    assert_contains(&page, "These results do not determine");
    assert_contains(&page, "made by the strategy `most-probable`");
}

#[test]
fn results_of_another_model_give_no_verdict() {
    let (project, _) =
        create_project_with_results(&TILL.replace(" on ", " on other_"), &[], mark_passed);
    project.write("model.mtl", TILL);
    let page = render_report_text(&project, &["--results", "results.jsonl"], 1);
    assert_contains(&page, "No verdict: the results cannot be used");
    assert_contains(&page, "results.jsonl:1: this result is of a different model");
    let missing_file_arguments =
        ["report", "model.mtl", "-o", "other.html", "--results", "none.jsonl"];
    project
        .run_mtl(&missing_file_arguments)
        .assert_exit_code(2)
        .assert_stderr_contains("cannot read `none.jsonl`");
    assert!(!project.path("other.html").exists());
}

#[test]
fn page_lists_limited_tests_but_counts_all() {
    let project = TempProject::with_model(TILL);
    let page = render_report_text(&project, &["-n", "20000"], 0);
    assert_contains(&page, "Only 200 of the 20,000 tests");
    assert_contains(&page, "OPEN covered, not run 20,000");
    assert!(project.read("r.html").len() < 300_000);
}

#[test]
fn input_file_is_never_overwritten() {
    let (project, _) = create_project_with_results(TILL, &[], mark_passed);
    project
        .run_mtl(&["graph", "model.mtl", "-o", "./model.mtl"])
        .assert_exit_code(2)
        .assert_stderr_contains("is also an input");
    let arguments = ["report", "model.mtl", "--results", "results.jsonl", "-o", "results.jsonl"];
    project.run_mtl(&arguments).assert_exit_code(2).assert_stderr_contains("is also an input");
    assert_eq!(project.read("model.mtl"), TILL);
}

#[test]
fn unused_option_warning_requires_explicit_option() {
    let (project, _) =
        create_project_with_results(include_str!("../../examples/checkout.mtl"), &[], mark_passed);
    let arguments = ["report", "model.mtl", "--results", "results.jsonl", "-o", "page.html"];
    assert!(!project.run_mtl(&arguments).stderr.contains("have no effect"));
    project
        .run_mtl(&[&arguments[..], &["-n", "3"]].concat())
        .assert_stderr_contains("have no effect");
}

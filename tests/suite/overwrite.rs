//! Output files that hold other data are kept, and JUnit names do not collide.
#![cfg(unix)]

use crate::support::{CommandOutput, TempProject, project_root};
use std::collections::BTreeSet;

const DOOR: &str = "model Door {
  input n: int { 0..9 }
  state Closed, Open
  Invoke -> Closed on arrive
  Closed -> Open on push(n)
  Open -> End on leave
}";
const LAMP: &str = "model Lamp {
  input n: int { 0..9 }
  state Off, Open
  Invoke -> Off on plug
  Off -> Open on press(n)
  Open -> End on unplug
}";

/// Commands that all write to `out/n.csv`, the path that `--data out` uses for the input `n`.
const WRITERS: [&str; 9] = [
    "report MODEL -o out/n.csv",
    "graph MODEL -o out/n.csv",
    "graph MODEL -f dot -o out/n.csv",
    "graph MODEL -f mermaid -o out/n.csv",
    "compare MODEL --runs 1 --svg out/n.csv",
    "run MODEL --data out",
    "test MODEL -n 2 --junit out/n.csv -- sh adapter {}",
    "test MODEL -n 2 --results out/n.csv -- sh adapter {}",
    r#"test MODEL -n 2 --shrunk out/n.csv -- sh adapter {"error":1}"#,
];

fn create_project() -> TempProject {
    let project = TempProject::with_model(DOOR);
    project.write("lamp.mtl", LAMP);
    let adapter = r#": > started; while read -r line; do case $line in *step*) echo "$1";; *) echo {};; esac; done"#;
    project.write("adapter", adapter);
    project.write("out/n.csv", "");
    project
}

fn run_command(project: &TempProject, command: &str, model: &str) -> CommandOutput {
    let command = command.replace("MODEL", model);
    project.run_mtl(&command.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn assert_writes(project: &TempProject, command: &str, model: &str) {
    let status = i32::from(command.contains("--shrunk"));
    run_command(project, command, model).assert_exit_code(status);
    assert!(!project.read("out/n.csv").is_empty());
}

#[track_caller]
fn assert_rejected(project: &TempProject, command: &str, model: &str) -> CommandOutput {
    let before = std::fs::read(project.path("out/n.csv")).unwrap();
    drop(std::fs::remove_file(project.path("started")));
    let output = run_command(project, command, model);
    assert_eq!(output.exit_code, Some(2), "{command}: {}", output.stderr);
    assert_eq!(std::fs::read(project.path("out/n.csv")).unwrap(), before);
    assert!(output.stdout.is_empty() && !project.path("started").exists());
    output.assert_stderr_contains("--force")
}

#[test]
fn output_of_another_kind_is_kept() {
    for first in WRITERS {
        let project = create_project();
        assert_writes(&project, first, "model.mtl");
        for second in WRITERS.into_iter().filter(|&second| second != first) {
            assert_rejected(&project, second, "model.mtl").assert_stderr_contains(", not ");
        }
    }
}

#[test]
fn output_of_another_model_is_kept_unless_forced() {
    for command in WRITERS {
        let project = create_project();
        assert_writes(&project, command, "model.mtl");
        assert_rejected(&project, command, "lamp.mtl").assert_stderr_contains("another model");
        assert_writes(&project, command, "lamp.mtl --force");
        assert_writes(&project, command, "lamp.mtl");
    }
}

#[test]
fn foreign_file_is_kept() {
    let project = create_project();
    for contents in [
        &b"notes\n"[..],
        b"\xff\x00\x01",
        b"{\"id\":1}\n",
        b"<!DOCTYPE html>\n<title>Door: plan</title>",
        b"digraph \"Door\" { a -> b }",
        b"stateDiagram-v2\n  [*] --> Closed\n",
    ] {
        project.write("out/n.csv", contents);
        for command in WRITERS {
            assert_rejected(&project, command, "model.mtl");
        }
    }
}

#[test]
fn rerun_after_model_edit_needs_no_force() {
    let edited =
        DOOR.replace("Closed", "Shut").replace("Open -> End", "Open -> Shut on pull; Open -> End");
    for command in WRITERS {
        let project = create_project();
        assert_writes(&project, command, "model.mtl");
        assert_writes(&project, command, "model.mtl");
        project.write("model.mtl", &edited);
        assert_writes(&project, command, "model.mtl");
    }
}

/// Returns `model_text`, with a use case of the model `model_name` for each of `names`.
fn add_use_cases(model_text: &str, model_name: &str, names: &[&str]) -> String {
    let use_cases = names.iter().map(|name| format!("\nusecase \"{name}\" = {model_name}"));
    model_text.to_owned() + &use_cases.collect::<String>()
}

#[test]
fn rerun_after_adding_reordering_or_removing_use_cases_needs_no_force() {
    let (first, second, third) = ("Enter", "UC2: knock & wait", "Look, then leave");
    let versions: [&[&str]; 6] =
        [&[], &[first], &[first, second], &[second, first], &[third, first, second], &[second]];
    for command in WRITERS {
        let project = create_project();
        for names in versions {
            project.write("model.mtl", add_use_cases(DOOR, "Door", names));
            assert_writes(&project, command, "model.mtl");
        }
    }
}

#[test]
fn output_of_model_that_shares_one_of_two_use_cases_is_kept() {
    // A diagram of use cases does not record the model's name.
    for command in WRITERS.into_iter().filter(|command| !command.starts_with("graph")) {
        let project = create_project();
        project.write("model.mtl", add_use_cases(DOOR, "Door", &["Login", "Enter"]));
        project.write("lamp.mtl", add_use_cases(LAMP, "Lamp", &["Login", "Read"]));
        assert_writes(&project, command, "model.mtl");
        assert_rejected(&project, command, "lamp.mtl").assert_stderr_contains("another model");
    }
}

#[test]
fn diagrams_of_use_cases_collaborations_and_quoted_names_are_identified() {
    let project = create_project();
    project.write("quoted.mtl", r#"model "a: <b> & 'c'/\"d\"" { Invoke -> End on go }"#);
    for name in ["flight.mtl", "checkout.mtl"] {
        project.write(name, std::fs::read(project_root().join("examples").join(name)).unwrap());
    }
    for name in ["flight.mtl", "checkout.mtl", "quoted.mtl"] {
        for command in &WRITERS[..4] {
            project.write("out/n.csv", "");
            assert_writes(&project, command, name);
            assert_writes(&project, command, name);
            assert_rejected(&project, command, "lamp.mtl");
        }
    }
}

#[test]
fn devices_need_no_force() {
    let project = create_project();
    for command in WRITERS[..8].iter().filter(|command| !command.contains("--data")) {
        let command = command.replace("out/n.csv", "/dev/stdout");
        let output = run_command(&project, &command, "model.mtl").assert_exit_code(0);
        assert!(output.stdout.contains("Door") || output.stdout.contains("Closed"));
    }
}

#[test]
fn results_of_release_0_1_0_accept_only_their_model() {
    let project = create_project();
    let results = include_str!("fixtures/release-0.1.0/door.random.results.jsonl");
    let model = include_str!("fixtures/release-0.1.0/door.mtl");
    project.write("model.mtl", model.replace("Closed", "Shut"));
    project.write("out/n.csv", results);
    assert_rejected(&project, WRITERS[7], "lamp.mtl");
    run_command(&project, WRITERS[7], "model.mtl");
    let appended = project.read("out/n.csv");
    assert!(appended.starts_with(results) && appended.len() > results.len());
}

#[test]
fn import_replaces_only_unedited_import_of_same_model() {
    let project = create_project();
    let import = "import MODEL -o out/n.csv";
    project.write("a.dot", "digraph A { x -> y }");
    project.write("b.dot", "digraph B { x -> y }");
    // Standard output has no checksum, like the files of 0.1.0.
    project.write("out/n.csv", project.run_mtl(&["import", "a.dot"]).stdout);
    assert_writes(&project, import, "a.dot");
    project.run_mtl(&["fmt", "out/n.csv"]).assert_exit_code(0);
    project.write("out/n.csv", project.read("out/n.csv").replace('\n', "\r\n"));
    project.write("a.dot", "digraph A { x -> added }");
    assert_writes(&project, import, "a.dot");
    let imported = project.read("out/n.csv");
    assert!(imported.contains("added"));
    assert_rejected(&project, import, "b.dot").assert_stderr_contains("another model");
    for edited in
        [imported.replace("added", "renamed"), imported.clone() + "// note\n", DOOR.into()]
    {
        project.write("out/n.csv", edited);
        assert_rejected(&project, import, "a.dot").assert_stderr_contains("edited");
    }
    assert_writes(&project, import, "a.dot --force");
    assert_eq!(project.read("out/n.csv"), imported);
}

#[test]
fn repl_save_keeps_results_and_other_models_tests() {
    let project = create_project();
    project.write("script", "step\nsave out/n.csv\n");
    let save = |arguments: &[&str]| {
        let mut repl = crate::support::build_command(&project.path(""), arguments);
        repl.stdin(std::fs::File::open(project.path("script")).unwrap());
        CommandOutput::from_command(repl)
    };
    save(&["repl", "model.mtl"]).assert_exit_code(0);
    save(&["repl", "model.mtl"]).assert_exit_code(0);
    save(&["repl", "lamp.mtl"]).assert_exit_code(2).assert_stderr_contains("another model");
    assert_eq!(project.read("out/n.csv").lines().count(), 2);
    save(&["repl", "lamp.mtl", "--force"]).assert_exit_code(0);
    project.write("out/n.csv", "");
    assert_writes(&project, WRITERS[7], "model.mtl");
    save(&["repl", "model.mtl"]).assert_exit_code(2).assert_stderr_contains("test results");
}

/// Runs a campaign, and returns the names of the test cases in its JUnit report.
fn run_junit_campaign(project: &TempProject, options: &str) -> Vec<String> {
    let command = format!("test MODEL {options} --junit j.xml -- sh adapter {{}}");
    run_command(project, &command, "model.mtl").assert_exit_code(0);
    let xml = project.read("j.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    cases.map(|case| case.attribute("name").unwrap().to_owned()).collect()
}

#[test]
fn junit_names_differ_by_seed_profile_and_strategy() {
    let project = create_project();
    let mut all_names = BTreeSet::new();
    for options in ["--seed 1", "--seed 2", "--seed 1 -s postman", "--seed 1 -p uniform"] {
        let names = run_junit_campaign(&project, &format!("-n 2 {options}"));
        assert!(!names.is_empty() && names.into_iter().all(|name| all_names.insert(name)));
    }
    let xml = project.read("j.xml");
    assert!(xml.contains(r#"<property name="seed" value="1"/>"#));
    assert!(xml.contains(r#"<property name="profile" value="uniform"/>"#));
    let timestamp = xml.split("timestamp=\"").nth(1).unwrap().split('"').next().unwrap();
    assert!(timestamp.parse::<jiff::civil::DateTime>().unwrap().year() > 2020);
}

#[test]
fn junit_names_of_saved_tests_use_own_provenance_and_are_unique() {
    let project = create_project();
    let generate = |seed: u64| {
        let command = format!("run MODEL -n 1 -f jsonl --seed {seed}");
        run_command(&project, &command, "model.mtl").stdout
    };
    project.write("saved.jsonl", [5, 6, 5].map(generate).concat());
    let expected = [
        "test 1 (random, profile default, seed 5)",
        "test 1 (random, profile default, seed 6)",
        "test 1 (random, profile default, seed 5) #2",
    ];
    assert_eq!(run_junit_campaign(&project, "--saved saved.jsonl"), expected);
}

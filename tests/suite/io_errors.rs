//! I/O errors: every command that writes, on a full disk, and every reader, on infinite input.
#![cfg(target_os = "linux")]

use crate::support::{CommandOutput, TempProject, build_command};
use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

const MODEL: &str = "model   Café { input n: int { 0..9 }; Invoke -> End on thé(n) }\n";

/// Creates a project with an input file for each command. Its adapter `sh a REPLY` always answers
/// `REPLY`.
fn create_project() -> TempProject {
    let project = TempProject::with_model(MODEL);
    project.write("a", "while read -r line; do echo \"$1\"; done");
    project.write("m.dot", "digraph { a -> b }");
    project.write("log.csv", "case,event,n\n1,thé,2\n");
    project.write("r.jsonl", r#"{"verdict":"pass","steps":[{"event":"thé","inputs":{"n":1}}]}"#);
    project.write("out", "good\n");
    project.write("data/n.csv", "good\n");
    project.write("empty", "");
    project
}

/// Runs `script` with `sh` in `project`. The shell function `mtl` calls the binary.
fn run_shell(project: &TempProject, script: &str) -> CommandOutput {
    let mut shell = Command::new("sh");
    let script = format!("mtl() {{ \"$MTL\" \"$@\"; }}; {script}");
    shell.current_dir(project.path("")).args(["-c", &script]);
    shell.env("MTL", env!("CARGO_BIN_EXE_mtl"));
    CommandOutput::from_command(shell)
}

/// Maps each entry of the project directory and of `data` to its bytes, or to `None` for a
/// directory.
fn read_all_files(project: &TempProject) -> BTreeMap<std::path::PathBuf, Option<Vec<u8>>> {
    let entries = ["", "data"].map(|directory| std::fs::read_dir(project.path(directory)).unwrap());
    let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect()
}

#[test]
fn failed_write_leaves_file_unchanged() {
    let project = create_project();
    let before = read_all_files(&project);
    for (script, exit_code) in [
        ("mtl new fresh.mtl", 2),
        ("mtl fmt model.mtl", 2),
        ("mtl import m.dot -o out --force", 2),
        ("mtl graph model.mtl -o out --force", 2),
        ("mtl report model.mtl -o out --force", 2),
        ("mtl compare model.mtl --runs 1 --svg out --force", 2),
        ("mtl run model.mtl --data data --force", 2),
        ("mtl test model.mtl --junit out --force -- sh a {}", 2),
        ("mtl test model.mtl --results out --force -- sh a {}", 2),
        (r#"mtl test model.mtl --shrunk out --force -- sh a '{"error":1}'"#, 2),
        ("printf 'step\\nsave empty' | mtl repl model.mtl", 1),
    ] {
        run_shell(&project, &format!("ulimit -f 0; {script}"))
            .assert_exit_code(exit_code)
            .assert_stderr_contains("cannot write");
        assert_eq!(read_all_files(&project), before, "{script}");
    }
    run_shell(&project, "mtl graph model.mtl -o nowhere/out")
        .assert_exit_code(2)
        .assert_stderr_contains("cannot write");
    project.write("main.mtl", "use \"model.mtl\"");
    run_shell(&project, "mtl test main.mtl --junit model.mtl -- sh a {}")
        .assert_exit_code(2)
        .assert_stderr_contains("also an input");
}

#[test]
fn full_disk_leaves_only_complete_result_lines() {
    let project = create_project();
    let campaign = "ulimit -f 2; mtl test model.mtl -n 99 --results empty -- sh a {}";
    run_shell(&project, campaign).assert_exit_code(2).assert_stderr_contains("cannot write");
    assert!(project.read("empty").ends_with("}\n"));
}

#[test]
fn failed_stdout_write_is_error() {
    let project = create_project();
    for arguments in [
        "--help",
        "--version",
        "completions bash",
        "new -",
        "import m.dot",
        "run model.mtl",
        "run model.mtl -f stats",
        "profile model.mtl",
        "compare model.mtl --runs 1",
        "repl model.mtl",
        "adapter model.mtl",
        "graph model.mtl",
        "analyze model.mtl",
        "learn model.mtl log.csv",
        "reliability model.mtl r.jsonl",
        "test model.mtl -f jsonl -- sh a {}",
    ] {
        let script = format!("echo step | mtl {arguments} > /dev/full");
        run_shell(&project, &script)
            .assert_exit_code(2)
            .assert_stderr_contains("cannot write the output");
    }
}

#[test]
fn killed_run_leaves_no_temporary_files() {
    let project = create_project();
    let before = read_all_files(&project);
    let arguments = ["run", "model.mtl", "-n", "999999999", "--data", "data", "--force"];
    let mut run_command = build_command(&project.path(""), &arguments);
    let mut child = run_command.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child.kill().unwrap();
    assert!(child.wait().unwrap().signal().is_some());
    assert_eq!(read_all_files(&project), before);
}

#[test]
fn output_path_dev_stdout_is_not_replaced() {
    let project = create_project();
    run_shell(&project, "mtl graph model.mtl -f dot -o /dev/stdout >> out").assert_exit_code(0);
    assert!(project.read("out").starts_with("good\ndigraph"));
}

#[test]
fn infinite_input_is_rejected() {
    let project = create_project();
    let scripts = [
        "mtl check /dev/zero",
        "mtl reliability model.mtl /dev/zero",
        "mtl repl model.mtl --seed 1 < /dev/zero",
    ];
    let capture_error = |script| {
        run_shell(&project, &format!("ulimit -v 2000000; {script}")).assert_exit_code(2).stderr
    };
    insta::assert_snapshot!(scripts.map(capture_error).concat());
}

#[test]
fn result_truncated_inside_utf8_character_is_skipped() {
    let project = create_project();
    let truncated_line = b"{\"id\":1,\"steps\":[{\"event\":\"th\xC3\n";
    project.write("r.jsonl", [truncated_line, project.read("r.jsonl").as_bytes()].concat());
    let report = run_shell(&project, "mtl reliability model.mtl r.jsonl -f json")
        .assert_exit_code(0)
        .parse_json();
    assert_eq!(report["tests"], 1);
}

#[test]
fn repl_saves_and_opens_tests_at_path_with_spaces_and_accents() {
    let project = create_project();
    let run_session = |script: &str| {
        let path = project.path("mes tests/été 1.jsonl");
        project.write("script", script.replace("FILE", path.to_str().unwrap()));
        run_shell(&project, "mtl repl model.mtl < script").assert_exit_code(0).stdout
    };
    project.write("mes tests/été 1.jsonl", "{\"id\":1,\"se");
    run_session("step\r\nsave FILE\r\nsave FILE\r\n");
    let saved = project.read("mes tests/été 1.jsonl").replace('\n', "\r");
    project.write("mes tests/été 1.jsonl", saved);
    assert!(run_session("\u{feff}open FILE 2").contains("test 2: 1 step pending"));
}

#[test]
fn run_continues_when_thread_spawn_fails() {
    let project = create_project();
    let run_with_jobs = |job_count: u32| {
        let script =
            format!("ulimit -v 2000000; mtl run model.mtl -n 40000 --seed 1 -f csv -j {job_count}");
        run_shell(&project, &script).assert_exit_code(0)
    };
    assert!(run_with_jobs(256) == run_with_jobs(1));
}

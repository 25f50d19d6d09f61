//! Runs the examples in the README and the manual.
//!
//! An `mtl` block is a complete file. In a `console` block, the lines after a `$` command must
//! occur in its output, in order; `...` matches any text. Any other block that starts with a file
//! name in a comment (`// name.mtl`, `# name.py`) is saved under that name, for the commands after
//! it.

use crate::support::{CommandOutput, TempProject, list_files_recursively, project_root, run_mtl};
use std::path::{Path, PathBuf};

/// Returns the language and the text of each fenced code block of `page`.
pub fn read_code_blocks(page: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(page).unwrap().replace('\r', "");
    let fenced = text.split("\n```").skip(1).step_by(2);
    let blocks = fenced.map(|block| block.split_once('\n').unwrap_or((block, "")));
    blocks.map(|(language, text)| (language.to_owned(), format!("{text}\n"))).collect()
}

fn list_pages() -> Vec<PathBuf> {
    let manual = list_files_recursively("docs").into_iter().map(|path| project_root().join(path));
    let pages = manual.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain([project_root().join("README.md")]).collect()
}

pub fn create_project_with_examples() -> TempProject {
    let project = TempProject::with_model("");
    for path in list_files_recursively("examples") {
        let bytes = std::fs::read(project_root().join(&path)).unwrap();
        project.write(path.to_str().unwrap(), bytes);
    }
    project
}

#[test]
fn documented_models_pass_check() {
    for page in list_pages() {
        let project = create_project_with_examples();
        for (_, text) in read_code_blocks(&page).iter().filter(|(language, _)| language == "mtl") {
            project.write("examples/block.mtl", text);
            let output = project.run_mtl(&["check", "examples/block.mtl"]);
            assert_eq!(output.exit_code, Some(0), "{}:\n{}", page.display(), output.stderr);
        }
    }
}

#[cfg(unix)]
#[test]
fn documented_commands_print_documented_output() {
    for page in list_pages() {
        let project = create_project_with_examples();
        for (language, text) in read_code_blocks(&page) {
            let name = text.lines().next().and_then(|first_line| {
                first_line.strip_prefix("// ").or(first_line.strip_prefix("# "))
            });
            match name.filter(|name| name.contains('.') && !name.contains(' ')) {
                _ if language == "console" => run_session(&project, &page, &text),
                Some(name) => project.write(name, &text),
                None => {}
            }
        }
    }
}

#[cfg(unix)]
fn run_session(project: &TempProject, page: &Path, text: &str) {
    let is_installed =
        |program: &str| std::process::Command::new(program).arg("--version").output().is_ok();
    for entry in format!("\n{text}").split("\n$ ").skip(1) {
        let (line, expected) = entry.split_once('\n').unwrap_or((entry, ""));
        // The suite requires only Rust, so the rest of a session is skipped if it needs a missing
        // interpreter.
        if ["python3", "node"]
            .into_iter()
            .any(|program| line.contains(program) && !is_installed(program))
        {
            return;
        }
        let binary = Path::new(env!("CARGO_BIN_EXE_mtl"));
        let path =
            format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .env("PATH", path)
            .current_dir(project.path(""));
        let output = CommandOutput::from_command(shell);
        let context = format!("{}: {line}\n{}", page.display(), output.stdout);
        let shows_failure =
            ["error", "fail"].iter().any(|word| expected.to_lowercase().contains(word));
        assert!(output.exit_code == Some(0) || shows_failure, "{context}");
        assert_in_order(expected, &output.stdout, &context);
    }
}

/// Asserts that the fragments of `expected`, split at line breaks and `...`, occur in `output` in
/// order. Each run of whitespace is compared as one space.
#[track_caller]
pub fn assert_in_order(expected: &str, output: &str, context: &str) {
    let normalize_whitespace = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = &normalize_whitespace(output)[..];
    for fragment in expected.lines().flat_map(|line| line.split("...")).map(normalize_whitespace) {
        let offset = rest.find(&fragment).unwrap_or_else(|| panic!("no `{fragment}` in {context}"));
        rest = &rest[offset + fragment.len()..];
    }
}

#[test]
fn every_command_has_help_example_and_manual_entry() {
    let help = run_mtl(&["--help"]).assert_exit_code(0).stdout;
    let manual = std::fs::read_to_string(project_root().join("docs/commands.md")).unwrap();
    let command_lines =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands: Vec<&str> = command_lines
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.contains(&"run"));
    for command in commands.into_iter().filter(|&command| command != "help") {
        assert!(run_mtl(&[command, "--help"]).stdout.contains("Example"), "{command}");
        assert!(manual.contains(&format!("`mtl {command}")), "{command}");
    }
}

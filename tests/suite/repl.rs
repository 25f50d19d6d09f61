//! Tests of `mtl repl`, with scripted input and in a pseudoterminal.

use crate::docs::{assert_in_order, create_project_with_examples, read_code_blocks};
use crate::support::{CommandOutput, TempProject, build_command, project_root};
use std::fs::File;

fn run_script(project: &TempProject, model: &str, lines: &str) -> CommandOutput {
    project.write("script", lines);
    let mut repl = build_command(&project.path(""), &["repl", model, "--seed", "1"]);
    repl.stdin(File::open(project.path("script")).unwrap());
    CommandOutput::from_command(repl)
}

fn run_atm_script(lines: &str) -> CommandOutput {
    run_script(&create_project_with_examples(), "examples/atm.mtl", lines)
}

#[test]
fn generated_tests_match_run_and_step_in_both_directions() {
    let project = create_project_with_examples();
    let printed = project
        .run_mtl(&[
            "run",
            "examples/shop.mtl",
            "--seed",
            "1",
            "--only",
            "3",
            "--profile",
            "cl(cycles=2)",
        ])
        .stdout;
    let output = run_script(&project, "examples/shop.mtl", "generate 5 cl(cycles = 2)\nopen 3\nnext 2\nback 2\nvars\nnext 15\ncontinue\nback 1000\nvars\n").assert_exit_code(0);
    assert_in_order(printed.split_once('\n').unwrap().1, &output.stdout, &output.stdout);
    assert_eq!(output.stdout.matches("items = 0").count(), 2);
}

#[test]
fn profile_with_balance_is_selected_and_reported() {
    let project = TempProject::with_model(include_str!("fixtures/release-0.1.0/wizard.mtl"));
    let lines = "profile cl\ngenerate 2 cl(cycles = 2, balance = 0)\n";
    let stdout = run_script(&project, "model.mtl", lines).assert_exit_code(0).stdout;
    assert_eq!(stdout.matches("uses balance=0.5").count(), 1, "{stdout}");
    assert!(stdout.contains("profile cl(cycles=2, balance=0),"), "{stdout}");
}

#[test]
fn input_set_to_zero_counts_as_assigned() {
    let project = TempProject::with_model(
        "model Left { input x: int { 0 }; state A; Invoke -> A on go(x); A -> End on left }
         model Right { input x: int { 0 }; state B; Invoke -> B on go(x); B -> End on right }
         model M { input by_action: int { 1..5 }; input by_hand: int { 1..5 }
           state S = Left | Right
           Invoke -> S { by_action = 0 }
           S -> End on stop(by_action, by_hand) }",
    );
    let lines = "break when by_action == 0\ncontinue\nvars\nby_hand = 0\ntake go\nvars\n";
    let output = run_script(&project, "model.mtl", lines).assert_exit_code(0);
    let expected = "stopped at breakpoint 1: when by_action == 0
        by_hand has no value yet
        S.Right.x has no value yet
        by_hand = 0
        S.Left.x = 0
        S.Right.x = 0";
    let mut output_lines = output.stdout.lines().map(str::trim);
    for line in expected.lines().map(str::trim) {
        assert!(output_lines.any(|output_line| output_line == line), "{line}:\n{}", output.stdout);
    }
}

#[test]
fn partial_observed_values_are_rejected() {
    let project = TempProject::with_model(
        "model M { observed a: int; observed b: int; output sum: int
           Invoke -> End on ask(a, b) { sum = a + b } }",
    );
    let output = run_script(&project, "model.mtl", "take ask(a = 7)\ntake ask(a = 7, b = 2)\n");
    let output = output.assert_exit_code(1).assert_stderr_contains("`b` has no value");
    assert!(output.stdout.contains("expect sum = 9"), "{}", output.stdout);
}

#[test]
fn command_error_preserves_session() {
    let invalid_commands = "balanse + 1\nbalance = \"x\"\nbalance = 1; tries = 1 / (balance - 1)\ntake 1(amount = 9999)\ntake withdraw(amount = 450) -> Ready\nnxet\nopen nothing.jsonl\nprofile payda\nbreak Menus\ngoto 99";
    let output = run_atm_script(&format!("path Menu\ngoto 3\n{invalid_commands}\nbalance\nshow\n"))
        .assert_exit_code(1);
    assert_in_order("400\n3 ... Verify -> Menu\n--> here, in Menu", &output.stdout, &output.stdout);
    let expected = "`balance`\n`int`\ndivision by zero\n`amount` cannot have\nno outgoing transition\n`next`\ncannot read\n`payday`\n`Menu`\nonly 3 steps";
    assert_in_order(expected, &output.stderr, &output.stderr);
}

#[test]
fn manual_assignment_affects_guards_and_prevents_saving() {
    let output = run_atm_script(
        "take 1\ntake 1 pin = wrong\ntries = 3\ntake -> End\nback\ntries\nnext\nsave out.jsonl\n",
    )
    .assert_exit_code(1)
    .assert_stderr_contains("changed with `set`");
    assert_in_order(
        "tries: 1 -> 3\nVerify -> End\nafter step 2\n3\nVerify -> End",
        &output.stdout,
        &output.stdout,
    );
}

#[test]
fn deadlock_is_explained_and_recoverable() {
    let project = TempProject::with_model(
        "model M { var n: int = 0; state A; Invoke -> A; A -> End when n > 0 }",
    );
    let output = run_script(&project, "model.mtl", "continue\ntransitions\nn += 7\nn\nnext\n")
        .assert_exit_code(1)
        .assert_stderr_contains("deadlock");
    assert_in_order(
        "Invoke -> A\n`n > 0` is false, with n = 0\n0 -> 7\n7\nA -> End",
        &output.stdout,
        &output.stdout,
    );
}

#[test]
fn take_supports_regions_records_and_time() {
    let lines = "take take_off\ntake tune\ntake engage\ntake sample(air = AirData { speed: 130.0, altitude: 990.0 }, pitch = 7.0)
        take trim(after = 250ms)\nair.speed\nnow\ntake disengage\nrestart RadioCheck\nairborne";
    let output = run_script(&create_project_with_examples(), "examples/flight.mtl", lines)
        .assert_exit_code(0);
    assert_in_order(
        "expect stall_warning = true\nwait 250ms\n130.0\n270ms\nalso\nRadioCheck.Invoke\ntrue",
        &output.stdout,
        &output.stdout,
    );
}

#[cfg(unix)]
mod terminal {
    use super::*;
    use std::io::{Read, Write};
    use std::os::fd::FromRawFd;
    use std::process::Child;
    use std::sync::mpsc::{Receiver, channel};

    struct Terminal {
        repl: Child,
        pty_input: File,
        pty_output: Receiver<u8>,
    }

    impl Terminal {
        fn start(project: &TempProject, model: &str) -> Terminal {
            let (mut master, mut slave) = (0, 0);
            let mut size = libc::winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
            // SAFETY: the pointers are to live locals or null, and nothing else owns the
            // descriptors.
            let (pty_input, slave) = unsafe {
                assert_eq!(
                    libc::openpty(
                        &mut master,
                        &mut slave,
                        std::ptr::null_mut(),
                        std::ptr::null_mut(),
                        &raw mut size
                    ),
                    0
                );
                (File::from_raw_fd(master), File::from_raw_fd(slave))
            };
            let repl = build_command(&project.path(""), &["repl", model, "--seed", "1"])
                .env("TERM", "xterm")
                .env("XDG_STATE_HOME", project.path("state"))
                .env_remove("NO_COLOR")
                .stdin(slave.try_clone().unwrap())
                .stdout(slave.try_clone().unwrap())
                .stderr(slave)
                .spawn()
                .unwrap();
            let ((sender, pty_output), reader) =
                (channel(), std::io::BufReader::new(pty_input.try_clone().unwrap()));
            std::thread::spawn(move || {
                reader.bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte))
            });
            let mut terminal = Terminal { repl, pty_input, pty_output };
            terminal.read_until("Invoke> ");
            terminal
        }

        #[track_caller]
        fn read_until(&mut self, text: &str) -> String {
            let mut output = Vec::new();
            while !output.ends_with(text.as_bytes()) {
                let byte = self.pty_output.recv_timeout(std::time::Duration::from_secs(60));
                output.push(byte.unwrap_or_else(|_| {
                    panic!("no `{text}` in {:?}", String::from_utf8_lossy(&output))
                }));
            }
            String::from_utf8(output).unwrap()
        }

        /// Sends `keys` and Enter, and returns the output up to the next `prompt`.
        #[track_caller]
        fn enter_line(&mut self, keys: &str, prompt: &str) -> String {
            write!(self.pty_input, "{keys}\r").unwrap();
            // The line editor turns bracketed paste on when it is ready for a line.
            self.read_until("\x1b[?2004h") + &self.read_until(prompt)
        }
    }

    impl Drop for Terminal {
        fn drop(&mut self) {
            drop(self.repl.kill().and_then(|()| self.repl.wait()));
        }
    }

    #[test]
    fn manual_transcript_matches_output() {
        let (_, transcript) = read_code_blocks(&project_root().join("docs/repl.md"))
            .into_iter()
            .find(|(language, _)| language == "repl")
            .unwrap();
        let project = create_project_with_examples();
        let mut terminal = Terminal::start(&project, "examples/atm.mtl");
        let (mut pending_keys, mut expected) = (None, String::new());
        for line in transcript.lines() {
            let Some((state, keys)) =
                line.split_once("> ").filter(|(state, _)| state.chars().all(char::is_alphabetic))
            else {
                expected += &format!("{line}\n");
                continue;
            };
            if let Some(keys) = pending_keys.replace(keys) {
                let output = terminal.enter_line(keys, &format!("{state}> "));
                assert_in_order(&std::mem::take(&mut expected), &output, &output);
            }
        }
        write!(terminal.pty_input, "{}\r", pending_keys.unwrap()).unwrap();
        assert!(terminal.repl.wait().unwrap().success());
    }

    #[test]
    fn line_editor_provides_completion_history_and_highlighting() {
        let project = create_project_with_examples();
        let mut terminal = Terminal::start(&project, "examples/atm.mtl");
        terminal.enter_line("tak\t ins\t", "Ready> ");
        assert!(terminal.enter_line("pat\t Me\t", "Ready> ").contains("2 steps pending"));
        let selected = terminal.enter_line("profile cl(bal\t=1)", "Ready> ");
        assert!(selected.contains("profile cl(balance=1)"), "{selected:?}");
        let output = terminal.enter_line("bala\t + 17", "Ready> ");
        assert!(output.contains("\x1b[36m17\x1b[0m") && output.contains("417"), "{output:?}");
        drop(terminal);
        assert!(
            Terminal::start(&project, "examples/atm.mtl")
                .enter_line("\x1b[A", "Invoke> ")
                .contains("417")
        );
    }

    #[test]
    fn reload_keeps_valid_prefix() {
        let text = "model M { var n: int = 0; state A, B; Invoke -> A on a { n = 1 }; A -> B on b when n > 0; B -> End }";
        let project = TempProject::with_model(text);
        let mut terminal = Terminal::start(&project, "model.mtl");
        terminal.enter_line("next 2", "B> ");
        project.write("model.mtl", "model M {");
        assert!(terminal.enter_line("reload", "B> ").contains("keeps the previous model"));
        project.write(
            "model.mtl",
            text.replace(
                "Invoke -> A on a { n = 1 }",
                "Invoke -> End on z; Invoke -> A on a { n = 41 }",
            ),
        );
        assert!(terminal.enter_line("reload", "B> ").contains("keeps 2 of its 2 steps"));
        assert!(terminal.enter_line("n + 1", "B> ").contains("42"));
        project.write("model.mtl", text.replace("on b", "on c"));
        assert!(terminal.enter_line("reload", "A> ").contains("keeps 1 of its 2 steps"));
    }
}

#[test]
fn suite_setup_error_names_no_test() {
    let output = run_atm_script("generate all-path")
        .assert_exit_code(1)
        .assert_stderr_contains("requires a collaboration");
    assert!(!output.stderr.contains("test 0"), "{}", output.stderr);
}

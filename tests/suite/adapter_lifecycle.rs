//! Adapter termination, and replies that must not count as a pass.
#![cfg(unix)]

use crate::execute_process::{
    MODEL, PASSING_ADAPTER, build_go_adapter, read_result_file, run_test_command,
    wait_for_child_exit, wait_until,
};
use crate::support::{CommandOutput, TempProject, build_command};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value as Json, json};
use std::io::Read;
use std::process::{Child, Stdio};

/// Runs one test with `script` as the adapter. Returns the JSON array `[verdict, failure kind]` and
/// the command's output.
fn run_one_test(options: &str, script: &str) -> (Json, CommandOutput) {
    let project = TempProject::with_model(MODEL);
    let options = format!("-n 1 --shrink-time 0 {options}");
    let output = run_test_command(&project, &options, &format!("ulimit -c 0; {script}"));
    let result = &read_result_file(&project)[0];
    (json!([result["verdict"], result["failure"]["kind"]]), output)
}

/// Starts `mtl test` with `script` as the adapter, and waits until `script` creates the file `pid`.
fn spawn_campaign(project: &TempProject, options: &str, script: &str) -> Child {
    let arguments = format!("test model.mtl --junit j.xml --timeout 1h {options} -- sh -c");
    let arguments: Vec<&str> = arguments.split(' ').chain([script]).collect();
    let mut campaign = build_command(&project.path(""), &arguments);
    campaign.stdout(Stdio::piped()).stderr(Stdio::null());
    let child = campaign.spawn().unwrap();
    assert!(wait_until(|| project.path("pid").exists()));
    child
}

fn send_signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

#[test]
fn adapter_descendants_end_after_sigquit_and_sigkill() {
    for signal in [Signal::SIGQUIT, Signal::SIGKILL] {
        // `env -i` clears the environment, so `mtl` can find that child only by its process group.
        for start_child in ["env -i /bin/sleep 600 & echo $!", "echo $$"] {
            let project = TempProject::with_model(MODEL);
            let script = format!("trap '' TERM; {start_child} > next; mv next pid; exec sleep 600");
            let mut campaign = spawn_campaign(&project, "-n 1 --jobs 2", &script);
            send_signal(&campaign, signal);
            campaign.wait().unwrap();
            assert!(wait_for_child_exit(&project), "{signal}: {start_child}");
            assert_eq!(project.path("j.xml").exists(), signal == Signal::SIGQUIT);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn daemonized_descendant_ends_with_campaign() {
    let daemon = "setsid sh -c 'echo $$ > next; mv next pid; exec sleep 600' <&- >&- 2>&- &
        until [ -e pid ]; do sleep 0.01; done";
    let project = TempProject::with_model(MODEL);
    run_test_command(&project, "-n 1", &format!("{daemon}; {PASSING_ADAPTER}")).assert_exit_code(0);
    assert!(wait_for_child_exit(&project));

    let project = TempProject::with_model(MODEL);
    let mut campaign = spawn_campaign(&project, "-n 1", &format!("{daemon}; sleep 600"));
    send_signal(&campaign, Signal::SIGKILL);
    campaign.wait().unwrap();
    assert!(wait_for_child_exit(&project));
}

#[test]
fn sigterm_with_blocked_stdout_writes_junit_and_ends_adapter() {
    // One result line is larger than a pipe's buffer.
    let text = "x".repeat(100_000);
    let model =
        format!(r#"model M {{ output s: string; Invoke -> End on go {{ s = "{text}" }} }}"#);
    let project = TempProject::with_model(model);
    let script = format!("sleep 600 & echo $! > next; mv next pid; {PASSING_ADAPTER}");
    let mut campaign = spawn_campaign(&project, "-n 1000 -f jsonl", &script);
    let mut stdout = campaign.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    send_signal(&campaign, Signal::SIGTERM);
    assert_eq!(campaign.wait().unwrap().code(), Some(1));
    let xml = project.read("j.xml");
    assert!(xml.contains("name=\"test 1 (") && xml.contains("interrupted"));
    assert!(wait_for_child_exit(&project));
}

#[test]
fn echoed_message_is_protocol_error() {
    for script in ["cat", r#"while read -r line; do echo "  $line"; done"#] {
        let (verdict, output) = run_one_test("", script);
        assert_eq!(verdict, json!(["inconclusive", "protocol"]));
        assert!(output.assert_exit_code(1).stdout.contains("echo of the message"));
    }
}

#[test]
fn message_with_added_outputs_is_not_echo() {
    let script = r#"while read -r line; do case $line in
        *step*) echo "{\"outputs\":{},${line#?}";; *) echo "$line";; esac; done"#;
    assert_eq!(run_one_test("", script).0, json!(["pass", null]));
}

#[test]
fn misspelled_reply_key_is_protocol_error() {
    for (key, expected) in [
        ("State", "state"),
        ("states", "state"),
        ("sttae", "state"),
        ("output", "outputs"),
        ("OUTPUTS", "outputs"),
        ("ouput", "outputs"),
        ("Observed", "observed"),
        ("observe", "observed"),
        ("errors", "error"),
    ] {
        let (verdict, output) =
            run_one_test("", &build_go_adapter(&format!(r#"echo '{{"{key}":{{}}}}'"#)));
        assert_eq!(verdict, json!(["inconclusive", "protocol"]), "{key}");
        let message = format!("the reply's key `{key}` should be `{expected}`");
        assert!(output.stdout.contains(&message), "{}", output.stdout);
    }
}

#[test]
fn unrelated_reply_key_is_ignored() {
    for reply in [
        r#"{"status":1,"stats":1,"stage":1,"start":1,"type":"step","inputs":1,"reserved":1}"#,
        r#"{"outputs":{},"output":"a log","State":null,"_state":1}"#,
    ] {
        let (verdict, _) = run_one_test("", &build_go_adapter(&format!("echo '{reply}'")));
        assert_eq!(verdict, json!(["pass", null]), "{reply}");
    }
}

#[test]
fn death_by_signal_after_invalid_reply_is_crash() {
    for action in [
        "echo '# A fatal error'; kill -ABRT $$",
        "echo '# A fatal error'; sleep 0.2; kill -KILL $$",
        r#"echo '{"outputs": panic'; kill -SEGV $$"#,
        r#"echo '{"errors": 1}'; kill -TERM $$"#,
        r"printf '{}\n{}\n'; kill -ABRT $$",
        r"printf '\377\n'; exit 134",
        "printf '# frame\n%0200000d' 0; kill -ABRT $$",
    ] {
        let (verdict, _) = run_one_test("", &build_go_adapter(action));
        assert_eq!(verdict, json!(["fail", "crash"]), "{action}");
    }
}

#[test]
fn invalid_reply_before_signal_at_every_exit_stays_protocol_error() {
    let script = format!("{}; kill -TERM $$", build_go_adapter("echo Ready."));
    let (verdict, _) = run_one_test("", &script);
    assert_eq!(verdict, json!(["inconclusive", "protocol"]));
}

#[test]
fn adapter_ignoring_end_of_input_gets_warning() {
    let (verdict, output) = run_one_test("--timeout 2s", &format!("{PASSING_ADAPTER}; sleep 600"));
    assert_eq!(verdict, json!(["pass", null]));
    output.assert_exit_code(0).assert_stderr_contains("had to be killed");
    assert!(!run_one_test("", PASSING_ADAPTER).1.stderr.contains("killed"));
}

#[test]
fn crash_during_teardown_fails_last_test() {
    for (options, teardown) in [
        ("", "sleep 2.5; kill -ABRT $$"),
        ("--timeout 2s", "trap 'kill -SEGV $$' TERM; sleep 600 & wait"),
    ] {
        let (verdict, output) = run_one_test(options, &format!("{PASSING_ADAPTER}; {teardown}"));
        assert_eq!(verdict, json!(["fail", "teardown"]), "{teardown}");
        output.assert_exit_code(1);
    }
}

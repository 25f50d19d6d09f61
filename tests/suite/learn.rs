//! Tests of `mtl learn`. Each learned block is appended to its model and loaded again.

use crate::support::{CommandOutput, TempProject, compile_model, project_root};
use mtl::ir::{Model, Profile};

fn run_learn(text: &str, log: &str) -> CommandOutput {
    run_learn_with_options(text, log, &[])
}

fn run_learn_with_options(text: &str, log: impl AsRef<[u8]>, options: &[&str]) -> CommandOutput {
    let project = TempProject::with_model(text);
    project.write("log", log);
    project.run_mtl(&[&["learn", "model.mtl", "log"], options].concat())
}

fn build_named_profile(model: &Model, name: &str) -> Profile {
    mtl::profile::build(model, mtl::check::parse_profile_spec(model, name).unwrap()).unwrap()
}

fn learn_profile(text: &str, log: &str) -> Profile {
    build_named_profile(
        &compile_model(&format!("{text}{}", run_learn(text, log).assert_exit_code(0).stdout)),
        "learned",
    )
}

/// Returns `test_count` random tests of the profile `truth`, as a log in `format`.
fn generate_log(text: &str, test_count: &str, format: &str) -> String {
    let command = [
        "run",
        "model.mtl",
        "--profile",
        "truth",
        "--seed",
        "1",
        "-n",
        test_count,
        "--format",
        format,
    ];
    TempProject::with_model(text).run_mtl(&command).assert_exit_code(0).stdout
}

fn remove_inputs(csv: &str) -> String {
    let cells = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    cells.map(|cells| format!("{},{}\n", cells[0], cells[5])).collect()
}

#[track_caller]
fn assert_recovers_truth(text: &str, log: &str, tolerance: f64) {
    let (model, learned) = (compile_model(text), learn_profile(text, log));
    let truth = build_named_profile(&model, "truth");
    for probability_id in model.probability_ids() {
        let (actual, expected) = (learned[probability_id], truth[probability_id]);
        assert!(
            (actual - expected).abs() < tolerance,
            "{probability_id:?}: {actual} for {expected}"
        );
    }
}

fn load_example_with_truth(name: &str, truth: &str) -> String {
    let text =
        std::fs::read_to_string(project_root().join(format!("examples/{name}.mtl"))).unwrap();
    format!("{text}\nprofile truth {{ {truth} }}\n")
}

#[test]
fn inputs_decisions_and_asynchronous_transitions_are_recovered() {
    let text = load_example_with_truth(
        "atm",
        "Menu on withdraw @ 75%; * on power_cut @ 5%; pin { right @ 60% }; amount { small @ 30% }",
    );
    assert_recovers_truth(&text, &generate_log(&text, "800", "csv"), 0.03);
}

#[test]
fn unlogged_inputs_are_inferred() {
    let text = load_example_with_truth("atm", "Menu on withdraw @ 30%; pin { right @ 60% }");
    assert_recovers_truth(&text, &remove_inputs(&generate_log(&text, "800", "csv")), 0.03);
}

#[test]
fn large_class_is_learned_only_when_logged() {
    let text = "model M { var sum: int = 0; input x: int { one: 1, many: 2..999 }; state A
        Invoke -> A; A -> A on add(x) { sum += x }; A -> End on stop when sum % 1000 != 999 }";
    let log = |x: &str| format!("case,event,x\n1,add,{x}\n1,add,{x}\n1,stop,\n");
    assert_eq!(learn_profile(text, &log("many")).classes, [0.25, 0.75]);
    assert_eq!(learn_profile(text, &log("")).classes, [0.5, 0.5]);
}

#[test]
fn guarded_choice_gets_declared_probability_not_frequency() {
    // `buy` is mostly disabled, so it has a third of the steps that its probability suggests.
    let text = "model M { var full: bool = false; state A
          Invoke -> A
          A -> A on add { full = true }
          A -> A on buy when full { full = false }
          A -> A on look
          A -> End on leave }
        profile truth { A on add @ 10%; A on buy @ 60%; A on look @ 25% }";
    assert_recovers_truth(text, &generate_log(text, "500", "jsonl"), 0.03);
}

#[test]
fn hidden_steps_submodels_regions_and_use_cases_are_recovered() {
    let text = "model Inner { state S, T
          Invoke -> S; Invoke -> T
          S on go { -> S; -> End }
          T -> End on other }
        model Beside { state W; Invoke -> W on open; W -> W on ping; W -> End on close }
        model Outer { state First = Inner; state Both = Inner | Beside
          Invoke -> First on start; First -> Both on next; Both -> End on finish
          Both.* -> End on abort @ 1% }
        usecase Long = Outer
        usecase Short = Beside
        profile truth { usecase Long @ 80%; Long.First.Invoke -> Long.First.S @ 80%; Long.Both.* on abort @ 6%
          Long.First.S -> Long.First.S @ 70%; Long.Both.Beside.W on ping @ 20% }";
    assert_recovers_truth(text, &generate_log(text, "1500", "csv"), 0.04);
}

const SMALL_MODEL: &str = "model M { input x: float { low: 0.0..5.0, high: 5.0..9.0 }; state A
    Invoke -> A on open; A -> A on add(x); A -> A on never @ 0.1%; A -> End on close }";

const CLEAN_LOG: &str = "case,event,time,x\n1,open,1,\n1,add,2,1.5\n1,add,3,2\n1,close,4,\n2,open,5,\n2,add,6,7.25\n2,close,7,\n";

#[test]
fn unobserved_transition_gets_smoothed_probability() {
    let profile = learn_profile(SMALL_MODEL, CLEAN_LOG);
    // Three `add` and two `close` events, plus three pseudo-observations distributed as in the
    // model.
    assert!((profile.choices[1] - 4.4985 / 8.0).abs() < 1e-3);
    assert!(profile.choices[2] > 0.0 && profile.choices[2] < 0.001);
    assert_eq!(profile.classes, [0.6, 0.4]);
}

#[test]
fn log_format_variants_give_same_profile() {
    let expected = run_learn(SMALL_MODEL, CLEAN_LOG).assert_exit_code(0).stdout;
    for log in [
        "\u{FEFF}Export\r\n\r\nCase ID;EVENT;Time;X\r\n2;close;7;\r\n;;;\r\n1;Open;1;\r\n2;open;5;\r\n1;add;2;1,5\r\n1; add ;3;2\r\n2;add;6;7,25\r\n1;close;4;\r\n",
        "x\tevent\tcase\n\topen\ta\n\topen\tb\nlow\tadd\ta\nhigh\tadd\tb\n2\tadd\ta\n\tclose\tb\n\tclose\ta",
        "case,event,date,time,x\n1,close,14/1/27,0:01,\n1,add,13/1/27,23:59,2\n1,add,13/1/27,9:00,1\n1,open,13/1/27,9:00,\n2,close,13/1/27,8:00,\n2,add,13/1/27,8:00,7\n2,open,13/1/27,8:00,\n",
        r#"{"case":1,"event":"open"}
           {"case":"1","event":"add","inputs":{"x":1}}
           {"case":1,"event":"add","x":"2"}
           {"case":1,"event":"close"}
           {"steps":[{"event":"open"},{"event":"add","inputs":{"x":8}},{"event":"close"}]}"#,
    ] {
        assert_eq!(run_learn(SMALL_MODEL, log).assert_exit_code(0).stdout, expected, "{log}");
    }
}

#[test]
fn unexplained_lines_are_reported() {
    let log = format!(
        "{CLEAN_LOG}\n3,open,1,\n3,ad,2,\n3,add,3,99\n3,open,4,\n3,close,5,\n2,add,8,1\n4,open,1,\n"
    );
    run_learn(SMALL_MODEL, &log)
        .assert_exit_code(0)
        .assert_stderr_contains("log:11: the model has no event `ad`; did you mean `add`?")
        .assert_stderr_contains("log:12: `add` cannot have x = \"99\" here")
        .assert_stderr_contains("log:13: `open` cannot happen in `A`")
        .assert_stderr_contains("log:15: `add` comes after its case has ended")
        .assert_stderr_contains("1 line left out")
        .assert_stderr_contains("1 case stopped before `End`");
}

#[test]
fn invalid_log_error_names_cause() {
    for (log, cause) in [
        ("", "the log is empty"),
        ("who,what\n1,open", "no line names both a `case` and an `event`"),
        ("case,event,Event\n1,open,close", "two columns"),
        ("case,event,time\n1,open,soon", "line 2 has `soon` for a time"),
        ("case,event,time\n1,open,1/2/2027\n1,close,2/1/2027", "day or the month first"),
        ("case,event,note\n1,open,\"oh\n1,close,\n", "never closed"),
    ] {
        run_learn(SMALL_MODEL, log).assert_exit_code(2).assert_stderr_contains(cause);
    }
    run_learn(SMALL_MODEL, "case,event\n1,close")
        .assert_exit_code(1)
        .assert_stderr_contains("no case that the model can explain");
}

#[test]
fn input_named_steps_is_not_read_as_saved_test() {
    let text = "model M { input steps: int { few: 1, many: 9 }; Invoke -> End on walk(steps) }";
    let log =
        "{\"case\":1,\"event\":\"walk\",\"steps\":9}\n{\"case\":2,\"event\":\"walk\",\"steps\":9}";
    // Both observations are `many`, and each class gets one pseudo-observation.
    assert_eq!(learn_profile(text, log).classes, [0.25, 0.75]);
}

#[test]
fn conflicting_time_keys_require_time_option() {
    let log = r#"{"case":1,"event":"open","timestamp":1000}
        {"case":1,"event":"add","timestamp":1001,"time":35}
        {"case":1,"event":"close","timestamp":1002}"#;
    run_learn(SMALL_MODEL, log).assert_exit_code(2).assert_stderr_contains("--time NAME");
    let project = TempProject::with_model(SMALL_MODEL);
    project.write("log", log);
    let learn_with_time_key = |key| project.run_mtl(&["learn", "model.mtl", "log", "--time", key]);
    learn_with_time_key("timestamp")
        .assert_exit_code(0)
        .assert_stderr_contains("3 events in 1 case");
    learn_with_time_key("when").assert_exit_code(2).assert_stderr_contains("no column `when`");
}

#[test]
fn case_joined_across_files_is_reported() {
    let project = TempProject::with_model(SMALL_MODEL);
    project.write("monday", "case,event\n1,open\n2,open\n2,close");
    project.write("tuesday", "case,event\n1,close\n2,open\n2,close");
    project
        .run_mtl(&["learn", "model.mtl", "monday", "tuesday"])
        .assert_exit_code(0)
        .assert_stderr_contains("6 events in 3 cases")
        .assert_stderr_contains("1 case continued in another file");
}

#[test]
fn quoted_line_endings_are_preserved() {
    let text = r#"model M { input text: string { crlf: "x\r\ny", lf: "x\ny", other: "z" }
        Invoke -> End on send(text) }"#;
    let log = "case,event,text\r\n1,send,\"x\r\ny\"\r\n2,send,\"x\r\ny\"\r\n3,send,\"x\ny\"\r\n\r\n4,sent,z\r\n";
    // Each class gets one pseudo-observation in addition to the logged ones.
    for (actual, count) in learn_profile(text, log).classes.iter().zip([3.0, 2.0, 1.0]) {
        assert!((actual - count / 6.0).abs() < 1e-5, "{actual}");
    }
    run_learn(text, log)
        .assert_exit_code(0)
        .assert_stderr_contains("log:9: the model has no event `sent`");
}

#[test]
fn legacy_encodings_give_same_profile_as_utf8() {
    let text = r#"model M { input price: string { euro: "5 €", other: "free" }
        Invoke -> End on zählen(price) }"#;
    let utf8 = "case;event;price\n1;zählen;5 €\n2;zählen;5 €\n";
    assert_eq!(learn_profile(text, utf8).classes, [0.75, 0.25]);
    let expected = run_learn(text, utf8).stdout;
    let windows_1252 =
        b"F\xFCr M\xE4rz\ncase;event;price\n1;z\xE4hlen;5 \x80\n2;z\xE4hlen;5 \x80\n";
    let utf16 = format!("\u{FEFF}{utf8}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let truncated = [utf8.as_bytes(), b"3;z\xC3"].concat();
    for log in [windows_1252.to_vec(), utf16, truncated] {
        assert_eq!(run_learn_with_options(text, log, &[]).assert_exit_code(0).stdout, expected);
    }
}

const PAYMENT_MODEL: &str =
    "model M { input amount: float { small: 0.0..100.0, large: 100.0..10000.0 }
    Invoke -> End on pay(amount) }";

fn build_payment_log(delimiter: char, amounts: [&str; 2]) -> String {
    let [first, second] = amounts;
    format!("case|event|amount\n1|pay|\"{first}\"\n2|pay|\"{second}\"\n")
        .replace('|', &delimiter.to_string())
}

#[test]
fn decimal_separator_is_decided_per_column() {
    for (delimiter, amounts, large_probability) in [
        (';', ["2.500", "1.999,90"], 0.75),
        (';', ["2.500", "1.5"], 0.25),
        (';', ["2,500", "1,999.90"], 0.75),
        (';', ["2,500", "3"], 0.25),
        (',', ["2.500", "3"], 0.25),
        (',', ["2,500", "1,5"], 0.25),
        (',', ["2.500", "150,5"], 0.75),
    ] {
        let profile = learn_profile(PAYMENT_MODEL, &build_payment_log(delimiter, amounts));
        assert_eq!(profile.classes[1], large_probability, "{amounts:?}");
    }
}

#[test]
fn ambiguous_number_requires_decimal_option() {
    let log = build_payment_log(';', ["300", "2.500"]);
    run_learn(PAYMENT_MODEL, &log)
        .assert_exit_code(2)
        .assert_stderr_contains("line 3 has `2.500` for `amount`, which can be 2.500 or 2500")
        .assert_stderr_contains("--decimal comma");
    for (separator, expected) in [("comma", "large @ 0.75"), ("point", "large @ 0.5 ")] {
        let output = run_learn_with_options(PAYMENT_MODEL, &log, &["--decimal", separator])
            .assert_exit_code(0)
            .stdout;
        assert!(output.contains(expected), "{output}");
    }
    run_learn(PAYMENT_MODEL, &build_payment_log(',', ["2,500", "3"]))
        .assert_exit_code(2)
        .assert_stderr_contains("line 2 has `2,500`");
}

#[test]
fn point_class_beside_continuous_class_is_recovered() {
    let text = "record Item { weight: float }
        model M {
          input uniform: float { zero: 0.0, other: 0.0..0.5 }
          input peaked: float { one: 1.0, other: normal(1.0, 0.001) }
          input delay: duration { zero: 0s, other: exponential(1s) }
          input item: Item { weight { zero: 0.0, other: exponential(0.01) } }
          Invoke -> End on send(uniform, peaked, delay, item) }
        profile truth { uniform { zero @ 70% }; peaked { one @ 30% }; delay { zero @ 80% }
          item.weight { zero @ 65% } }";
    assert_recovers_truth(text, &generate_log(text, "1000", "csv"), 0.05);
}

#[test]
fn logged_value_selects_among_transitions_of_one_event() {
    let text = "model M { input x: float { zero: 0.0, other: 0.0..0.01 }
          Invoke -> End on pay(x { zero }); Invoke -> End on pay(x { other }); Invoke -> End on pay }
        profile truth { Invoke on pay #1 @ 60%; Invoke on pay #2 @ 10% }";
    assert_recovers_truth(text, &generate_log(text, "1000", "csv"), 0.05);
}

const SESSION_MODEL: &str = "model Session { state Active
      Invoke -> Active on login
      Active -> Active on click after exponential(1min)
      Active -> End on expire when now > 3min
      Active -> End on logout }
    profile truth { Active on click @ 60%; Active on expire @ 30% }";

/// Converts a generated CSV log to the columns `case`, `event` and `column_name`, and drops the
/// rows without an event. `format_time` receives each time in milliseconds.
fn reformat_times(csv: &str, column_name: &str, format_time: impl Fn(f64) -> String) -> String {
    let rows = csv.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
    let lines = rows.filter(|cells| !cells[5].is_empty()).map(|cells| {
        format!("{},{},{}\n", cells[0], cells[5], format_time(cells[6].parse().unwrap()))
    });
    format!("case,event,{column_name}\n{}", lines.collect::<String>())
}

/// Formats the time `milliseconds` after 2026-12-31 23:58 with the `strftime` pattern `format`.
fn format_date(format: &str, milliseconds: f64) -> String {
    let start = jiff::civil::datetime(2026, 12, 31, 23, 58, 0, 0);
    let time = start + jiff::SignedDuration::from_millis(milliseconds as i64);
    time.strftime(format).to_string()
}

#[test]
fn guard_on_now_is_recovered_from_generated_log() {
    for format in ["csv", "jsonl"] {
        assert_recovers_truth(SESSION_MODEL, &generate_log(SESSION_MODEL, "1000", format), 0.03);
    }
}

#[test]
fn guard_on_now_is_recovered_from_every_time_format() {
    let csv = generate_log(SESSION_MODEL, "600", "csv");
    for log in [
        reformat_times(&csv, "time", |time| format!("{:.6}", 500.0 + time / 1000.0)),
        reformat_times(&csv, "time", |time| format!("{time:.0}")),
        reformat_times(&csv, "Time (s)", |time| format!("{:.0}", time / 1000.0)),
        reformat_times(&csv, "ts", |time| format!("{:.0}", 1.8e12 + time)),
        reformat_times(&csv, "time", |time| format_date("%FT%T%.fZ", time)),
        reformat_times(&csv, "time", |time| format_date("%b %e %T", time)),
        reformat_times(&csv, "time", |time| format_date("%T", time)),
    ] {
        assert_recovers_truth(SESSION_MODEL, &log, 0.04);
    }
}

#[test]
fn time_unit_is_inferred_at_full_float_precision() {
    let text = "model M { state A
          Invoke -> A on open
          A -> A on go when now < 1h after exponential(1min)
          A -> End on stop after exponential(1min) }
        profile truth { A on go @ 70% }";
    let csv = generate_log(text, "20", "csv");
    for (unit, milliseconds) in [("seconds", 1e3), ("days", 864e5)] {
        let log = reformat_times(&csv, "time", |time| {
            (46391.0 + time * 1.000001 / milliseconds).to_string()
        });
        run_learn(text, &log)
            .assert_exit_code(0)
            .assert_stderr_contains(&format!("times are read as {unit}"));
    }
}

#[test]
fn guard_on_now_is_recovered_without_times() {
    let log = remove_inputs(&generate_log(SESSION_MODEL, "1500", "csv"));
    assert_recovers_truth(SESSION_MODEL, &log, 0.03);
}

#[test]
fn constant_wait_beside_random_wait_is_recovered() {
    let text = "model M { state A
          Invoke -> A on open; A -> A on go after 2s; A -> A on go after exponential(2s); A -> End on stop }
        profile truth { A on go #1 @ 60%; A on go #2 @ 20% }";
    assert_recovers_truth(text, &generate_log(text, "400", "csv"), 0.04);
}

#[test]
fn waits_without_events_are_fitted_to_logged_times() {
    let text = "model M { state A, B
          Invoke -> A on open
          A -> B after exponential(10s)
          A -> End on go after 1s..3s
          B -> End on go after 2s
          B -> End on back when now > 5s }
        profile truth { A -> B @ 80%; B on go @ 30% }";
    let log = generate_log(text, "600", "csv");
    assert_recovers_truth(text, &log, 0.06);
    let summary = run_learn(text, &log).assert_exit_code(0).stderr;
    assert!(!summary.contains("had times"), "{summary}");
}

#[test]
fn generated_log_of_timer_model_is_fully_explained() {
    let text = "model M { var started: duration = 0s; state A, B
          Invoke -> A on open after 0s..1s
          A -> B on go after 500ms..1500ms { started = now }
          A -> A on go after 1s
          B -> B on poll when now - started < 3s after exponential(1s)
          B -> A when now - started > 1s
          B -> A on back after 2s
          A -> End on close }
        profile truth { A on close @ 20% }";
    let log = generate_log(text, "300", "jsonl");
    let event_count = log.matches("\"event\"").count();
    let expected = format!(
        "learned from {},{:03} events in 300 cases\n",
        event_count / 1000,
        event_count % 1000
    );
    assert_eq!(run_learn(text, &log).assert_exit_code(0).stderr, expected);
}

#[test]
fn times_that_contradict_model_are_reported() {
    let log = "case,event,time_s\n1,login,0\n1,click,200\n1,expire,230\n2,login,0\n2,click,60\n2,expire,240\n";
    run_learn(SESSION_MODEL, log)
        .assert_exit_code(0)
        .assert_stderr_contains("6 events in 2 cases")
        .assert_stderr_contains("1 case had times that no `after` produces")
        .assert_stderr_contains("1 case had times that the model does not allow");
}

#[test]
fn unknown_time_unit_requires_option() {
    let log = "case,event,time\n1,login,0\n1,click,200\n1,expire,230\n";
    run_learn(SESSION_MODEL, log)
        .assert_exit_code(2)
        .assert_stderr_contains("log:4: the unit of the time `230` is unknown")
        .assert_stderr_contains("--time-unit");
    for unit in ["s", "none"] {
        run_learn_with_options(SESSION_MODEL, log, &["--time-unit", unit])
            .assert_exit_code(0)
            .assert_stderr_contains("3 events in 1 case");
    }
    let sequence_numbers = "case,event,time\n1,login,1\n1,click,2\n1,expire,3\n";
    run_learn(SESSION_MODEL, sequence_numbers)
        .assert_exit_code(0)
        .assert_stderr_contains("3 events in 1 case");
}

#[test]
fn case_lines_are_sorted_by_timestamp() {
    for (open, close) in [
        ("04/Jan/2027:11:50:06 +0100", "04/Jan/2027:11:50:06 +0000"),
        ("2027-10-31 02:50:00 CEST", "2027-10-31 02:10:00 CET"),
        ("2027-11-07 01:50:00 CDT", "2027-11-07 01:10:00 CST"),
        ("2027-01-04 11:50:06 IST", "2027-01-04 11:50:07 IST"),
        ("04-Jan-27 11.50.06.120000 AM", "04-Jan-27 01.50.06.120000 PM"),
        ("Dec 31 23:59:59", "Jan  1 00:00:01"),
        ("Feb 29 23:59:59", "Mar  1 00:00:01"),
        ("23:59:59", "00:00:01"),
        ("1800000000000000001", "1800000000000000002"),
    ] {
        // Cases 1 and 3 have the timestamps under test. The lines of case 1 are in chronological
        // order, and those of case 3 are reversed.
        let log = format!(
            "case,event,time\n0,open,1\n0,close,2\n1,open,{open}\n1,close,{close}\n2,open,4\n2,close,5\n3,close,{close}\n3,open,{open}\n4,close,7\n4,open,6\n"
        );
        run_learn(SMALL_MODEL, &log)
            .assert_exit_code(0)
            .assert_stderr_contains("10 events in 5 cases");
    }
}

#[test]
fn sorted_log_without_dates_continues_past_midnight() {
    let lines = ["1,open,08:00", "1,add,22:00", "1,add,01:00", "1,close,09:00"];
    let mut reversed = lines;
    reversed.reverse();
    for lines in [lines, reversed] {
        let log = format!("case,event,time\n{}", lines.join("\n"));
        run_learn(SMALL_MODEL, &log)
            .assert_exit_code(0)
            .assert_stderr_contains("4 events in 1 case");
    }
}

#[test]
fn incomparable_times_are_rejected() {
    for (model, rows, message) in [
        (
            SMALL_MODEL,
            "1,open,2027-01-04 10:00 IST\n1,close,2027-01-04 10:00 UTC",
            "log:3: this case has times in several zones",
        ),
        (SMALL_MODEL, "1,open,2027-01-04 10:00\n1,close,10:01", "log:3: only some times"),
        (
            SMALL_MODEL,
            "1,add,09:00\n1,open,08:00\n1,add,10:00\n1,close,23:00",
            "log:2: the order of this case is ambiguous",
        ),
        (
            SESSION_MODEL,
            "1,login,01/02/2027 23:59\n1,click,02/02/2027 00:01",
            "log:3: the duration of this case depends",
        ),
    ] {
        run_learn(model, &format!("case,event,time\n{rows}"))
            .assert_exit_code(2)
            .assert_stderr_contains(message);
    }
}

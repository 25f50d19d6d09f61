//! Snapshots of every runtime error message, each with the model that causes it.

use crate::support::TempProject;

/// Runs a model with the items `body`, and compares its error with the snapshot `name`.
/// Also asserts that the printed replay command reproduces the error.
#[track_caller]
fn assert_error_snapshot(name: &str, body: &str) {
    let text = format!(
        "model M {{\n{}}}\n",
        body.lines().map(|line| format!("  {}\n", line.trim())).collect::<String>()
    );
    let project = TempProject::with_model(&text);
    let output = project
        .run_mtl(&["run", "model.mtl", "--seed", "1", "--max-steps", "50"])
        .assert_exit_code(1);
    let error = &output.stderr[output.stderr.to_lowercase().find("error").unwrap()..];
    insta::assert_snapshot!(name, format!("{text}\n{error}"));

    let replay_arguments =
        error.split_once("replay it with: mtl ").unwrap().1.lines().next().unwrap();
    assert_eq!(
        project
            .run_mtl(&replay_arguments.split(' ').collect::<Vec<_>>())
            .assert_exit_code(1)
            .stderr,
        output.stderr
    );
}

#[track_caller]
fn assert_action_error_snapshot(name: &str, variable: &str, action: &str) {
    assert_error_snapshot(name, &format!("var {variable}\nInvoke -> End on go {{ {action} }}"));
}

#[test]
fn deadlock_errors_match_snapshots() {
    assert_error_snapshot(
        "deadlock",
        "var n: int = 0
        state A, B
        Invoke -> A
        A -> B on post when n < 1 { n += 1 }
        A -> End on leave when n > 5
        B -> A on delete",
    );
    assert_error_snapshot(
        "deadlock_with_asynchronous_transition",
        "var ids: list<int> = []
        input id: int { one_of(ids) }
        state A
        Invoke -> A
        A -> End on read(id)
        * -> End on cut @ 99%",
    );
    assert_error_snapshot(
        "deadlock_in_fork",
        "input x: int { 5..6 }\nInvoke on set(x) {\n-> End when x < 3\n}",
    );
}

#[test]
fn invariant_violation_matches_snapshot() {
    assert_error_snapshot(
        "invariant_violation",
        "var balance: int = 30
        state Menu { invariant balance >= 0 }
        Invoke -> Menu
        Menu -> Menu on pay when balance > 0 { balance -= 20 }
        Menu -> End else",
    );
}

#[test]
fn nontermination_error_matches_snapshot() {
    assert_error_snapshot(
        "nontermination",
        "var n: int = 0\nstate A\nInvoke -> A\nA -> A on count { n += 1 }\nA -> End when n < 0",
    );
}

#[test]
fn draw_errors_match_snapshots() {
    let assert_draw_error = |name, input: &str| {
        assert_error_snapshot(
            name,
            &format!("var n: int = 0\ninput x: {input}\nInvoke -> End on go(x)"),
        )
    };
    assert_draw_error("empty_interval", "int { 5..n }");
    assert_draw_error("invalid_standard_deviation", "float { normal(1.0, float(n)) }");
    assert_draw_error("invalid_exponential_mean", "float { exponential(float(n)) }");
    assert_error_snapshot("negative_wait", "var d: duration = 1s\nInvoke -> End after d - 2s");
    assert_error_snapshot(
        "clock_overflow",
        "state A\nInvoke -> A after 2000000000h\nA -> End after 2000000000h",
    );
    assert_error_snapshot(
        "one_of_empty_collection",
        "var l: list<int> = [1]\ninput k: int { 0..1 }\ninput x: int { one_of(l[0..k]) }\nInvoke -> End on go(k, x)",
    );
}

#[test]
fn negative_member_of_wait_collection_is_error() {
    let text = "model M { var waits = [1s, -1s]; Invoke -> End on go after one_of(waits) }";
    let output = TempProject::with_model(text).run_mtl(&["run", "model.mtl"]);
    output
        .assert_exit_code(1)
        .assert_stderr_contains("a wait is negative")
        .assert_stderr_contains("this can be -1s");
}

#[test]
fn conflicting_region_inputs_or_outputs_are_errors() {
    let run_regions = |first_region: &str, second_region: &str| {
        let text = format!(
            "input shared: int {{ low: 0..5, high: 5..9 }}\nmodel A {{ {first_region} }}\nmodel B {{ {second_region} }}\nmodel M {{ state S = A | B; Invoke -> S; S -> End }}"
        );
        TempProject::with_model(text).run_mtl(&[
            "run",
            "model.mtl",
            "--seed",
            "1",
            "--format",
            "jsonl",
        ])
    };
    for (first_region, second_region) in [
        ("Invoke -> End on e(shared { low })", "Invoke -> End on e(shared { high })"),
        ("Invoke -> End on e(k = 1)", "Invoke -> End on e(k = 2)"),
        (
            "input x: int { 0..5 }; Invoke -> End on e(x)",
            "input x: int { 5..9 }; Invoke -> End on e(x)",
        ),
        ("input x: int { 0..5 }; Invoke -> End on e(x)", "input x: bool; Invoke -> End on e(x)"),
    ] {
        run_regions(first_region, second_region)
            .assert_exit_code(1)
            .assert_stderr_contains("disagree on its");
        run_regions(first_region, first_region).assert_exit_code(0);
    }
    let (first_region, second_region) = (
        "output v: int; Invoke -> End on e { v = 1 }",
        "output v: int; Invoke -> End on e { v = 2 }",
    );
    run_regions(first_region, second_region)
        .assert_exit_code(1)
        .assert_stderr_contains("one step expects two values of `v`");
    assert!(
        run_regions(first_region, first_region)
            .assert_exit_code(0)
            .stdout
            .contains(r#""outputs":{"v":1}"#)
    );
}

#[test]
fn arithmetic_errors_match_snapshots() {
    assert_action_error_snapshot("int_overflow", "n: int = 9223372036854775807", "n += 1");
    assert_action_error_snapshot("float_overflow", "f: float = 1e308", "f *= 10.0");
    assert_action_error_snapshot("division_by_zero", "n: int = 0", "n = 5 / n");
    assert_action_error_snapshot("nan_result", "f: float = -1.0", "f = sqrt(f)");
    assert_action_error_snapshot("int_conversion_overflow", "f: float = 1e30", "f = float(int(f))");
    assert_action_error_snapshot("negative_exponent", "n: int = -1", "n = pow(2, n)");
    assert_action_error_snapshot("clamp_bounds_reversed", "n: int = 9", "n = clamp(1, n, 5)");
}

#[test]
fn collection_errors_match_snapshots() {
    assert_action_error_snapshot("index_out_of_bounds", "l: list<int> = [1]", "l[0] = l[1]");
    assert_action_error_snapshot("slice_out_of_bounds", "l: list<int> = [1]", "l = l[0..2]");
    assert_action_error_snapshot(
        "missing_map_key",
        "m: map<string, int> = { \"a\": 1 }",
        "m.remove(\"b\")",
    );
    assert_action_error_snapshot("pop_from_empty_list", "l: list<int> = []", "l.pop()");
    assert_action_error_snapshot(
        "element_not_found",
        "l: list<int> = [1]",
        "l.remove(l.index_of(4))",
    );
    assert_action_error_snapshot("unwrap_of_none", "n: int? = none", "n = n.unwrap() + 1");
    assert_action_error_snapshot(
        "invalid_integer_string",
        "s: string = \"ten\"",
        "s = string(int(s))",
    );
    assert_action_error_snapshot(
        "negative_repeat_count",
        "n: int = -1",
        "n = \"a\".repeat(n).len()",
    );
}

#[test]
fn resource_limit_errors_match_snapshots() {
    assert_action_error_snapshot(
        "string_length_limit",
        "s: string = \"ab\"",
        "for i in 0..40 { s += s }",
    );
    assert_action_error_snapshot(
        "operation_limit",
        "s: string = \"a\".repeat(100000)",
        "for i in 0..9000000000000 { s = s + \"\" }",
    );
    let nested = "var page: list<int> = [0].repeat(200000)\nvar book: list<list<int>> = []\n";
    assert_error_snapshot(
        "variable_size_limit",
        &format!(
            "{nested}state A\nInvoke -> A\nA -> A when book.len() < 999 {{ for i in 0..99 {{ book.push(page) }} }}\nA -> End else"
        ),
    );
    assert_error_snapshot(
        "test_size_limit",
        &format!(
            "{nested}state A\nInvoke -> A {{ for i in 0..99 {{ book.push(page) }} }}\nA -> A on send(all = book) when book.len() > 0\nA -> End else"
        ),
    );
}

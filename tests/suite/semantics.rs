//! The run-time semantics of expressions, statements and steps.

use crate::support::{TempProject, compile_model, generate_tests};
use mtl::generate::Request;
use mtl::interp::NoSystem;
use mtl::ir::Value;
use serde_json::{Value as Json, json};

/// Returns the steps of one random test of the model `text`.
#[track_caller]
fn generate_steps(text: &str) -> Vec<Json> {
    let output = TempProject::with_model(text).run_mtl(&[
        "run",
        "model.mtl",
        "-n",
        "1",
        "--seed",
        "1",
        "--format",
        "jsonl",
    ]);
    output.assert_exit_code(0).parse_json()["steps"].as_array().unwrap().clone()
}

fn extract_column(steps: &[Json], key: &str) -> Json {
    steps.iter().map(|step| step[key].clone()).collect()
}

/// Runs `statements` as an action, and returns the value of the output `y`, whose type is `ty`.
/// The operands are variables, so that the checker cannot constant-fold the expressions.
#[track_caller]
fn evaluate_statements(ty: &str, statements: &str) -> String {
    let model = compile_model(&format!(
        "enum E {{ A, B, C }}; record P {{ x: int, tags: list<string> }}
        fn add(a: int, b: int) -> int {{ a + b }}
        model M {{ var n: int = 7; var f: float = 2.5; var s: string = \"Zoë li\"; var d: duration = 1500ms
        var l: list<int> = [3, 1, 2]; var m: map<string, int> = {{ \"b\": 2, \"a\": 1 }}; var e: E = E::B
        output y: {ty}; Invoke -> End {{ {statements} }} }}"
    ));
    let request = Request { count: Some(1), ..Request::default() };
    let case = generate_tests(&model, &model.default_profile, &request).remove(0);
    let step = case.test.last().unwrap();
    step.outputs(&model).next().unwrap().1.to_string()
}

#[test]
fn expressions_evaluate_to_expected_values() {
    for (ty, expr, expected) in [
        ("int", "-n / 2 * 10 + -n % 2", "-31"),
        ("int", "add(n, add(1, n))", "15"),
        ("int", "min(n, 3) + max(l) + abs(-n) + clamp(n, 0, 5) + pow(n, 2)", "67"),
        ("int", "int(-f) + int(d) + int(\"12\") + int(e)", "1511"),
        ("float", "f * 2 - float(n) / 2.0 + sqrt(f * 10.0) + floor(f) + round(f)", "11.5"),
        ("float", "0.0 * -f", "0.0"),
        ("float", "float(7 / 2) + float(n / 2)", "6.0"),
        ("duration", "d * 2 + d / 3 - 500ms + d * f", "6.75s"),
        ("float", "d / 500ms", "3.0"),
        ("duration", "d * if n > 0 { 1/2 } else { 1 }", "750ms"),
        ("duration", "d * match e { A => 1, _ => { 1/3 } }", "500ms"),
        ("duration", "min(1/2, 1) * d + d * (1/3).max(0)", "1.25s"),
        ("bool", "n < 0 && l[9] == 1 || e > E::A && s < \"a\" && -f < 0.0", "true"),
        ("bool", "m == { \"a\": 1, \"b\": 2 }", "true"),
        (
            "string",
            "s[2] + s[0..2].upper() + string(s.len()) + string(e) + string(s.index_of(\"l\"))",
            "\"ëZO6B4\"",
        ),
        ("list<string>", "s.replace(\"l\", \"L\").split(\" \")", "[\"Zoë\", \"Li\"]"),
        (
            "list<int>",
            "l.sorted() + l[1..].reversed() + [l.sum(), l.index_of(2)]",
            "[1, 2, 3, 2, 1, 6, 2]",
        ),
        ("list<string>", "m.keys()", "[\"b\", \"a\"]"),
        ("int?", "m.get(\"z\")", "none"),
        ("int", "(l.get(5) ?? 40) + (m.get(\"b\") ?? 9)", "42"),
        ("string", "match n { 0 => \"none\", 1..=7 => \"few\", _ => \"many\" }", "\"few\""),
    ] {
        assert_eq!(evaluate_statements(ty, &format!("y = {expr}")), expected, "{expr}");
    }
}

#[test]
fn statements_assign_expected_values() {
    for (ty, statements, expected) in [
        ("list<int>", "l[l.len() - 2] += l.pop(); y = l", "[5, 1]"),
        ("list<int>", "y = [0, 0, 0]; y[l.pop()] += l.len()", "[0, 0, 3]"),
        ("list<int>", "let k = l; k[0] *= k.remove(0); y = k", "[3, 2]"),
        ("(int, int)", "(n, l[0]) = (l[0], n); y = (n, l[0])", "(3, 7)"),
        ("int", "y = 0; for i in 1..=4 { y += i }; for x in l { y += 100 * x }", "610"),
        ("string", "y = \"\"; for (key, count) in m { y += key.repeat(count) }", "\"bba\""),
        (
            "(list<int>, list<int>)",
            "let old = l; l.push(9); l.remove(0); l[0] = 5; y = (old, l)",
            "([3, 1, 2], [5, 2, 9])",
        ),
        ("list<int>", "for x in l { l.push(x) }; y = l", "[3, 1, 2, 3, 1, 2]"),
        (
            "map<string, int>",
            "m[\"c\"] = 3; m[\"b\"] += 5; m.remove(\"a\"); y = m",
            "{\"b\": 7, \"c\": 3}",
        ),
        (
            "P",
            "y = P { x: 1, tags: [] }; y.tags.push(s); y.x += n",
            "P { x: 8, tags: [\"Zoë li\"] }",
        ),
    ] {
        assert_eq!(evaluate_statements(ty, statements), expected, "{statements}");
    }
}

#[test]
fn collection_is_not_copied_on_read_or_in_place_update() {
    let model = compile_model(
        "fn size(items: list<int>) -> int { let all = items; all.len() }
        model M { var l: list<int> = [1, 2, 3]; var n: int = 0; input id: int { one_of(l) }; state A; Invoke -> A { l.push(4) }
        A -> A on e(id) when l.contains(4) @ 1 { n = size(l); for x in l { n += x }; l[1] = id; l.push(l.pop()) }
        A -> End else }",
    );
    let generator = mtl::generate::Generator::new(&model, &model.default_profile);
    let (mut machine, mut test, mut rng) =
        (generator.create_machine(), Default::default(), mtl::random::SeededRng::new(1, 1));
    let list = model.variable_ids().find(|&id| model[id].name == "l").unwrap();
    machine.start(mtl::ir::RootId(0), &mut test).unwrap();
    let addresses = (1..8).map(|length| {
        machine.walk(generator.alias_tables(), &mut rng, &mut NoSystem, &mut test, length).unwrap();
        let Value::List(items) = machine.get(list) else { panic!() };
        std::sync::Arc::as_ptr(&items)
    });
    let addresses: Vec<_> = addresses.collect();
    assert!(addresses.iter().all(|address| *address == addresses[0]));
}

#[test]
fn exit_action_and_entry_run_in_uml_order() {
    let steps = generate_steps(
        "var log: string = \"\"; output trace: string
        model Leaf { state X { entry { log += \"+X\" }; exit { log += \"-X\" } }
          Invoke -> X on go; X -> X on stay when false; X -> End on finish else }
        model Inner { state Y = Leaf { entry { log += \"+Y\" }; exit { log += \"-Y\" } }; Invoke -> Y on deeper; Y -> End on stuck when false }
        model Other { state Z { entry { log += \"+Z\" }; exit { log += \"-Z\" } }; Invoke -> Z on deeper; Z -> End on never when false }
        model Idle { state I; Invoke -> I; I -> I on idle; I -> End on never when false }
        model M { state Both = Inner | Other | Idle { entry { log += \"+B\" }; exit { log += \"-B\" } }
          state After { entry { log += \"+A\"; trace = log } }
          Invoke -> Both { log += \"a\" }; Both -> End
          Both.* -> After on leave when log.contains(\"-X\") @ 50% { log += \"b\" }
          After -> End }",
    );
    assert_eq!(steps[steps.len() - 2]["outputs"]["trace"], "a+B+Y+Z+X-X-Y-Z-Bb+A");
}

#[test]
fn submodel_entry_reinitializes_variables() {
    let steps = generate_steps(
        "var rounds: int = 0; output seen: int
        model Sub { var n: int = 10 * rounds; Invoke -> End { n += 1; seen = n } }
        model M { state S = Sub; Invoke -> S; S -> S when rounds < 2 { rounds += 1 }; S -> End else }",
    );
    let seen: Vec<_> = steps.iter().filter_map(|step| step["outputs"]["seen"].as_i64()).collect();
    assert_eq!(seen, [1, 11, 21]);
}

#[test]
fn synchronized_regions_draw_shared_input_once() {
    let steps = generate_steps(
        "output left: int; output right: int
        model L { input x: int { 0..1000000 }; Invoke -> End on e(x) after 1s { left = x } }
        model R { input x: int { 0..1000000 }; Invoke -> End on e(x) after 3s { right = x } }
        model M { state S = L | R; Invoke -> S; S -> End }",
    );
    let x = &steps[1]["inputs"]["x"];
    assert_eq!(steps[1]["outputs"], json!({"left": x, "right": x}));
    assert_eq!(steps[1]["also"].as_array().unwrap().len(), 1);
    assert_eq!(extract_column(&steps, "time_ms"), json!([0, 3000, 3000]));
}

#[test]
fn held_output_is_expected_at_every_step_after_assignment() {
    let steps = generate_steps(
        "model M { output lamp: bool held; output beep: int; state A, B, C
        Invoke -> A; A -> B { lamp = true; beep = 1 }; B -> C; C -> End { lamp = false } }",
    );
    assert_eq!(
        extract_column(&steps, "outputs"),
        json!([null, {"lamp": true, "beep": 1}, {"lamp": true}, {"lamp": false}])
    );
}

#[test]
fn wait_elapses_before_event() {
    let steps = generate_steps(
        "model M { state A, B; Invoke -> A after 20ms
        A -> B on e(at = now) after 1.5s; B -> End when now == 1520ms }",
    );
    assert_eq!(extract_column(&steps, "time_ms"), json!([20, 1520, 1520]));
    assert_eq!(steps[1]["inputs"]["at"], 1520);
}

#[test]
fn inputs_depend_on_each_other_and_on_their_last_value() {
    let steps = generate_steps(
        "model M { var last: int = 0; input low: int = 0 { low + 1..=low + 5 }; input high: int { low..=low }; state A
        Invoke -> A; A -> A on e(high, low, twice = 2 * low) when last < 100 { last = low }; A -> End else }",
    );
    let mut last = 0;
    for inputs in steps[1..steps.len() - 1].iter().map(|step| &step["inputs"]) {
        let low = inputs["low"].as_i64().unwrap();
        assert!((last + 1..=last + 5).contains(&low));
        assert_eq!((&inputs["high"], &inputs["twice"]), (&json!(low), &json!(2 * low)));
        last = low;
    }
    assert!(last >= 100);
}

#[test]
fn placeholders_differ_from_all_used_values() {
    let steps = generate_steps(
        "model M { var used: list<int> = [1, 2, 11]; input own: int { used.last() + 1 }; observed id: int; state A
        Invoke -> A; A -> A on e(own, id) when used.len() < 40 { used.push(own); used.push(id) }
        A -> End on all(ids = used) else }",
    );
    let used = steps.last().unwrap()["inputs"]["ids"].as_array().unwrap();
    assert_eq!(used.iter().collect::<std::collections::HashSet<_>>().len(), 41);
}

#[test]
fn fingerprint_depends_on_semantics_not_formatting() {
    let text = "model M { var a: int = 1; input b: int { 0..5 }; state X, Y
        Invoke -> X on e(b) { a += b }; X -> Y when a > 2 @ 50%; X -> End; Y -> End }";
    let compute_fingerprint = |text: &str| compile_model(text).compute_fingerprint();
    let reformatted = "/// Doc.\nmodel M {\n state Y\n state X\n input b: int { 0 .. 5 } // five\n var a: int = 1
        Invoke -> X on e(b) { a += (b) }\n X -> Y when a>2 @ 0.5\n X -> End\n Y -> End }\nprofile p { X -> Y @ 10% }";
    assert_eq!(compute_fingerprint(reformatted), compute_fingerprint(text));
    for (old, new) in [
        ("= 1", "= 2"),
        ("0..5", "0..=5"),
        ("+=", "-="),
        ("a > 2", "a >= 2"),
        ("50%", "40%"),
        ("on e", "on f"),
    ] {
        assert_ne!(
            compute_fingerprint(&text.replace(old, new)),
            compute_fingerprint(text),
            "{new}"
        );
    }
}

#[test]
fn fingerprint_includes_enum_and_record_definitions() {
    for (items, old, new) in [
        ("var all = [A, B]; Invoke -> End on e(least = all.min())", "{ A, B }", "{ B, A }"),
        (
            "fn rank(e: E) -> int { int(e) }; Invoke -> End on e(x = rank(A))",
            "{ A, B }",
            "{ B, A }",
        ),
        ("var n = 1; Invoke -> End on e(p = P { size: n })", "size", "count"),
        ("observed all: map<int, P?>; Invoke -> End on e(all)", "size", "count"),
    ] {
        let text = format!("enum E {{ A, B }}; record P {{ size: int }}; model M {{ {items} }}");
        let changed = text.replace(old, new);
        assert_ne!(
            compile_model(&changed).compute_fingerprint(),
            compile_model(&text).compute_fingerprint(),
            "{items}"
        );
    }
}

#[test]
fn system_need_not_report_end_after_nondeterministic_termination() {
    let request = Request { seed: 1, count: Some(30), ..Request::default() };
    for (ending, reported, passes) in [
        ("B -> B on go; * -> End @ 30%", "B", true),
        ("B -> B on go; B -> End", "B", true),
        ("B -> B on go; B -> End", "Invoke", false),
        ("B -> End", "B", false),
        ("B -> End", "End", true),
    ] {
        let model = compile_model(&format!("model M {{ state B; Invoke -> B on go; {ending} }}"));
        let mut adapter =
            |message: &Json| json!({ "state": (message["type"] == "step").then_some(reported) });
        assert_eq!(
            mtl::execute::test(&model, &request, &mut adapter).passed(),
            passes,
            "{ending}: {reported}"
        );
    }
}

#[test]
fn input_dependency_cycle_preserves_order_of_other_inputs() {
    let steps = generate_steps(
        "model M { input a: int = 0 { b + 1 }; input b: int = 0 { a + 1 }
        input z: int { w }; input w: int = 0 { 7 }; Invoke -> End on e(a, b, z, w) }",
    );
    assert_eq!(steps[0]["inputs"], json!({"a": 1, "b": 2, "z": 7, "w": 7}));
}

/// Returns the synchronized step of each of 50 tests of an AND-state. Each entry of `regions` is
/// the text after `on` in one region's transition. Asserts that every region initiates the step in
/// some test.
#[track_caller]
fn generate_synchronized_steps(shared: &str, regions: &[&str]) -> Vec<Json> {
    let models = regions.iter().enumerate();
    let models: String = models
        .map(|(index, event_clause)| {
            format!("model R{index} {{ Invoke -> End on {event_clause} }}\n")
        })
        .collect();
    let names = Vec::from_iter((0..regions.len()).map(|index| format!("R{index}"))).join(" | ");
    let text = format!("{shared}\n{models} model M {{ state S = {names}; Invoke -> S; S -> End }}");
    let arguments = Vec::from_iter("run model.mtl -n 50 --seed 1 --format jsonl".split(' '));
    let tests =
        TempProject::with_model(text).run_mtl(&arguments).assert_exit_code(0).parse_json_lines();
    let steps = Vec::from_iter(tests.iter().map(|test| test["steps"][1].clone()));
    for initiator in (0..regions.len()).map(|index| format!("S.R{index}.Invoke")) {
        assert!(steps.iter().any(|step| step["from"] == *initiator));
    }
    steps
}

#[test]
fn region_waits_start_together_and_end_before_event() {
    for step in generate_synchronized_steps("", &["e after 3s", "e after 10s - now", "e(at = now)"])
    {
        assert_eq!(step["after_ms"], 10_000);
        assert_eq!(step["inputs"], json!({"at": 10_000}));
    }
}

#[test]
fn region_reads_other_regions_inputs_for_any_initiator() {
    let inputs = "input x: int = 0 { 5 }; input y: int = 0 { x + 1 }; input z: int = 0 { 2 * y }";
    for step in
        generate_synchronized_steps(inputs, &["e(z)", "e(y)", "e(x, v = z)", "e after y * 1ms"])
    {
        assert_eq!(step["inputs"], json!({"x": 5, "y": 6, "z": 12, "v": 12}));
        assert_eq!(step["after_ms"], 6);
    }
}

#[test]
fn mutually_dependent_regions_draw_once_each() {
    let inputs = "input x: int = 0 { y + 1 }; input y: int = 0 { x + 1 }";
    for step in generate_synchronized_steps(inputs, &["e(x)", "e(y)"]) {
        assert!([json!({"x": 1, "y": 2}), json!({"x": 2, "y": 1})].contains(&step["inputs"]));
    }
}

#[test]
fn shared_output_keeps_last_region_assignment() {
    for step in generate_synchronized_steps("output o: int", &["e { o = 1 }", "e { o = 2 }"]) {
        assert_eq!(step["outputs"], json!({"o": 2}));
    }
}

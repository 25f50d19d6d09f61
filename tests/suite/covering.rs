//! The strategies `postman`, `adaptive` and `by-probability`, and the reasons given for uncovered
//! items.

use crate::support::{CommandOutput, TempProject, compile_model, project_root, run_mtl};
use mtl::coverage::{CoverageItem, Goal};
use mtl::generate::{Case, Generator, Request, Strategy, UncoveredReason};
use mtl::interp::{StepSpec, Trace};
use mtl::ir::Model;
use serde_json::json;
use std::collections::HashSet;

pub struct CoveringSuite {
    pub cases: Vec<Case>,
    pub uncovered: Vec<(CoverageItem, UncoveredReason)>,
}

impl CoveringSuite {
    pub fn step_count(&self) -> usize {
        self.cases.iter().map(|case| case.test.len()).sum()
    }
}

/// Generates the suite for `request`, and asserts that each test replays to `End`.
#[track_caller]
pub fn generate_and_replay(model: &Model, request: &Request) -> CoveringSuite {
    let generator = Generator::new(model, &model.default_profile);
    let mut suite = generator.suite(request);
    let cases: Vec<Case> = std::iter::from_fn(|| suite.next_case().unwrap().cloned()).collect();
    let (mut machine, mut replayed) = (generator.create_machine(), Trace::default());
    for case in &cases {
        machine.start(case.test.root(), &mut replayed).unwrap();
        for step in case.test.steps() {
            machine.replay_step(&StepSpec::from(step), &mut replayed).unwrap();
        }
        assert!(machine.has_ended());
        assert_eq!(replayed.transitions(), case.test.transitions());
    }
    CoveringSuite { cases, uncovered: suite.finish().uncovered }
}

/// Returns the total step count of the suite that `strategy` generates for `goal`.
/// If `goal` is `transitions`, also asserts that no item is uncovered.
#[track_caller]
fn count_steps_to_goal(text: &str, strategy: Strategy, goal: &str) -> usize {
    let model = compile_model(text);
    let until = Some(Goal::parse(goal, &model).unwrap());
    let suite =
        generate_and_replay(&model, &Request { strategy, until, seed: 1, ..Request::default() });
    let uncovered = suite.uncovered.iter().filter(|_| goal == "transitions");
    let uncovered: Vec<_> =
        uncovered.map(|(item, reason)| (item.format_name(&model), reason)).collect();
    assert_eq!(uncovered, []);
    suite.step_count()
}

fn count_postman_steps(text: &str) -> usize {
    count_steps_to_goal(text, Strategy::Postman, "transitions")
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(project_root().join(format!("tests/suite/fixtures/guarded/{name}.mtl")))
        .unwrap()
}

fn run_model(text: &str, options: &[&str]) -> CommandOutput {
    TempProject::with_model(text).run_mtl(&[&["run", "model.mtl", "--seed", "1"], options].concat())
}

fn generate_lines(line_count: usize, format_line: impl Fn(usize) -> String) -> String {
    (0..line_count).map(|index| format_line(index) + "\n").collect()
}

#[test]
fn examples_meet_all_coverage_goals() {
    for example in ["atm", "figure1", "flight", "notes_api", "shop", "window"] {
        let file = format!("examples/{example}.mtl");
        run_mtl(&["run", &file, "-s", "postman", "-f", "stats"]).assert_exit_code(0);
        let goal = "transitions and states and requirements and classes and boundaries";
        run_mtl(&["run", &file, "-s", "adaptive", "--until", goal, "-f", "stats", "--seed", "1"])
            .assert_exit_code(0);
    }
}

#[test]
fn figure_3_suite_has_published_3_tests_and_7_steps() {
    let stats =
        run_mtl(&["run", "examples/figure3.mtl", "-s", "postman", "-f", "stats"]).parse_json();
    assert_eq!((&stats["tests"], &stats["steps"]), (&json!(3), &json!(7)));
}

#[test]
fn search_finds_inputs_for_improbable_guards() {
    for name in ["needles", "hidden"] {
        count_postman_steps(&read_fixture(name));
    }
}

#[test]
fn search_solves_200_step_combination_lock() {
    let chain = generate_lines(200, |index| {
        format!(
            "state S{index}\nS{index} on press(key) {{\n-> S{} when key == {}\n-> S0 else\n}}",
            index + 1,
            index * 7919 % 1000
        )
    });
    let text = format!(
        "model Lock {{\ninput key: int {{ 0..1000 }}\nstate S200\nInvoke -> S0\n{chain}S200 -> End\n}}"
    );
    assert_eq!(count_steps_to_goal(&text, Strategy::Adaptive, "reached(S200)"), 202);
}

#[test]
fn search_increments_counters_to_guard_thresholds() {
    // The guards need 1,000 iterations of a 3-step cycle and 20 of an 11-step cycle.
    assert!(count_postman_steps(&read_fixture("counters")) < 3_240);
}

#[test]
fn search_avoids_deadlocks_runtime_errors_and_nontermination() {
    let bounded =
        read_fixture("traps").replace("on wait { n += 1 }", "on wait").replace("1_000_000", "1");
    count_postman_steps(&bounded);
}

#[test]
fn boolean_variables_avoid_state_explosion() {
    let flags = generate_lines(64, |index| format!("var f{index}: bool = {}", index == 0));
    let build_source = |body: String| {
        format!("model Flags {{\n{flags}state A, B\nInvoke -> A\n{body}B -> End\n}}")
    };
    let chained = generate_lines(63, |index| {
        format!("A -> A on e{index} when f{index} {{ f{} = true }}", index + 1)
    }) + "A -> B when f63\n";
    assert_eq!(count_postman_steps(&build_source(chained.clone())), 66);
    assert_eq!(count_steps_to_goal(&build_source(chained), Strategy::Adaptive, "reached(B)"), 66);
    let flag_names: Vec<String> = (1..=60).map(|index| format!("f{index}")).collect();
    let toggles =
        generate_lines(60, |index| format!("A -> A on e{index} {{ f{0} = !f{0} }}", index + 1));
    let independent = build_source(format!("{toggles}A -> B when {}\n", flag_names.join(" && ")));
    assert_eq!(count_postman_steps(&independent), 63);
    assert_eq!(count_steps_to_goal(&independent, Strategy::Adaptive, "reached(B)"), 63);
}

#[test]
fn twelve_regions_are_covered_without_their_product() {
    let format_region = |index: usize| {
        let ring = generate_lines(10, |state| {
            format!("state S{state}\nS{state} -> S{} on e{index}_{state}", (state + 1) % 10)
        });
        format!("model R{index} {{\nInvoke -> S0\n{ring}S5 -> End on stop{index}\n}}")
    };
    let names: Vec<String> = (0..12).map(|index| format!("R{index}")).collect();
    let main =
        format!("model Main {{\nstate All = {}\nInvoke -> All\nAll -> End\n}}", names.join(" | "));
    // Each region traverses its cycle one and a half times.
    assert_eq!(count_postman_steps(&(generate_lines(12, format_region) + &main)), 2 + 12 * 17);
}

const GUARD_TEMPLATE: &str = "model M {
    var n: int = 0
    var count: int = 0
    state A, B
    Invoke -> A
    A -> A on x { count += 2 }
    A -> B on y when GUARD
    A, B -> End
}";

#[test]
fn unsatisfiable_guard_is_explained_under_every_strategy() {
    for strategy in ["random", "most-probable", "by-probability", "postman", "adaptive"] {
        run_model(
            &GUARD_TEMPLATE.replace("GUARD", "n > 5"),
            &["-s", strategy, "--until", "transitions", "-f", "stats"],
        )
        .assert_exit_code(1)
        .assert_stderr_contains(
            "A -> B on y (model.mtl:7): infeasible: its guard is never true: there `n` is always 0",
        )
        .assert_stderr_contains("B -> End (model.mtl:8): infeasible: no test reaches `B`");
    }
}

#[test]
fn uncovered_item_is_infeasible_only_if_proved() {
    let run_with_guard = |guard| {
        run_model(&GUARD_TEMPLATE.replace("GUARD", guard), &["-s", "postman", "-f", "stats"])
            .assert_exit_code(1)
    };
    run_with_guard("count < 0").assert_stderr_contains(
        "infeasible: its guard is never true: there `count` is never below 0",
    );
    run_with_guard("count == 1001").assert_stderr_contains("infeasible");
    let unknown = "model M { observed reply: int\n state A\n Invoke -> A on ask(reply)\n A -> End when reply == 7\n A -> End else }";
    let output = run_model(unknown, &["-s", "postman", "-f", "stats"])
        .assert_stderr_contains("give the observed `reply` a distribution");
    assert_eq!(output.parse_json()["uncovered"][0]["reason"], "not reached");
}

#[test]
fn map_equality_does_not_imply_key_order() {
    for (ty, value_template, map_expression) in [
        ("map<int, int>", "MAP", "x"),
        ("(int, map<int, int>)", "(0, MAP)", "x.1"),
        ("list<map<int, int>>", "[MAP]", "x[0]"),
    ] {
        let [first, equal] =
            ["{ 2: 0 }", "{ 1: 0, 2: 0 }"].map(|map| value_template.replace("MAP", map));
        let text = format!(
            "model M {{ var x: {ty} = {first}; state A
               Invoke -> A {{ for key in 1..2 {{ {map_expression}.insert(key, 0) }} }}
               A -> End on odd when x == {equal} && {map_expression}.keys()[0] == 2
               A -> End on stop }}"
        );
        run_model(&text, &["-s", "postman"])
            .assert_exit_code(0)
            .assert_stderr_contains("3/3 transitions");
    }
}

#[test]
fn uncovered_reason_names_runtime_error() {
    let text = "model M { var n: int = 0\n output o: int\n state A\n Invoke -> A\n A -> A on divide { o = 1 / n }\n A -> End }";
    run_model(text, &["-s", "postman"])
        .assert_exit_code(1)
        .assert_stderr_contains("runtime error at `A -> A on divide`: division by zero");
}

#[test]
fn zero_probability_blocks_random_but_not_postman() {
    let text = "model M { state A\n Invoke -> A\n A -> A on never @ 0\n A -> End }";
    run_model(text, &["--until", "transitions", "-f", "stats"])
        .assert_exit_code(1)
        .assert_stderr_contains("the profile gives it probability 0");
    assert_eq!(count_postman_steps(text), 3);
}

#[test]
fn parallel_edges_guards_and_input_classes_are_respected() {
    let parallel = "model M { state A, B\n Invoke -> A\n A -> B on x\n A -> B on y\n B -> A on z\n * -> End @ 1% }";
    assert_eq!(count_postman_steps(parallel), 5);
    let once = "model M { var n: int = 0\n state Idle\n Invoke -> Idle\n Idle -> Idle on inc when n == 0 { n += 1 }\n Idle -> End }";
    for strategy in [
        Strategy::Random,
        Strategy::MostProbable,
        Strategy::ByProbability,
        Strategy::Postman,
        Strategy::Adaptive,
    ] {
        let suite = generate_and_replay(
            &compile_model(once),
            &Request { strategy, count: Some(20), ..Request::default() },
        );
        assert!(suite.cases.iter().all(|case| case.test.len() <= 3));
    }
    let ids = "model M { input id: int { 1, 2, 3 }\n state Ready\n Invoke -> Ready on e(id)\n Ready -> End }";
    let stats = run_model(ids, &["-s", "adaptive", "--until", "classes", "-f", "stats"])
        .assert_exit_code(0)
        .parse_json();
    assert_eq!(
        (&stats["tests"], &stats["classes"]),
        (&json!(3), &json!({"covered": 3, "total": 3}))
    );
}

#[test]
fn adaptive_suite_varies_with_seed() {
    for text in [include_str!("../../examples/prowell.mtl"), include_str!("../../examples/atm.mtl")]
    {
        let model = compile_model(text);
        let generate_transitions = |seed| {
            let cases = generate_and_replay(
                &model,
                &Request { strategy: Strategy::Adaptive, seed, ..Request::default() },
            )
            .cases;
            cases.iter().flat_map(|case| case.test.transitions().to_vec()).collect::<Vec<_>>()
        };
        assert!((0..5).map(generate_transitions).collect::<HashSet<_>>().len() >= 3);
        assert_eq!(generate_transitions(7), generate_transitions(7));
    }
}

#[test]
fn adaptive_targets_nearer_goal_and_continues_to_requested_size() {
    let atm = include_str!("../../examples/atm.mtl");
    // The four steps insert the card, enter the PIN, check it, and end the test.
    assert_eq!(count_steps_to_goal(atm, Strategy::Adaptive, "reached(Menu) or pairs"), 4);
    for strategy in [Strategy::Postman, Strategy::Adaptive] {
        assert!((300..330).contains(&count_steps_to_goal(
            atm,
            strategy,
            "transitions and steps >= 300"
        )));
    }
    assert_eq!(
        run_model(atm, &["-s", "adaptive", "-n", "25", "-f", "stats"])
            .assert_exit_code(0)
            .parse_json()["tests"],
        25
    );
    let unsatisfiable = GUARD_TEMPLATE.replace("GUARD", "n > 5");
    run_model(&unsatisfiable, &["-s", "adaptive", "--until", "reached(B) or steps >= 50"])
        .assert_exit_code(0);
    run_model(&unsatisfiable, &["-s", "adaptive", "--until", "reached(B) and steps >= 1e12"])
        .assert_exit_code(1);
}

#[test]
fn search_covers_conditional_requirement() {
    let text = "model M {
        input x: int { 0..1_000_000 }
        observed reply: int { 0..10 }
        state A
        Invoke -> A
        A -> A on ask(x, reply) { if x == 4711 { expect reply < 10 covers \"R\" } }
        A -> End
    }";
    run_model(text, &["-s", "adaptive", "--until", "requirements"])
        .assert_exit_code(0)
        .assert_stderr_contains("1/1 requirements");
}

#[test]
fn item_beyond_max_length_is_reported_infeasible() {
    let text = GUARD_TEMPLATE.replace("GUARD", "count == 8");
    let run_with_max_length =
        |max_length| run_model(&text, &["-s", "postman", "--max-length", max_length]);
    run_with_max_length("7").assert_exit_code(0);
    run_with_max_length("6")
        .assert_exit_code(1)
        .assert_stderr_contains("on y (model.mtl:7): infeasible: no test within `--max-length` 6");
    run_with_max_length("2")
        .assert_exit_code(1)
        .assert_stderr_contains("infeasible: a test that covers it has at least 3 steps");
}

#[test]
fn truncated_test_satisfies_guards_to_reach_end() {
    let text = "model M {
        input code: int { 0..10_000_000 }
        state A, B
        Invoke -> A
        A -> B on enter(code)
        B -> End when code == 7319
        B -> A else
    }";
    for strategy in [Strategy::Random, Strategy::MostProbable] {
        let request =
            Request { strategy, max_steps: Some(50), count: Some(3), ..Request::default() };
        assert!(
            generate_and_replay(&compile_model(text), &request)
                .cases
                .iter()
                .all(|case| case.test.len() < 60)
        );
    }
}

#[test]
fn find_path_starts_at_current_configuration() {
    let model = compile_model(&read_fixture("lock"));
    let generator = Generator::new(&model, &model.default_profile);
    let (mut machine, mut test) = (generator.create_machine(), Trace::default());
    machine.start(mtl::ir::RootId(0), &mut test).unwrap();
    let open = model.find_state("Open").unwrap();
    for step_spec in generator.search.find_path(&machine, CoverageItem::State(open)).unwrap() {
        machine.replay_step(&step_spec, &mut test).unwrap();
    }
    assert_eq!((machine.state(), test.len()), (open, 402));
}

#[test]
fn probability_mass_is_exact_or_absent() {
    let build_source = |guard: &str| {
        format!(
            "model M {{\ninput x: float {{ 0.0..10.0 }}\nstate A\nInvoke -> A on e(x)\nA -> End when {guard}\nA -> End else\n}}"
        )
    };
    let options = ["-s", "by-probability", "-n", "1", "-f", "stats"];
    let probability_mass = run_model(&build_source("x < 7.5"), &options)
        .assert_stderr_contains("75% of all use")
        .parse_json()["share_of_use"]
        .as_f64();
    assert!((probability_mass.unwrap() - 0.75).abs() < 1e-12);
    let unknown = run_model(&build_source("x * x < 50.0"), &options)
        .assert_exit_code(0)
        .assert_stderr_contains("is unknown");
    assert_eq!(unknown.parse_json()["share_of_use"], json!(null));
}

#[test]
fn estimated_order_includes_both_outcomes_of_modulo_guard() {
    for size in [1_000_000, 1 << 20, 99_999] {
        let text = format!(
            "model M {{ input x: int {{ 0..{size} }}
            Invoke on e(x) @ 90% {{ -> End when x % 2 == 0; -> End else }}; Invoke -> End on q }}"
        );
        let tests = run_model(&text, &["-s", "by-probability", "-n", "3", "-f", "jsonl"])
            .parse_json_lines();
        let events: Vec<_> = tests.iter().map(|test| test["steps"][0]["event"].clone()).collect();
        assert_eq!(events, ["e", "e", "q"]);
    }
}

#[test]
fn guard_is_covered_after_counter_overshoots() {
    assert!(count_postman_steps(&read_fixture("ring")) >= 85);
}

#[test]
fn partial_suite_does_not_report_goal_as_met() {
    // Each test takes one of the three transitions.
    let text = "model M { Invoke -> End on a; Invoke -> End on b; Invoke -> End on c }";
    for (option, value, is_met) in
        [("-n", "2", false), ("-n", "3", true), ("--only", "1", false), ("--shard", "1/2", true)]
    {
        for strategy in ["postman", "adaptive"] {
            let output = run_model(text, &["-s", strategy, "-f", "stats", option, value])
                .assert_exit_code(0);
            assert_eq!(output.parse_json()["goal"]["met"], is_met, "{option} {value}");
        }
    }
}

#[test]
fn unattainable_goal_stops_early_with_specific_reason() {
    let text = "model M { Invoke -> End }";
    run_model(text, &["-s", "postman", "--until", "transitions >= 5"])
        .assert_exit_code(1)
        .assert_stderr_contains("1 test, 1 step")
        .assert_stderr_contains("are infeasible");
    run_model(text, &["-s", "most-probable", "--until", "tests >= 3"])
        .assert_exit_code(1)
        .assert_stderr_contains("no more tests");
}

#[test]
fn probability_is_accurate_in_far_tail_and_narrow_interval() {
    // For the standard normal survival function Q, Q(50.01) / Q(50) is
    // `exp(-(50.01² - 50²) / 2) * 50 / 50.01`, to within 2e-7.
    let tail_probability = 1.0 - (-0.50005f64).exp() * 50.0 / 50.01;
    for (class, guard, probability) in [
        ("float { normal(0.0, 1.0) in 50.0..60.0 }", "x < 50.01", tail_probability),
        ("float { normal(0.0, 1.0) in ..-50.0 }", "x > -50.01", tail_probability),
        ("int { normal(100, 1) in 0..=10 }", "x < 10", 0.0),
        ("int { normal(0, 4000000000000000000) in 1..=8 }", "x < 3", 0.25),
        ("float { exponential(1e20) in 1.0..5.0 }", "x < 2.0", 0.25),
    ] {
        let text = format!(
            "model M {{ input x: {class}; Invoke on e(x) {{ -> End when {guard}; -> End else }} }}"
        );
        let tests = run_model(&text, &["-s", "by-probability", "-f", "jsonl"]).parse_json_lines();
        assert_eq!(tests.len(), 2, "{class}");
        for (test, expected) in tests.iter().zip([1.0 - probability, probability]) {
            let actual = test["probability"].as_f64().unwrap();
            assert!((actual - expected).abs() < 1e-6, "{class}: {actual}");
        }
    }
}

#[test]
fn step_over_operation_limit_does_not_block_other_steps() {
    // Each iteration of `heavy` scans 1,000,001 items, so a shared budget would leave too little
    // for `light`.
    let text = "model M { const ROW = [0].repeat(1000000); var _k = false; state A, B
        Invoke -> A
        A -> A on heavy { for i in 0..200 { _k = ROW.contains(i - i) } }
        A -> B on light { for i in 0..2 { _k = ROW.contains(i - i) } }
        A -> End on quit; B -> End }";
    let stats = run_model(text, &["-s", "postman", "-f", "stats"]).assert_exit_code(1).parse_json();
    assert_eq!(stats["transitions"]["covered"], 4);
    assert_eq!(stats["uncovered"][0]["event"], "heavy");
}

#[test]
fn action_operations_count_toward_search_budget() {
    // Proving `never` infeasible visits 3,000 configurations. With 50 iterations, each takes 50
    // million operations.
    let build_source = |iteration_count: u32| {
        format!(
            "model M {{ const ROW = [0].repeat(1000000); var _k = false; var a = 0; var b = 0; state A
            Invoke -> A
            A -> A on count when a < 3000 {{ a += 1; b += 1; for i in 0..{iteration_count} {{ _k = ROW.contains(i - i) }} }}
            A -> End on never when a != b; A -> End on quit }}"
        )
    };
    for (iteration_count, reason) in [(0, "infeasible"), (50, "not reached")] {
        let stats = run_model(&build_source(iteration_count), &["-s", "postman", "-f", "stats"])
            .parse_json();
        assert_eq!(stats["transitions"]["covered"], 3);
        assert_eq!(stats["uncovered"][0]["reason"], reason);
    }
}

#[test]
fn successor_enumeration_shares_one_budget() {
    // Each of the 200 transitions has 90,000 outcomes, each with a different successor
    // configuration.
    let transitions =
        generate_lines(200, |index| format!("A -> A on e{index}(x, y) {{ k = x * 300 + y }}"));
    let text = format!(
        "model M {{ var k = 0; input x: int {{ 0..300 }}; input y: int {{ 0..300 }}; state A
        Invoke -> A\n{transitions}A -> End when k * k == 2; A -> End on quit }}"
    );
    let stats =
        run_model(&text, &["-s", "postman", "-f", "stats"]).assert_exit_code(1).parse_json();
    assert_eq!(stats["transitions"]["covered"], 202);
}

#[test]
fn search_budget_allows_one_pass_through_expensive_steps() {
    let expensive_loop = "for i in 0..90 { _k = ROW.contains(i - i) }";
    let chain = generate_lines(40, |index| {
        format!(
            "state S{index}; S{index} -> S{} when n == {index} {{ n += 1; {expensive_loop} }}",
            index + 1
        )
    });
    let text = format!(
        "model M {{ const ROW = [0].repeat(1000000); var _k = false; var n = 0
        Invoke -> S0\n{chain}state S40; S40 -> End }}"
    );
    assert_eq!(count_steps_to_goal(&text, Strategy::Adaptive, "reached(S1)"), 42);
}

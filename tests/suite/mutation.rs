//! Tests mutation analysis and the strategy `mutation`. The reference implementation applies each
//! mutant's description to the source text, compiles the result, and searches the product automaton
//! of the model and the mutant by brute force.

use crate::support::{TempProject, compile_model, generate_tests};
use mtl::generate::{Case, Request, Strategy};
use mtl::interp::{Configuration, Machine, Program, StepSpec, Trace};
use mtl::ir::{Model, RootId, Value};
use mtl::mutate::{Mutant, MutantSet, MutantStatus, MutationOperator, Scorer};
use mtl::random::SeededRng;
use std::collections::HashSet;
use std::fmt::Write;

/// An event with its input, and the value of the only output.
#[derive(Clone, PartialEq)]
struct Exchange {
    event: Option<String>,
    input: Option<Value>,
    output: Option<Value>,
}

fn read_exchange(model: &Model, step: mtl::generate::Step) -> Exchange {
    Exchange {
        event: step.event(model).map(str::to_owned),
        input: step.inputs(model).next().map(|(_, input)| input.value.clone()),
        output: step.outputs(model).next().map(|(_, output)| output.value.clone()),
    }
}

/// Returns the exchange and the target of each step from `source`, for every value of the input `x`
/// of [`generate_model_text`]. Each target has all variables except `n` reset to 0.
fn list_successors(
    machine: &mut Machine,
    source: &Configuration,
) -> Vec<(Exchange, Configuration)> {
    let model = machine.model();
    let input = model.variable_ids().find(|&id| model[id].name == "x").unwrap();
    let mut successors = Vec::new();
    for transition in model.transition_ids() {
        machine.restore_configuration(source);
        let choice = model[transition].choice;
        let value_count = if model[choice].stimuli().is_empty() { 1 } else { 3 };
        for value in (0..value_count)
            .filter(|_| model.choices_of(source.states().next().unwrap()).contains(&choice))
        {
            let values = vec![(input, Value::Int(value))];
            let (spec, mut trace) =
                (StepSpec { values, ..StepSpec::from_transition(transition) }, Trace::default());
            machine.restore_configuration(source);
            if machine.replay_step(&spec, &mut trace).is_ok() {
                let exchange = read_exchange(model, trace.last().unwrap());
                for id in model.variable_ids().filter(|&id| model[id].name != "n") {
                    machine.set(id, Value::Int(0));
                }
                successors.push((exchange, machine.save_configuration()));
            }
        }
    }
    successors
}

/// Returns the targets of the steps from `sources` that have the event and the input of `expected`,
/// and also its output if it has one.
fn advance_mutant(
    machine: &mut Machine,
    sources: &[Configuration],
    expected: &Exchange,
) -> Vec<Configuration> {
    let mut targets = Vec::new();
    for (actual, target) in sources.iter().flat_map(|source| list_successors(machine, source)) {
        let is_correct = (&actual.event, &actual.input) == (&expected.event, &expected.input)
            && (expected.output.is_none() || actual.output == expected.output);
        if is_correct && !targets.contains(&target) {
            targets.push(target);
        }
    }
    targets.sort_by_cached_key(|target| format!("{target:?}"));
    targets
}

fn start_machine(machine: &mut Machine) -> Configuration {
    machine.start(RootId(0), &mut Trace::default()).unwrap();
    machine.save_configuration()
}

fn is_killed_by_tests(model: &Model, mutant: &mut Machine, tests: &[Case]) -> bool {
    tests.iter().any(|case| {
        let start = vec![start_machine(mutant)];
        let exchanges = case.test.steps().map(|step| read_exchange(model, step));
        exchanges
            .fold(start, |sources, exchange| advance_mutant(mutant, &sources, &exchange))
            .is_empty()
    })
}

fn is_killable(original: &mut Machine, mutant: &mut Machine) -> bool {
    let mut stack = vec![(start_machine(original), vec![start_machine(mutant)])];
    let mut visited = HashSet::new();
    while let Some((source, mutant_sources)) = stack.pop() {
        for (exchange, target) in list_successors(original, &source) {
            let pair = (target, advance_mutant(mutant, &mutant_sources, &exchange));
            if pair.1.is_empty() {
                return true;
            }
            stack.extend(visited.insert(pair.clone()).then_some(pair));
        }
    }
    false
}

/// Returns `text` with the change that the description of `mutant` states.
fn apply_description(text: &str, mutant: &Mutant) -> String {
    let range = mutant.span.start as usize - 1..mutant.span.end as usize - 1;
    let (construct, quoted) = (&text[range.clone()], Vec::from_iter(mutant.description.split('`')));
    let replacement = match mutant.operator() {
        MutationOperator::Target => {
            construct.replacen(&format!("-> {}", quoted[1]), &format!("-> {}", quoted[3]), 1)
        }
        MutationOperator::Output => format!("{construct} + 1"),
        MutationOperator::Assignment => "let _unused = 0".to_owned(),
        _ => construct.replacen(quoted[1], quoted[3], 1),
    };
    assert_ne!(replacement, construct, "{}", mutant.description);
    [&text[..range.start], &replacement, &text[range.end..]].concat()
}

/// Returns a model that may be partial and nondeterministic, and in which every test can end.
fn generate_model_text(rng: &mut SeededRng) -> String {
    let mut select = |options: &[&'static str]| options[rng.sample_index(options.len())];
    let mut text = "model M {\nvar n = 0\ninput x: int { 0..3 }\noutput y: int\nstate A, B\n\
        Invoke -> A\nA -> B on go\nB -> A on go\nA, B -> End on quit\n"
        .to_owned();
    let actions =
        ["{ y = n }", "{ n = (n + 1) % 3 }", "{ n = 0; y = 1 }", "{ if n == 2 { y = 0 } }", ""];
    for _ in 0..3 {
        let guard = select(&["", "when n < 2", "when n != 1", "when n == 0 || n > 1"]);
        let (sources, target, event) =
            (select(&["A", "B", "A, B"]), select(&["A", "B"]), select(&["a", "b"]));
        writeln!(text, "{sources} -> {target} on {event} {guard} {}", select(&actions)).unwrap();
    }
    let guard = select(&["x <= n", "x > 0 && n < 2", "x == 1"]);
    let (first, second) = (select(&actions), select(&["{ n = x }", "{ y = x }"]));
    text + &format!("B on put(x) {{\n-> A when {guard} {first}\n-> B else {second}\n}}\n}}\n")
}

fn score_tests(model: &Model, tests: &[Case]) -> Vec<(Mutant, MutantStatus)> {
    let mutants = MutantSet::new(model, usize::MAX);
    let mut scorer = Scorer::new(&mutants);
    tests.iter().for_each(|case| scorer.add_test(&case.test).unwrap());
    scorer.classify_survivors();
    scorer.build_report().mutants
}

fn generate_suite(model: &Model, strategy: Strategy, count: Option<u64>) -> Vec<Case> {
    generate_tests(
        model,
        &model.default_profile,
        &Request { strategy, count, ..Request::default() },
    )
}

/// Returns the status of each mutant with `description` after the strategy `mutation`.
fn list_statuses(text: &str, description: &str) -> Vec<MutantStatus> {
    let model = compile_model(text);
    let mutants = score_tests(&model, &generate_suite(&model, Strategy::Mutation, None));
    let matching = mutants.into_iter().filter(|(mutant, _)| mutant.description == description);
    matching.map(|(_, status)| status).collect()
}

#[test]
fn statuses_on_random_models_match_brute_force() {
    let mut seen_statuses = HashSet::new();
    for seed in 0..12 {
        let text = generate_model_text(&mut SeededRng::new(seed, 0));
        let model = compile_model(&text);
        let program = Program::new(&model);
        let random_tests = generate_suite(&model, Strategy::Random, Some(4));
        let mutation_tests = generate_suite(&model, Strategy::Mutation, None);
        for (mutant, status) in score_tests(&model, &random_tests) {
            // The checker rejects a wrong target that leaves a state unreachable.
            let Some(mutated) = mtl::check::text(&apply_description(&text, &mutant)).1.model else {
                assert_eq!(mutant.operator(), MutationOperator::Target);
                continue;
            };
            let mutated_program = Program::new(&mutated);
            let machine = &mut Machine::new(&mutated_program, &mutated.default_profile);
            let context = format!("{} at {:?} in\n{text}", mutant.description, mutant.span);
            if is_killed_by_tests(&model, machine, &random_tests) {
                assert_eq!(status, MutantStatus::Killed, "{context}");
            } else if is_killable(&mut Machine::new(&program, &model.default_profile), machine) {
                assert_eq!(status, MutantStatus::Killable, "{context}");
            } else {
                assert!(status.is_unkillable(), "{status:?}: {context}");
            }
            assert_eq!(
                is_killed_by_tests(&model, machine, &mutation_tests),
                !status.is_unkillable(),
                "{context}"
            );
            seen_statuses.insert(status.name());
        }
    }
    assert_eq!(seen_statuses, ["killed", "killable", "equivalent", "nondeterministic"].into());
}

#[test]
fn strategy_on_random_mealy_machines_kills_every_single_fault() {
    const STATE_COUNT: usize = 5;
    /// Indexed by state and input: the target and the output.
    type Table = [[(usize, usize); 2]; STATE_COUNT];
    let are_equivalent = |expected: &Table, actual: &Table| {
        let (mut stack, mut visited) = (vec![(0, 0)], HashSet::new());
        while let Some((left, right)) = stack.pop() {
            for (left, right) in expected[left].iter().zip(&actual[right]) {
                if left.1 != right.1 {
                    return false;
                }
                stack.extend(visited.insert((left.0, right.0)).then_some((left.0, right.0)));
            }
        }
        true
    };
    for seed in 0..10 {
        let mut rng = SeededRng::new(seed, 1);
        let table: Table = std::array::from_fn(|state| {
            [(state + 1).min(STATE_COUNT - 1), rng.sample_index(STATE_COUNT)]
                .map(|target| (target, rng.sample_index(2)))
        });
        let mut text =
            "model M {\noutput y: int\nstate S0, S1, S2, S3, S4\nInvoke -> S0\n* -> End @ 1%\n"
                .to_owned();
        for (state, row) in table.iter().enumerate() {
            for (input, (target, output)) in row.iter().enumerate() {
                writeln!(text, "S{state} -> S{target} on e{input} {{ y = {output} }}").unwrap();
            }
        }
        let model = compile_model(&(text + "}"));
        let tests = generate_suite(&model, Strategy::Mutation, None);
        assert!(
            tests
                .iter()
                .all(|case| model.is_final(model[case.test.last().unwrap().transition].target))
        );
        let list_outputs = |table: &Table, case: &Case| -> Vec<usize> {
            let inputs = case.test.steps().filter_map(|step| step.event(&model));
            let run_input = |state: &mut usize, event| {
                let output;
                (*state, output) = table[*state][usize::from(event == "e1")];
                Some(output)
            };
            inputs.scan(0, run_input).collect()
        };
        for (state, input) in (0..STATE_COUNT).flat_map(|state| [(state, 0), (state, 1)]) {
            let (target, output) = table[state][input];
            for fault in (0..STATE_COUNT).map(|wrong| (wrong, output)).chain([(target, 1 - output)])
            {
                let mut faulty = table;
                faulty[state][input] = fault;
                let is_killed = tests
                    .iter()
                    .any(|case| list_outputs(&table, case) != list_outputs(&faulty, case));
                assert_eq!(is_killed, !are_equivalent(&table, &faulty), "{table:?}, {faulty:?}");
            }
        }
    }
}

#[test]
fn strategy_with_large_ranges_finds_boundary_values() {
    let text = "model M {
        var total = 0
        input amount: int { 0..1000000 }
        output over: bool
        state A, B
        Invoke -> A on add(amount) { total = amount + 17 }
        A -> B on add(amount) { over = total + 3 * amount > 2000003 }
        B -> End on quit
    }";
    for description in [
        "`>` is replaced by `>=`",
        "`17` is replaced by `18`",
        "`2000003` is replaced by `2000002`",
    ] {
        assert_eq!(list_statuses(text, description), [MutantStatus::Killed], "{description}");
    }
}

#[test]
fn strategy_with_deep_counter_propagates_infection() {
    let text = "model M {
        var n = 0
        input step: int { 0..1000000 }
        output full: bool
        state A
        Invoke -> A
        A -> A on add(step) when n < 70 { n += 1; full = n >= 60 && step >= 0 }
        A -> End on quit
    }";
    let model = compile_model(text);
    let mutants = score_tests(&model, &generate_suite(&model, Strategy::Mutation, None));
    let find_status = |description| {
        mutants.iter().find(|(mutant, _)| mutant.description == description).unwrap().1
    };
    assert_eq!(find_status("`60` is replaced by `61`"), MutantStatus::Killed);
    // No test kills this mutant, but `step` has too many values for a proof.
    assert_eq!(find_status("`70` is replaced by `71`"), MutantStatus::Undecided);
}

#[test]
fn output_within_tolerance_kills_no_mutant() {
    let text = "model M {
        var level = 10
        output y: int within 1
        Invoke -> End on read { y = level }
    }";
    assert_eq!(list_statuses(text, "`10` is replaced by `11`"), [MutantStatus::Equivalent]);
    assert_eq!(list_statuses(text, "`y` is too high by 2"), [MutantStatus::Killed]);
}

#[test]
fn dropped_assignment_of_held_output_with_same_value_is_equivalent() {
    let text = "model M {\noutput lit = false held\nInvoke -> End on off { lit = false }\n}";
    let description = "this update of `lit` is dropped";
    assert_eq!(list_statuses(text, description), [MutantStatus::Equivalent]);
    assert_eq!(list_statuses(&text.replace(" held", ""), description), [MutantStatus::Killed]);
}

#[test]
fn output_overwritten_by_silent_step_is_not_compared() {
    let text =
        "model M {\noutput y: int\nstate A\nInvoke -> A on go { y = 1 }\nA -> End { y = 5 }\n}";
    assert_eq!(
        list_statuses(text, "`y` is too high by 1"),
        [MutantStatus::Equivalent, MutantStatus::Killed]
    );
}

#[test]
fn violated_invariant_kills_no_mutant() {
    let text = "model M {
        var n = 0
        output y: int
        state A { invariant n == 0 }
        Invoke -> A on go { y = 1 }
        A -> End on quit
    }";
    assert_eq!(list_statuses(text, "`0` is replaced by `1`"), [MutantStatus::Equivalent]);
}

#[test]
fn expect_kills_only_if_it_determines_observed_value() {
    let text = "model M {
        var n = 7
        observed reported: int
        Invoke -> End on read(reported) { expect reported == n }
    }";
    let description = "`7` is replaced by `8`";
    assert_eq!(list_statuses(text, description), [MutantStatus::Killed]);
    assert_eq!(list_statuses(&text.replace("==", "<="), description), [MutantStatus::Undecided]);
}

#[test]
fn kill_after_decisive_observed_value_is_conditional() {
    let text = "model M {
        observed paid: bool { true, false }
        output y: int
        Invoke on pay(paid) { -> End when paid { y = 1 }; -> End else { y = 5 } }
    }";
    assert_eq!(list_statuses(text, "`y` is too high by 1"), [MutantStatus::ConditionallyKilled; 2]);
}

#[test]
fn construct_with_several_instances_has_one_mutant() {
    let text = "output y: int
        model Part { Invoke -> End on go { y = 1 } }
        model M { state P = Part; state Q = Part; Invoke -> P; P -> Q; Q -> End }";
    assert_eq!(list_statuses(text, "`y` is too high by 1"), [MutantStatus::Killed]);
    assert_eq!(list_statuses(text, "the target `P` is replaced by `Q`"), [MutantStatus::Killed]);
}

const LIMIT_MODEL: &str = "model M {
    input x: int { 450..550 }
    output y: bool
    state A
    Invoke -> A
    A -> End on put(x) { y = x < 500 }
    A -> End on skip
}";

#[test]
fn command_scores_saved_tests_and_applies_min_score() {
    let project = TempProject::with_model(LIMIT_MODEL);
    let generated = project.run_mtl(&["run", "model.mtl", "-s", "mutation", "-f", "jsonl"]);
    project.write(
        "tests.jsonl",
        generated.assert_exit_code(0).assert_stderr_contains("(100%)").stdout,
    );
    let arguments =
        ["mutate", "model.mtl", "--saved", "tests.jsonl", "--min-score", "100", "-f", "json"];
    assert_eq!(project.run_mtl(&arguments).assert_exit_code(0).parse_json()["score"], 1.0);
    // No single value of `x` kills both `x < 499` and `x < 501`.
    let partial = project.run_mtl(&[&arguments[..], &["-n", "1"]].concat()).assert_exit_code(1);
    let survivors = partial.parse_json()["survivors"].as_array().unwrap().clone();
    assert!(survivors.iter().any(|mutant| mutant["source"] == "500" && mutant["line"] == 6));
}

#[test]
fn strategy_with_selection_scores_only_selected_tests() {
    let project = TempProject::with_model(LIMIT_MODEL);
    for options in [["-n", "1"], ["--only", "2"], ["--shard", "1/2"], ["--max-length", "2"]] {
        let run_command = |command, format| {
            let arguments = [command, "model.mtl", "-s", "mutation", "--seed", "1", "-f", format];
            project.run_mtl(&[&arguments[..], &options].concat()).assert_exit_code(0).parse_json()
        };
        let (summary, report) = (run_command("run", "stats"), run_command("mutate", "json"));
        assert_eq!(summary["mutation"]["survivors"], report["survivors"]);
        assert_eq!(report["survived"] == 0, options[0] == "--max-length");
    }
    project
        .run_mtl(&["run", "model.mtl", "-s", "mutation", "--max-length", "1"])
        .assert_exit_code(1)
        .assert_stderr_contains("no test was found that reaches `End` in 1 step");
}

#[test]
fn command_warns_about_sample_and_missing_outputs() {
    TempProject::with_model(LIMIT_MODEL)
        .run_mtl(&["mutate", "model.mtl", "--max-mutants", "5"])
        .assert_exit_code(0)
        .assert_stderr_contains("a uniform sample: 5 of");
    TempProject::with_model("model M { state A; Invoke -> A on go; A -> End on quit }")
        .run_mtl(&["mutate", "model.mtl"])
        .assert_exit_code(0)
        .assert_stderr_contains("the model has no outputs");
}

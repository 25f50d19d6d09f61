//! Compares the coverage of `mcdc`, `holds` and combinations on random models with counts that are
//! computed from the definitions. `MTL_MODELS=N` sets the number of seeds.

use crate::brute_force::{ModelStyle, generate_random_model};
use crate::covering::generate_and_replay;
use mtl::file_system::OsFileSystem;
use mtl::generate::{Coverage, CoverageKind, Generator, Goal, Request, Strategy, UncoveredReason};
use mtl::interp::{Machine, NoSystem, StepDetail, StepSpec, Trace};
use mtl::ir::*;
use mtl::project::Project;
use mtl::random::SeededRng;
use mtl::source::Span;
use std::collections::{BTreeSet, HashSet};

const GOAL: &str = "mcdc and holds(n == 2 && !flag) and holds(m + n == 3)";

const MAX_WALK_STEPS: usize = 15;

fn list_seeds() -> std::ops::Range<u64> {
    0..std::env::var("MTL_MODELS").map_or(16, |count| count.parse().unwrap())
}

/// Returns the model of `text`, instrumented for `goal`, and the parsed goal. Returns `None` if
/// `text` has errors.
fn load_model(text: &str, goal: &str) -> Option<(Model, Goal)> {
    let outcome =
        Project::load_text("model.mtl".as_ref(), text.into(), &OsFileSystem, &Default::default());
    let mut project: Project = outcome.result.ok()?;
    let goal = project.parse_goal(goal).unwrap();
    Some((project.model, goal))
}

/// Takes up to [`MAX_WALK_STEPS`] uniformly selected moves, and stops at a runtime error.
fn walk_randomly(machine: &mut Machine, rng: &mut SeededRng) -> Trace {
    let (mut test, mut moves) = (Trace::default(), Vec::new());
    machine.start(RootId(0), &mut test).unwrap();
    while test.len() < MAX_WALK_STEPS && machine.list_moves(&mut moves).is_ok() && !moves.is_empty()
    {
        let selected_move = moves[rng.sample_index(moves.len())];
        if machine.fire(selected_move, rng, &mut NoSystem, &mut test).is_err() {
            break;
        }
    }
    test
}

fn list_leaves(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Apply(Operator::And | Operator::Or | Operator::Not, operands) => {
            operands.iter().flat_map(list_leaves).collect()
        }
        _ => vec![expr],
    }
}

/// Evaluates `expr` with short circuits, and calls `get_leaf` for each leaf that is evaluated.
fn evaluate_tree(expr: &Expr, get_leaf: &mut dyn FnMut(&Expr) -> bool) -> bool {
    match &expr.kind {
        ExprKind::Apply(Operator::And, terms) => {
            terms.iter().all(|term| evaluate_tree(term, get_leaf))
        }
        ExprKind::Apply(Operator::Or, terms) => {
            terms.iter().any(|term| evaluate_tree(term, get_leaf))
        }
        ExprKind::Apply(Operator::Not, terms) => !evaluate_tree(&terms[0], get_leaf),
        _ => get_leaf(expr),
    }
}

/// The covered outcomes, each as the span of its condition and its value.
type Outcomes = HashSet<(Span, bool)>;

/// Returns the value of `guard`. Adds to `outcomes` each evaluated condition whose negation alone
/// changes that value, for some values of the conditions that short-circuiting skipped.
fn evaluate_guard(machine: &mut Machine, guard: &Expr, outcomes: &mut Outcomes) -> bool {
    let mut evaluated = Vec::new();
    let result = evaluate_tree(guard, &mut |leaf| {
        let value = machine.evaluate(leaf).unwrap() == Value::Bool(true);
        evaluated.push((leaf.span, value));
        value
    });
    let leaves = list_leaves(guard);
    for &(span, value) in &evaluated {
        let changes_result = |skipped_values: u32| {
            result
                != evaluate_tree(guard, &mut |leaf| {
                    let index = leaves.iter().position(|other| other.span == leaf.span).unwrap();
                    let known = evaluated.iter().find(|(other, _)| *other == leaf.span);
                    known.map_or(skipped_values >> index & 1 == 1, |(_, value)| {
                        value ^ (leaf.span == span)
                    })
                })
        };
        if (0..1 << leaves.len()).any(changes_result) {
            outcomes.insert((span, value));
        }
    }
    result
}

/// Evaluates `guards` by priority class (`Pool`), up to the first class with a true or absent
/// guard, and adds their outcomes to `outcomes`.
fn evaluate_pools(
    machine: &mut Machine,
    guards: &[(Pool, Option<&Expr>)],
    outcomes: &mut Outcomes,
) {
    for pool in [Pool::Urgent, Pool::Ordinary, Pool::Else] {
        let members = guards.iter().filter(|(other, _)| *other == pool);
        let enabled = members.filter(|(_, guard)| {
            guard.is_none_or(|guard| evaluate_guard(machine, guard, outcomes))
        });
        if enabled.count() > 0 {
            return;
        }
    }
}

/// Replays `test` of a model with one region. Adds its MC/DC outcomes to `outcomes`, and the index
/// of each `holds` of [`GOAL`] that it satisfies to `met_conditions`.
fn count_by_replay(
    machine: &mut Machine,
    test: &Trace,
    outcomes: &mut Outcomes,
    met_conditions: &mut HashSet<usize>,
) {
    let (model, mut replayed) = (machine.model(), Trace::default());
    let evaluate_state = |machine: &mut Machine, outcomes: &mut Outcomes| {
        let choices = model.choices_of(machine.state()).iter().map(|&id| &model[id]);
        evaluate_pools(
            machine,
            &Vec::from_iter(choices.map(|choice| (choice.pool, choice.guard()))),
            outcomes,
        );
    };
    machine.start(RootId(0), &mut replayed).unwrap();
    evaluate_state(machine, outcomes);
    for step in test.steps() {
        let before = machine.save_configuration();
        for (variable, value) in step.details.iter().filter_map(StepDetail::variable) {
            machine.set(variable, value.clone());
        }
        let branches = model[model[step.transition].choice].transitions.iter();
        evaluate_pools(
            machine,
            &Vec::from_iter(branches.map(|id| (model[id].pool, model[id].guard()))),
            outcomes,
        );
        machine.restore_configuration(&before);
        machine.replay_step(&StepSpec::from(step), &mut replayed).unwrap();
        evaluate_state(machine, outcomes);
        let [n, m, flag] = ["n", "m", "flag"].map(|name| {
            let variable = model.variable_ids().find(|&id| model[id].name == name).unwrap();
            machine.get(variable).as_i64().unwrap()
        });
        met_conditions.extend((n == 2 && flag == 0).then_some(0));
        met_conditions.extend((m + n == 3).then_some(1));
    }
}

#[test]
fn mcdc_and_holds_coverage_matches_definition() {
    let mut outcome_count = 0;
    for seed in list_seeds() {
        let text = generate_random_model(seed, ModelStyle::Guarded)
            .replace(" && ", " && (flag || !(n > 1 && m < 2)) && ");
        let Some((model, _)) = load_model(&text, GOAL) else {
            continue;
        };
        let generator = Generator::new(&model, &model.default_profile);
        let (mut machine, mut rng) = (generator.create_machine(), SeededRng::new(seed, 0));
        let mut coverage = Coverage::new(&model, false);
        let (mut outcomes, mut met_conditions) = (Outcomes::new(), HashSet::new());
        for _ in 0..8 {
            let test = walk_randomly(&mut machine, &mut rng);
            coverage.add_test(&test, &mut Vec::new());
            count_by_replay(&mut machine, &test, &mut outcomes, &mut met_conditions);
            let covered =
                coverage.items(CoverageKind::Mcdc).filter(|&item| coverage.contains(item));
            let covered =
                covered.map(|item| (item.span(&model), item.format_name(&model).ends_with("true")));
            assert_eq!(covered.collect::<Outcomes>(), outcomes, "seed {seed}:\n{text}");
            assert_eq!(
                coverage.covered_count(CoverageKind::Holds),
                met_conditions.len() as u64,
                "seed {seed}:\n{text}"
            );
        }
        outcome_count += outcomes.len();
    }
    assert!(outcome_count > 0);
}

#[test]
fn adaptive_covers_every_probe_that_random_tests_hit() {
    let mut checked_count = 0;
    for (seed, style) in
        list_seeds().zip([ModelStyle::Guarded, ModelStyle::Composed].into_iter().cycle())
    {
        let text = generate_random_model(seed, style);
        let Some((model, goal)) = load_model(&text, GOAL) else {
            continue;
        };
        let generator = Generator::new(&model, &model.default_profile);
        let (mut machine, mut rng) = (generator.create_machine(), SeededRng::new(seed, 0));
        let mut random_coverage = Coverage::new(&model, false);
        let mut has_runtime_error = false;
        for _ in 0..100 {
            let test = walk_randomly(&mut machine, &mut rng);
            has_runtime_error |= test.len() < MAX_WALK_STEPS && !machine.has_ended();
            if test
                .last()
                .is_some_and(|step| Some(model[step.transition].target) == model.instances[0].end)
            {
                random_coverage.add_test(&test, &mut Vec::new());
            }
        }
        // Runtime errors prevent proofs, so the searches would use their whole budgets.
        if has_runtime_error {
            continue;
        }
        checked_count += 1;
        let request =
            Request { strategy: Strategy::Adaptive, seed, until: Some(goal), ..Request::default() };
        for (item, reason) in generate_and_replay(&model, &request).uncovered {
            let is_excusable = item.kind() == CoverageKind::Transitions
                && !matches!(reason, UncoveredReason::Infeasible(_));
            let name = item.format_name(&model);
            assert!(
                is_excusable || !random_coverage.contains(item),
                "seed {seed}: {name}: {reason:?}\n{text}"
            );
        }
    }
    assert!(checked_count > 0);
}

/// An event, and class names that each start with the name of their input.
type NamedCombination = (String, Vec<String>);

/// Adds to `subsets` each subset of `row` that the goal `combinations(strength)` counts. `row` has
/// one class name for each input of `event`.
fn add_subsets(
    event: &str,
    row: &[String],
    strength: usize,
    subsets: &mut BTreeSet<NamedCombination>,
) {
    let size = strength.min(row.len().max(2));
    for mask in (0..1u32 << row.len()).filter(|mask| mask.count_ones() as usize == size) {
        let selected = (0..row.len()).filter(|index| mask >> index & 1 == 1);
        subsets.insert((event.to_owned(), selected.map(|index| row[index].clone()).collect()));
    }
}

#[test]
fn combination_coverage_matches_enumeration() {
    for seed in list_seeds() {
        let mut rng = SeededRng::new(seed, 0);
        let strength = 1 + rng.sample_index(3);
        let mut text = String::from("model M { state S; Invoke -> S; S -> End\n");
        for input in ["a", "b", "c", "d"] {
            text +=
                &format!("input {input}: int {{ {input}0: 0, {input}1: 1..5, {input}2: 5..9 }}\n");
        }
        let mut expected_items = BTreeSet::new();
        for event in ["first", "first", "second"] {
            let (mut arguments, mut rows) = (Vec::new(), vec![Vec::new()]);
            for input in &["a", "b", "c", "d"][rng.sample_index(4)..] {
                let classes =
                    Vec::from_iter((rng.sample_index(3)..3).map(|class| format!("{input}{class}")));
                arguments.push(format!("{input} {{ {} }}", classes.join(", ")));
                let extend_row = |row: &Vec<String>| {
                    Vec::from_iter(
                        classes
                            .iter()
                            .map(|class| [&row[..], std::slice::from_ref(class)].concat()),
                    )
                };
                rows = rows.iter().flat_map(extend_row).collect();
            }
            text += &format!("S -> S on {event}({})\n", arguments.join(", "));
            rows.iter().for_each(|row| add_subsets(event, row, strength, &mut expected_items));
        }
        let (model, goal) =
            load_model(&(text + "}"), &format!("combinations({strength}) and states")).unwrap();
        for (strategy, count) in [(Strategy::Random, Some(3)), (Strategy::Adaptive, None)] {
            let request =
                Request { strategy, seed, count, until: Some(goal.clone()), ..Request::default() };
            let (mut coverage, mut drawn) = (Coverage::new(&model, false), BTreeSet::new());
            for case in generate_and_replay(&model, &request).cases {
                coverage.add_test(&case.test, &mut Vec::new());
                for step in case.test.steps() {
                    let row =
                        Vec::from_iter(step.classes().map(|class| model[class].name.to_string()));
                    add_subsets(step.event(&model).unwrap_or_default(), &row, strength, &mut drawn);
                }
            }
            assert_eq!(
                coverage.total_count(CoverageKind::Combinations),
                expected_items.len() as u64
            );
            assert_eq!(coverage.covered_count(CoverageKind::Combinations), drawn.len() as u64);
            assert!(strategy == Strategy::Random || drawn == expected_items, "seed {seed}");
        }
    }
}

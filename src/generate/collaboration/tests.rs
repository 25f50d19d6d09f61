//! Compares path enumeration with brute force on random collaborations. The brute force uses
//! neither the checker nor the interpreter. `MTL_MODELS=N` sets the number of models.

use super::concretize::PathConcretizer;
use super::enumerate::{COMPONENT_WORK_BUDGET, EnumerationError, FeasiblePaths};
use crate::generate::Generator;
use crate::interp::Trace;
use crate::ir::{Model, TransitionRole};
use crate::random::SeededRng;
use num_bigint::BigUint;
use std::collections::BTreeSet;

/// The source line of the transition that each message causes, or one of the two markers below.
type TransitionSequence = Vec<usize>;
const MESSAGE_NOT_SENT: usize = 1_000;
const REPEAT_EXITED: usize = 1_001;

/// The values of `member` and `shared`, and then of each object's state and `n`.
type Valuation = Vec<usize>;
type Runs = BTreeSet<(TransitionSequence, Valuation)>;

/// An expression's source text, and its value as a function of an object's `n` and the argument
/// `x`.
type Formula = (&'static str, fn(usize, usize) -> usize);

const GUARDS: [Formula; 5] = [
    ("true", |_, _| 1),
    ("true", |_, _| 1),
    ("n == 0", |n, _| 1 - n),
    ("n == 1", |n, _| n),
    ("true", |_, _| 1),
];
const UPDATES: [Formula; 5] = [
    ("n", |n, _| n),
    ("1 - n", |n, _| 1 - n),
    ("x", |_, x| x),
    ("(n + x) % 2", |n, x| (n + x) % 2),
    ("n + x", |n, x| n + x),
];

struct TransitionRule {
    from: usize,
    guard: Formula,
    /// The source line and target state of each branch. If there are two, the first is for
    /// `x == n`.
    branches: Vec<(usize, usize)>,
    update: Formula,
    toggles_shared: bool,
}

enum Statement {
    /// The receiver, and the indices in the `Valuation` of the argument and of the condition.
    Send(usize, Option<usize>, Option<usize>),
    Repeat(usize, usize, Vec<Statement>),
}

struct CollaborationBuilder {
    lines: Vec<String>,
    /// Indexed by object.
    rules: Vec<Vec<TransitionRule>>,
    rng: SeededRng,
}

impl CollaborationBuilder {
    fn add_class(&mut self) {
        let class_index = self.rules.len();
        self.lines.push(
            format!(
                "class K{class_index} {{ var n: int; var sum: int = 1; input x: int {{ 0..=1 }}
            state S0 {{ invariant n >= 0 && n <= 1 }}; state S1 {{ invariant n >= 0 && n <= 1 }}"
            )
            .replace('\n', ";"),
        );
        let rules =
            (0..2 + self.rng.sample_index(2)).map(|index| self.add_rule(index % 2)).collect();
        self.rules.push(rules);
        self.lines.push("}".into());
    }

    fn add_rule(&mut self, from: usize) -> TransitionRule {
        let rng = &mut self.rng;
        let (guard, toggles_shared) = (GUARDS[rng.sample_index(5)], rng.sample_index(8) == 0);
        let update = UPDATES[rng.sample_index(33) / 8];
        let toggle = if toggles_shared { "shared = 1 - shared" } else { "" };
        let action = format!("{{ n = {}; sum += 2 / sum + x; seen += 1; {toggle} }}", update.0);
        self.lines.push(format!("S{from} on go(x) when {} {{", guard.0));
        let mut branches = Vec::new();
        for condition in [&[""][..], &["when x == n", "else"]][rng.sample_index(3) / 2] {
            let to = rng.sample_index(2);
            branches.push((self.lines.len(), to));
            self.lines.push(format!("-> S{to} {condition} {action}"));
        }
        self.lines.push("}".into());
        TransitionRule { from, guard, branches, update, toggles_shared }
    }

    fn add_statements(&mut self, depth: usize) -> Vec<Statement> {
        (0..1 + self.rng.sample_index(3)).map(|_| self.add_statement(depth)).collect()
    }

    fn add_statement(&mut self, depth: usize) -> Statement {
        if self.rng.sample_index(2 + 3 * depth) == 0 && depth < 2 {
            let min_count = self.rng.sample_index(2);
            let max_count = min_count + self.rng.sample_index(3);
            self.lines.push(format!("repeat {min_count}..={max_count} {{"));
            let body = self.add_statements(depth + 1);
            self.lines.push("}".into());
            return Statement::Repeat(min_count, max_count, body);
        }
        let (object_count, rng) = (self.rules.len(), &mut self.rng);
        let mut sample_index = |denominator| {
            (rng.sample_index(denominator) == 0).then(|| rng.sample_index(2 + 2 * object_count))
        };
        let (argument, condition, receiver) =
            (sample_index(2), sample_index(3), rng.sample_index(object_count));
        let name = |index: usize| match index {
            0 => "int(member)".into(),
            1 => "shared".into(),
            _ if index.is_multiple_of(2) => format!("int(o{}.state == S1)", index / 2 - 1),
            _ => format!("o{}.n", index / 2 - 1),
        };
        let argument_text =
            argument.map_or(String::new(), |index| format!("(x = {})", name(index)));
        let condition_text =
            condition.map_or(String::new(), |index| format!("when {} == 0", name(index)));
        self.lines.push(format!("o{receiver}.go{argument_text} {condition_text}"));
        Statement::Send(receiver, argument, condition)
    }

    /// Extends `runs` by `statements`. `None` if there are too many runs. Sets `has_error` if a run
    /// violates an invariant.
    fn enumerate_runs(
        &self,
        statements: &[Statement],
        mut runs: Runs,
        has_error: &mut bool,
    ) -> Option<Runs> {
        for statement in statements {
            let mut next = Runs::new();
            match *statement {
                Statement::Send(receiver, argument, condition) => {
                    for (trace, valuation) in runs {
                        let outcomes = if condition.is_none_or(|index| valuation[index] == 0) {
                            self.deliver_message(receiver, argument, &valuation)
                        } else {
                            vec![(MESSAGE_NOT_SENT, valuation)]
                        };
                        for (line, valuation) in outcomes {
                            match valuation[3 + 2 * receiver] {
                                0 | 1 => {
                                    next.insert(([&trace[..], &[line]].concat(), valuation));
                                }
                                _ => *has_error = true,
                            }
                        }
                    }
                }
                Statement::Repeat(min_count, max_count, ref body) => {
                    for iteration_count in 0..=max_count {
                        if iteration_count > 0 {
                            runs = self.enumerate_runs(body, runs, has_error)?;
                        }
                        let exiting_runs = runs.iter().filter(|_| iteration_count >= min_count);
                        next.extend(
                            exiting_runs.map(|run| {
                                ([&run.0[..], &[REPEAT_EXITED]].concat(), run.1.clone())
                            }),
                        );
                    }
                }
            }
            runs = (next.len() < 2_000).then_some(next)?;
        }
        Some(runs)
    }

    fn deliver_message(
        &self,
        object: usize,
        argument: Option<usize>,
        valuation: &Valuation,
    ) -> Vec<(usize, Valuation)> {
        let (state, n, mut outcomes) =
            (valuation[2 + 2 * object], valuation[3 + 2 * object], Vec::new());
        for x in argument.map_or(0..=1, |index| valuation[index]..=valuation[index]) {
            let rules = self.rules[object].iter();
            for rule in rules.filter(|rule| rule.from == state && rule.guard.1(n, x) == 1) {
                let (line, to) = rule.branches[usize::from(x != n) % rule.branches.len()];
                let mut after = valuation.clone();
                after[1] ^= usize::from(rule.toggles_shared);
                (after[2 + 2 * object], after[3 + 2 * object]) = (to, rule.update.1(n, x));
                outcomes.push((line, after));
            }
        }
        outcomes
    }
}

/// Returns the source of a random collaboration, its paths, and whether it has a runtime error.
/// `None` if it has too many runs for brute force.
fn generate_collaboration(seed: u64) -> Option<(String, BTreeSet<TransitionSequence>, bool)> {
    let mut builder = CollaborationBuilder {
        lines: vec!["var shared = 0; var seen = 0".into()],
        rules: Vec::new(),
        rng: SeededRng::new(seed, 0),
    };
    let object_count = 2 + builder.rng.sample_index(2);
    (0..object_count).for_each(|_| builder.add_class());
    builder.lines.push("collaboration C { input member: bool".into());
    builder.lines.extend((0..object_count).map(|index| format!("object o{index}: K{index}")));
    let statements = builder.add_statements(0);
    let valuation =
        |bits: usize| (0..2 + 2 * object_count).map(|index| bits >> index & 1).collect();
    let initial_bits = (0..4 << (2 * object_count)).filter(|bits| bits & 2 == 0);
    let (runs, mut has_error) =
        (initial_bits.map(|bits| (TransitionSequence::new(), valuation(bits))), false);
    let runs = builder.enumerate_runs(&statements, runs.collect(), &mut has_error)?;
    let traces = runs.into_iter().map(|(trace, _)| trace).collect();
    Some((builder.lines.join("\n") + "}", traces, has_error))
}

fn check_model(text: &str) -> Model {
    let checked = crate::check::text(text).1;
    checked.model.unwrap_or_else(|| panic!("{:?}\n{text}", checked.diagnostics))
}

/// Returns a test for every path in `feasible_paths`.
fn concretize_all_paths(generator: &Generator, feasible_paths: &FeasiblePaths) -> Vec<Trace> {
    let path_count = feasible_paths
        .components
        .iter()
        .map(|component| component.saturating_path_count())
        .product();
    let concretize_path = |rank| {
        let (paths, mut test) =
            (super::selection::unrank_paths(&feasible_paths.components, rank), Trace::default());
        let mut concretizer = PathConcretizer::new(generator, SeededRng::new(0, rank));
        concretizer.concretize(feasible_paths, &paths, &mut test).unwrap();
        test
    };
    (0..path_count).map(concretize_path).collect()
}

#[test]
fn enumeration_matches_brute_force_and_small_budget_finds_subset() {
    let model_count =
        std::env::var("MTL_MODELS").map_or(60, |model_count| model_count.parse().unwrap());
    let mut partial_count = 0;
    for (text, expected, has_error) in (0..model_count).filter_map(generate_collaboration) {
        let model = check_model(&text);
        let generator = Generator::new(&model, &model.default_profile);
        let collaboration = model.collaboration.as_ref().unwrap();
        let trace_entry = |step: crate::interp::Step| match collaboration.transition_roles
            [step.transition.index()]
        {
            TransitionRole::Send(_) => {
                let start = model[step.transition].span.start as usize - 1;
                Some(text[..start].matches('\n').count())
            }
            TransitionRole::Condition(false) => Some(MESSAGE_NOT_SENT),
            TransitionRole::ExitRepeat(_) => Some(REPEAT_EXITED),
            _ => None,
        };
        for work_budget in [COMPONENT_WORK_BUDGET, 2_000] {
            let feasible_paths = match FeasiblePaths::new(&generator, collaboration, work_budget) {
                Err(EnumerationError::Runtime(_)) if has_error => continue,
                feasible_paths => {
                    feasible_paths.unwrap_or_else(|_| panic!("unexpected runtime error in\n{text}"))
                }
            };
            let tests = concretize_all_paths(&generator, &feasible_paths);
            let trace = |test: &Trace| test.steps().filter_map(trace_entry).collect();
            let actual: BTreeSet<TransitionSequence> = tests.iter().map(trace).collect();
            assert!(actual.len() == tests.len() && actual.is_subset(&expected), "{text}");
            assert!(feasible_paths.is_partial || actual == expected, "{text}");
            assert!(feasible_paths.feasible_count <= expected.len().into(), "{text}");
            assert!(
                !feasible_paths.is_exact || feasible_paths.feasible_count == expected.len().into(),
                "{text}"
            );
            assert!(
                work_budget < COMPONENT_WORK_BUDGET
                    || feasible_paths.is_exact && !feasible_paths.is_partial,
                "{text}"
            );
            partial_count += usize::from(feasible_paths.is_partial);
        }
    }
    assert!(partial_count > 0);
}

/// Builds a collaboration of 12 objects. The lines of `messages` are separated by `;`. A line that
/// contains `#` is repeated for each object, with `#` replaced by its index and `%` by the previous
/// index.
fn build_twelve_object_model(transitions: &str, messages: &str) -> Model {
    let expand_line = |line: &str| -> String {
        let instantiate = |index: usize| {
            let previous = ((index + 11) % 12).to_string();
            line.replace('#', &index.to_string()).replace('%', &previous) + "\n"
        };
        (0..if line.contains('#') { 12 } else { 1 }).map(instantiate).collect()
    };
    let lines = ["object o#: T"].into_iter().chain(messages.split(';'));
    let body: String = lines.map(expand_line).collect();
    check_model(&format!("class T {{ {transitions} }}\ncollaboration C {{ {body} }}"))
}

#[test]
fn repeat_over_budget_is_counted_by_iterations() {
    let model =
        build_twelve_object_model("state A; A -> A on go; A -> A on go", "repeat 0..=30 {;o#.go;}");
    let generator = Generator::new(&model, &model.default_profile);
    let feasible_paths =
        FeasiblePaths::new(&generator, model.collaboration.as_ref().unwrap(), 15_000);
    let feasible_paths = feasible_paths.ok().unwrap();
    let expected: BigUint =
        (0..=30).map(|iteration_count| BigUint::from(2u8).pow(12 * iteration_count)).sum();
    assert!(
        feasible_paths.is_partial
            && feasible_paths.is_exact
            && feasible_paths.feasible_count == expected
    );
}

#[test]
fn sampled_dependency_ring_covers_every_transition() {
    let class = "state A, B, C; A -> B on go; B -> C on go; C -> A on go";
    let model = build_twelve_object_model(class, "repeat 3 {;o#.go when o%.state != A;}");
    let generator = Generator::new(&model, &model.default_profile);
    let collaboration = model.collaboration.as_ref().unwrap();
    let feasible_paths = FeasiblePaths::new(&generator, collaboration, 1_000_000).ok().unwrap();
    assert!(feasible_paths.is_partial && !feasible_paths.is_exact);
    let tests = concretize_all_paths(&generator, &feasible_paths);
    let taken = tests.iter().flat_map(Trace::steps).map(|step| step.transition);
    let sent: BTreeSet<_> = taken.filter(|&id| collaboration.message(id).is_some()).collect();
    assert_eq!(sent.len(), 12 * 3);
}

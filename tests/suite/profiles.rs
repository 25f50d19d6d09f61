//! Tests of the generated profiles and of the postman's circulation.

mod balance;

use crate::shapes::GraphShape;
use crate::support::{TempProject, compile_model, generate_tests, run_mtl};
use mtl::generate::Request;
use mtl::ir::{Model, ProbabilityId, Profile, ProfileSpec, RegionId, StateId, TransitionId};
use mtl::profile::{self, EdgeRequirement, Postman};
use mtl::random::SeededRng;
use std::collections::{HashSet, VecDeque};

const CH: ProfileSpec = ProfileSpec::Ch { min_leaves: false, balance: Some(0.0) };
const CH_MIN_LEAVES: ProfileSpec = ProfileSpec::Ch { min_leaves: true, balance: Some(0.0) };
const CL: ProfileSpec = ProfileSpec::Cl { cycles: 1.0, balance: Some(0.0) };
const OPT: ProfileSpec = ProfileSpec::Opt { length: None };
const ALL_SPECS: [ProfileSpec; 8] = [
    ProfileSpec::Default,
    ProfileSpec::Uniform,
    ProfileSpec::Cpp,
    CH,
    CH_MIN_LEAVES,
    CL,
    ProfileSpec::Ch { min_leaves: false, balance: Some(0.5) },
    OPT,
];

fn build_profile(model: &Model, spec: ProfileSpec) -> Profile {
    profile::build(model, spec).unwrap()
}

fn find_transition(model: &Model, name: &str) -> TransitionId {
    let transition = model.transition_ids().find(|&id| model.transition_name(id) == name);
    transition.unwrap_or_else(|| panic!("no transition `{name}`"))
}

#[track_caller]
fn assert_probabilities(text: &str, spec: ProfileSpec, expected: &[(&str, f64)]) {
    let model = compile_model(text);
    let profile = build_profile(&model, spec);
    for &(name, probability) in expected {
        let actual = profile.transition_probability(&model, find_transition(&model, name));
        assert!((actual - probability).abs() < 1e-15, "{spec:?} gives `{name}` {actual}");
    }
}

#[test]
fn generated_profiles_match_paper_figures() {
    let figure2 =
        [("Invoke -> S1", 0.2), ("S2 -> S3", 0.25), ("S4 -> S5", 1.0 / 3.0), ("S6 -> S7", 0.5)];
    let figure3 = [("Invoke -> S1", 2.0 / 3.0), ("S1 -> S2", 0.5)];
    for spec in [ProfileSpec::Cpp, CH, CH_MIN_LEAVES, CL, ProfileSpec::CH, ProfileSpec::CL] {
        assert_probabilities(include_str!("../../examples/figure2.mtl"), spec, &figure2);
        assert_probabilities(include_str!("../../examples/figure3.mtl"), spec, &figure3);
    }
    let postman = Postman::new(&compile_model(include_str!("../../examples/figure3.mtl")));
    assert_eq!((postman.test_count(), postman.step_count()), (3, 7));
}

#[test]
fn macro_state_adds_submodel_path_count() {
    let text = "
        model Three { Invoke -> End on a; Invoke -> End on b; Invoke -> End on c }
        model Main {
          state Sub = Three
          state Other
          Invoke -> Sub; Invoke -> Other
          Other -> Sub
          Sub -> End on x; Sub -> End on y
        }";
    // Both branches have 2 + 3 paths, but under `ch` the second occurrence of `Sub` is a leaf.
    assert_probabilities(text, CL, &[("Invoke -> Sub.Invoke", 0.5)]);
    assert_probabilities(
        text,
        CH,
        &[("Invoke -> Sub.Invoke", 5.0 / 6.0), ("Sub.End -> End on x", 0.5)],
    );
    assert_probabilities(text, CH_MIN_LEAVES, &[("Invoke -> Sub.Invoke", 0.8)]);
}

#[test]
fn cl_applies_cycle_weight_only_when_target_is_on_path() {
    let text = "model M {
        state A, B
        Invoke -> A; Invoke -> B; Invoke -> End
        A -> B; A -> End; B -> A
    }";
    let expected = [("A -> B", 0.75), ("Invoke -> A", 0.5), ("Invoke -> B", 0.375)];
    assert_probabilities(text, ProfileSpec::Cl { cycles: 3.0, balance: Some(0.0) }, &expected);
}

#[test]
fn forks_and_pools_are_normalized_separately() {
    let text = "model M {
        input x: int { low: 0..5 @ 90%, high: 5..9 }
        state A, B
        Invoke on go(x) { -> A when x < 3; -> End when x < 6; -> B else }
        Invoke -> End on quit
        A -> End on p when x == 0; A -> End on q when x == 1; A -> B else
        B -> End
        * -> End on cut @ 1%
    }";
    let common_expected = [("A -> B", 1.0), ("A -> End on p", 0.5), ("* -> End on cut", 0.01)];
    assert_probabilities(
        text,
        ProfileSpec::Uniform,
        &[("Invoke -> End on quit", 0.5), ("Invoke -> A on go", 0.25)],
    );
    let fork = 5.0 / 6.0;
    assert_probabilities(
        text,
        CL,
        &[("Invoke -> A on go", fork * 0.75), ("Invoke -> B on go", fork)],
    );
    for spec in [ProfileSpec::Uniform, CH, CL] {
        assert_probabilities(text, spec, &common_expected);
    }
    let model = compile_model(text);
    for spec in ALL_SPECS {
        assert_eq!(build_profile(&model, spec).classes, model.default_profile.classes);
    }
}

#[test]
fn state_with_only_asynchronous_exits_counts_as_one_path() {
    let text = "model M {
        state Spin
        Invoke -> Spin; Invoke -> End
        Spin -> Spin on a; Spin -> Spin on b
        * -> End on cut @ 10%
    }";
    for spec in [CH, CH_MIN_LEAVES, ProfileSpec::Cl { cycles: 3.0, balance: Some(0.0) }] {
        assert_probabilities(text, spec, &[("Invoke -> Spin", 0.5)]);
    }
}

#[test]
fn use_cases_are_weighted_and_regions_solved_separately() {
    let text = "
        model Three { state A; Invoke -> A; Invoke -> End; A -> End on a; A -> End on b }
        model Both { state S = Three | One; Invoke -> S; S -> End }
        model One { Invoke -> End }
        usecase Wide = Three @ 10%
        usecase Narrow = Both";
    for spec in [ProfileSpec::Cpp, CH, CH_MIN_LEAVES, CL] {
        assert_eq!(build_profile(&compile_model(text), spec).roots, [0.75, 0.25]);
        assert_probabilities(
            text,
            spec,
            &[("Narrow.S.Three.Invoke -> Narrow.S.Three.A", 2.0 / 3.0)],
        );
    }
    assert_eq!(build_profile(&compile_model(text), ProfileSpec::Uniform).roots, [0.5, 0.5]);
}

#[test]
fn split_tree_leaf_count_meets_degree_bound() {
    for shape in GraphShape::ALL.into_iter().filter(|&shape| shape != GraphShape::Nested) {
        // Next to a use case with one leaf, the probability ratio of `Big` equals its leaf count.
        let use_cases = "model One { Invoke -> End }\nusecase Big = M0\nusecase Small = One";
        let model = compile_model(&(shape.generate_source(60, 3) + use_cases));
        let mut surplus = vec![0i32; model.states.len()];
        for state in model.state_ids() {
            for &choice in model.choices_of(state) {
                surplus[state.index()] -= 1;
                surplus[model[model[choice].transitions.get(0)].target.index()] += 1;
            }
        }
        let bound = surplus.iter().filter(|&&surplus| surplus > 0).sum::<i32>() - 1;
        let count_leaves = |spec| (1.0 / build_profile(&model, spec).roots[1] - 1.0).round() as i32;
        assert_eq!(count_leaves(CH_MIN_LEAVES), bound);
        assert_eq!(count_leaves(CH), (model.transitions.len() - 1 - 60) as i32);
    }
}

#[test]
fn path_count_overflow_keeps_probabilities_positive() {
    let mut text = String::from("model M {\nInvoke -> S0\nstate S3000\nS3000 -> End\n");
    for (index, next) in (0..3000).zip(1..) {
        text += &format!(
            "state S{index}\nS{index} -> S{next} on a\nS{index} -> S{next} on b\nS{index} -> End\n"
        );
    }
    let model = compile_model(&(text + "}"));
    let profile = build_profile(&model, CL);
    assert_eq!(
        profile.transition_probability(&model, find_transition(&model, "S0 -> S1 on a")),
        0.5
    );
    assert_eq!(
        profile.transition_probability(&model, find_transition(&model, "S2998 -> End")),
        1.0 / 7.0
    );
    assert!(profile.choices.iter().all(|&probability| probability > 0.0));
}

#[test]
fn named_profile_overrides_base_probabilities() {
    let text = include_str!("../../examples/figure2.mtl").to_owned()
        + "profile first = cl { S2 -> S3 @ 0.5 }\nprofile second = first { S4 -> S5 @ 0.1 }";
    let expected = [("Invoke -> S1", 0.2), ("S2 -> S4", 0.5), ("S4 -> S6", 0.9)];
    assert_probabilities(&text, ProfileSpec::Named(1), &expected);
}

/// Returns the body of a valid model: a path through `states`, plus `extra_count` random
/// transitions.
fn generate_random_body(
    rng: &mut SeededRng,
    states: &[&str],
    extra_count: usize,
    forms: &[&str],
) -> String {
    let (sources, targets) = ([&["Invoke"], states].concat(), [states, &["End"]].concat());
    let path = sources.iter().zip(&targets).map(|(from, to)| format!("{from} -> {to} on next\n"));
    let mut body: String = path.collect();
    for _ in 0..extra_count {
        let [form, from, to, other] = [forms, &sources, &targets, &targets]
            .map(|candidates| candidates[rng.sample_index(candidates.len())]);
        body += &(form.replace("FROM", from).replace("TO", to).replace("OTHER", other) + "\n");
    }
    body
}

/// Returns the minimum step count of a suite that covers the required transitions, by exhaustive
/// breadth-first search.
fn find_min_suite_steps(
    model: &Model,
    requirement: impl Fn(TransitionId) -> EdgeRequirement,
) -> u64 {
    let required =
        model.transition_ids().filter(|&id| requirement(id) == EdgeRequirement::Required);
    let required = required.fold(0u32, |set, id| set | 1 << id.0);
    let invoke = model[model.roots[0].instance].invoke;
    let (mut queue, mut seen) = (VecDeque::from([(invoke, required, 0)]), HashSet::new());
    loop {
        let (state, uncovered, step_count): (StateId, u32, u64) = queue.pop_front().unwrap();
        if state == invoke && uncovered == 0 {
            return step_count;
        }
        for id in model.outgoing_choices(state).flat_map(|choice| model[choice].transitions.iter())
        {
            let target = Some(model[id].target).filter(|&target| !model.is_final(target));
            let next = (target.unwrap_or(invoke), uncovered & !(1 << id.0));
            if requirement(id) != EdgeRequirement::Forbidden && seen.insert(next) {
                queue.push_back((next.0, next.1, step_count + 1));
            }
        }
    }
}

/// Checks that the routes are valid paths, and returns the traversal count of each transition.
fn count_route_traversals(model: &Model, postman: &Postman, seed: Option<u64>) -> Vec<u64> {
    let mut traversal_counts = vec![0; model.transitions.len()];
    for route in postman.generate_routes(RegionId(0), seed) {
        let mut state = model[model[route.root.unwrap()].instance].invoke;
        for (from, transition) in route.steps {
            assert_eq!(from, state);
            assert!(model.outgoing_choices(from).any(|choice| choice == model[transition].choice));
            traversal_counts[transition.index()] += 1;
            state = model[transition].target;
        }
        assert!(model.is_final(state));
    }
    assert!(
        model
            .transition_ids()
            .all(|id| traversal_counts[id.index()] == postman.traversal_count(id))
    );
    traversal_counts
}

#[test]
fn postman_with_asynchronous_transitions_matches_brute_force() {
    for seed in 0..120 {
        let rng = &mut SeededRng::new(seed, 0);
        let forms = ["FROM -> TO", "FROM -> TO", "* -> TO @ 1%", "B.* -> TO @ 1%"];
        let main = generate_random_body(rng, &["A", "B"], 3, &forms);
        let sub = generate_random_body(rng, &["C"], 2, &forms[..3]);
        let text =
            format!("model Main {{ state A, B = Sub\n{main} }}\nmodel Sub {{ state C\n{sub} }}");
        let model = compile_model(&text);
        let postman = Postman::new(&model);
        assert!(
            !count_route_traversals(&model, &postman, Some(seed).filter(|seed| seed % 2 == 0))
                .contains(&0)
        );
        assert_eq!(
            postman.step_count(),
            find_min_suite_steps(&model, |_| EdgeRequirement::Required),
            "{text}"
        );
    }
}

#[test]
fn postman_connects_component_with_only_asynchronous_edges() {
    let model = compile_model(
        "model Main { state S = Sub; Invoke -> S; S -> End; * -> End on off @ 1% }
         model Sub { state A, Stuck; Invoke -> A; A -> End; * -> Stuck on jam @ 1%; Stuck -> Stuck }",
    );
    let postman = Postman::new(&model);
    assert!(!count_route_traversals(&model, &postman, None).contains(&0));
    assert_eq!(postman.step_count(), find_min_suite_steps(&model, |_| EdgeRequirement::Required));
}

#[test]
fn postman_covers_required_and_avoids_forbidden_transitions() {
    for seed in 0..40 {
        let model = compile_model(&GraphShape::Random.generate_source(20, seed));
        let rng = &mut SeededRng::new(seed, 0);
        let mut requirements = vec![EdgeRequirement::Optional; model.transitions.len()];
        for requirement in &mut requirements {
            *requirement = match rng.sample_index(12) {
                0 if seed % 2 == 0 => EdgeRequirement::Forbidden,
                1 | 2 => EdgeRequirement::Required,
                _ => EdgeRequirement::Optional,
            };
        }
        let traversal_counts = count_route_traversals(
            &model,
            &Postman::with_requirements(&model, |id| requirements[id.index()]),
            Some(seed),
        );
        for (&requirement, traversal_count) in requirements.iter().zip(traversal_counts) {
            assert!(requirement != EdgeRequirement::Forbidden || traversal_count == 0);
            assert!(
                requirement != EdgeRequirement::Required || traversal_count > 0 || seed % 2 == 0
            );
        }
    }
}

/// Returns a model with every construct that a profile can name, and many similar transitions.
fn generate_ambiguous_model(seed: u64) -> String {
    let rng = &mut SeededRng::new(seed, 0);
    let forms = [
        "FROM -> TO",
        "FROM -> TO on next",
        "FROM -> TO on \"two words\"(x, air)",
        "FROM -> TO on next urgent when n > 1",
        "FROM -> TO when n == 0",
        "FROM on next(x) { -> TO when x < 3; -> TO when x > 7; -> OTHER when x == 5; -> OTHER else }",
        "FROM on next { -> TO; -> OTHER }",
        "FROM { -> TO; -> OTHER }",
        "* -> TO on next @ 1%",
        "* -> TO @ 0.1%",
        "* on next @ 1% { -> TO @ 30%; -> OTHER }",
        "Inner.* -> TO on next @ 2%",
        "Both.* -> TO @ 2%",
    ];
    let main = generate_random_body(rng, &["A", "Inner", "\"é b\"", "Both"], 12, &forms);
    let sub = generate_random_body(rng, &["A", "from"], 5, &forms[..11]);
    let use_cases = ["", "usecase U = Main @ 30%\nusecase V = Sub"][rng.sample_index(2)];
    format!(
        "record Air {{ speed: float, gust: bool }}
         var n: int = 0
         input air: Air {{ speed {{ slow: 0.0..1.0 @ 1/3, 1.0..2.0 }}; gust {{ true @ 5%, false }} }}
         model Main {{
           input x: int {{ 0..5 @ 70%, \"the rest\": 5..9, -1 }}
           state A, Inner = Sub, \"é b\", Both = Sub | Other
           {main}
         }}
         model Sub {{ input x: int {{ low: 0..5, 7 @ 1% }}; state A, from\n{sub} }}
         model Other {{ Invoke -> End; Invoke -> End }}
         {use_cases}"
    )
}

#[test]
fn printed_profile_round_trips() {
    for seed in 0..28 {
        let (mut text, spec) =
            (generate_ambiguous_model(seed), ALL_SPECS[seed as usize % ALL_SPECS.len()]);
        let compiled = compile_model(&text);
        let original = build_profile(&compiled, spec);
        for id in compiled.choice_ids().filter(|&id| !compiled[id].is_asynchronous()) {
            let total: f64 = compiled
                .find_siblings(ProbabilityId::Choice(id))
                .iter()
                .map(|&sibling| original[sibling])
                .sum();
            assert!(original.choices[id.index()] > 0.0 && (total - 1.0).abs() < 1e-12);
        }
        // The second block must get a unique name.
        for block in 0..2 {
            text += &format!(
                "\n{}",
                mtl::syntax::print(&profile::build_profile_ast(&compile_model(&text), &original))
            );
            let loaded = build_profile(&compile_model(&text), ProfileSpec::Named(block));
            assert_eq!(Profile { name: original.name.clone(), ..loaded }, original, "{text}");
        }
    }
}

#[test]
fn profile_command_prints_loadable_block() {
    let project = TempProject::with_model(
        include_str!("../../examples/atm.mtl").trim_end().to_owned() + " // no line end",
    );
    let block = project
        .run_mtl(&["profile", "model.mtl", "--profile", "payday"])
        .assert_exit_code(0)
        .stdout;
    project.write("model.mtl", project.read("model.mtl") + &block);
    let get_hash = |name| {
        project
            .run_mtl(&["profile", "model.mtl", "-p", name, "-f", "json"])
            .assert_exit_code(0)
            .parse_json()["profile_hash"]
            .clone()
    };
    assert_eq!(get_hash("payday_saved"), get_hash("payday"));
    assert_ne!(get_hash("default"), get_hash("payday"));
}

#[test]
fn json_lists_transitions_classes_and_use_cases() {
    let listing = run_mtl(&["profile", "examples/flight.mtl", "--format", "json"])
        .assert_exit_code(0)
        .parse_json();
    let get_probability = |list: &str, key: &str, name: &str| {
        let entry = listing[list].as_array().unwrap().iter().find(|entry| entry[key] == name);
        entry.unwrap()["probability"].as_f64().unwrap()
    };
    assert_eq!(get_probability("transitions", "event", "sample"), 0.9);
    assert_eq!(get_probability("classes", "class", "cruise"), 0.95);
    assert_eq!(get_probability("usecases", "usecase", "Fly"), 0.8);
}

#[test]
fn opt_reaches_target_mean_length() {
    let with_regions = "
        model Main {
          state A, Both = Left | Right
          Invoke -> A; A -> Both; A -> End; A -> A; Both -> A
          * -> End on cut @ 0.1%
        }
        model Left { state L; Invoke -> L; L -> L on l; L -> End }
        model Right { state R; Invoke -> R; R -> R on r; R -> End }";
    let texts = [
        GraphShape::Nested.generate_source(40, 1),
        GraphShape::Local.generate_source(30, 1),
        with_regions.into(),
    ];
    for (text, length) in texts.iter().zip([25.0, 8.0, 30.0]) {
        let model = compile_model(text);
        let profile = build_profile(&model, ProfileSpec::Opt { length: Some(length) });
        let request = Request { count: Some(3000), ..Request::default() };
        let step_count: usize =
            generate_tests(&model, &profile, &request).iter().map(|case| case.test.len()).sum();
        assert!(
            (step_count as f64 / 3000.0 / length - 1.0).abs() < 0.08,
            "{step_count} steps in\n{text}"
        );
    }
}

#[test]
fn opt_rejects_unreachable_mean_length() {
    let run_profile = |profile| run_mtl(&["profile", "examples/figure2.mtl", "--profile", profile]);
    run_profile("opt(length=1)")
        .assert_exit_code(1)
        .assert_stderr_contains("the shortest mean that it found is 2.0 steps");
    run_profile("opt(length=9)")
        .assert_exit_code(1)
        .assert_stderr_contains("the longest mean that it found is 5.0 steps");
    run_profile("opt(length=3)").assert_exit_code(0);
}

#[test]
fn generated_profiles_are_platform_independent() {
    let model = compile_model(&GraphShape::Nested.generate_source(40, 1));
    let hashes = [ProfileSpec::Cpp, CH, CH_MIN_LEAVES, CL, OPT]
        .map(|spec| build_profile(&model, spec).compute_fingerprint(&model));
    // If these hashes change, users' seeds generate different tests.
    assert_eq!(hashes, ["eb7d3b82", "322c49fd", "589809b2", "70f0625f", "ad6cb124"]);
}

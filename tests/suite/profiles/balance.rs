//! The option `balance` of `cl` and `ch`.

use crate::shapes::GraphShape;
use crate::support::{TempProject, compile_model, generate_tests, list_files_recursively, run_mtl};
use mtl::coverage::Goal;
use mtl::generate::Request;
use mtl::ir::{ChoiceSource, Model, Profile};
use mtl::{check, profile};

const WIZARD: &str = include_str!("../fixtures/release-0.1.0/wizard.mtl");

fn build_profile(model: &Model, name: &str) -> Profile {
    profile::build(model, check::parse_profile_spec(model, name).unwrap()).unwrap()
}

/// Returns the stationary frequency of each transition, by power iteration. Ignores guards, and
/// panics if `model` has an asynchronous transition.
fn compute_frequencies(model: &Model, profile: &Profile) -> Vec<f64> {
    let invoke = model[model.roots[0].instance].invoke;
    let mut occupancy = vec![0.0; model.states.len()];
    occupancy[invoke.index()] = 1.0;
    let mut frequencies = vec![0.0; model.transitions.len()];
    for _ in 0..3_000 {
        // The chain is made lazy (each state keeps half its mass), so that a periodic one
        // converges.
        let mut next: Vec<f64> = occupancy.iter().map(|value| value / 2.0).collect();
        for id in model.transition_ids() {
            let ChoiceSource::State(source) = model[model[id].choice].source else {
                panic!("the model has an asynchronous transition");
            };
            let target = Some(model[id].target).filter(|&target| !model.is_final(target));
            frequencies[id.index()] =
                occupancy[source.index()] * profile.transition_probability(model, id);
            next[target.unwrap_or(invoke).index()] += frequencies[id.index()] / 2.0;
        }
        occupancy = next;
    }
    frequencies
}

/// Returns the total step count of ten suites that each cover 95% of the transitions. Asserts that
/// no test is truncated.
fn count_steps_to_coverage(model: &Model, profile: &Profile) -> usize {
    let suites = (1..=10).flat_map(|seed| {
        let request = Request {
            seed,
            until: Some(Goal::parse("transitions >= 95%", model).unwrap()),
            ..Request::default()
        };
        generate_tests(model, profile, &request)
    });
    suites
        .inspect(|case| assert!(!case.is_truncated, "`{}` truncated a test", profile.name))
        .map(|case| case.test.len())
        .sum()
}

/// Returns the source of the states `{prefix}0` to `{prefix}{length}`. Each but the last has two
/// transitions to the next state, and one to `other_target` if that is given.
fn format_doubling_chain(prefix: &str, length: usize, other_target: Option<&str>) -> String {
    let format_state = |index: usize| {
        let (state, next) = (format!("{prefix}{index}"), format!("{prefix}{}", index + 1));
        let other = other_target.map_or(String::new(), |target| format!("{state} -> {target}\n"));
        format!("state {next}\n{state} -> {next} on a\n{state} -> {next} on b\n{other}")
    };
    format!("state {prefix}0\n") + &(0..length).map(format_state).collect::<String>()
}

#[test]
fn explicit_balance_mixes_stationary_frequencies() {
    let model = compile_model(WIZARD);
    let compute = |name: &str| compute_frequencies(&model, &build_profile(&model, name));
    let covering = compute("cpp");
    for (algorithm, balance) in [("cl", 0.5), ("ch", 0.25), ("cl", 1.0)] {
        let published = compute(&format!("{algorithm}(balance=0)"));
        let mixed = compute(&format!("{algorithm}(balance={balance})"));
        for ((mixed, published), covering) in mixed.iter().zip(published).zip(&covering) {
            let expected = balance * covering + (1.0 - balance) * published;
            assert!((mixed / expected - 1.0).abs() < 1e-9, "{mixed}, {expected}");
        }
    }
}

#[test]
fn default_balance_on_examples_keeps_published_probabilities() {
    let paths = list_files_recursively("examples").into_iter().filter(|path| {
        path.components().count() == 2
            && path.extension().is_some_and(|extension| extension == "mtl")
    });
    let paths: Vec<_> = paths.collect();
    assert!(!paths.is_empty());
    for (path, name) in paths.iter().flat_map(|path| [(path, "cl"), (path, "ch")]) {
        let print = |name| {
            run_mtl(&["profile", path.to_str().unwrap(), "-fjson", "-p", name]).assert_exit_code(0)
        };
        let published = format!("{name}(balance=0)");
        let (default, published) = (print(name), print(&published));
        assert_eq!(default.stderr, published.stderr);
        let hashes = [default, published].map(|output| output.parse_json()["profile_hash"].clone());
        assert_eq!(hashes[0], hashes[1], "`{name}` on {}", path.display());
    }
}

#[test]
fn default_balance_on_cyclic_models_covers_within_four_times_cpp() {
    let local = GraphShape::Local.generate_source(100, 1);
    let overflowing = format_doubling_chain("S", 1_100, Some("End"));
    let texts = [
        GraphShape::Grid.generate_source(100, 1),
        local.replace("Invoke ->", "* -> s50 on jump @ 0.5%\nInvoke ->"),
        format!("{local}model One {{ Invoke -> End }}\nusecase Big = M0\nusecase Small = One"),
        format!(
            "{WIZARD}model One {{ Invoke -> End }}
             model Main {{ state Both = Wizard | One; Invoke -> Both; Both -> End }}"
        ),
        format!("model M {{ {overflowing} Invoke -> S0; S1100 -> End }}"),
    ];
    for (index, text) in texts.iter().enumerate() {
        let model = compile_model(text);
        let profile = build_profile(&model, "cl");
        assert_eq!(profile.default_balance, 0.5, "model {index}");
        if model.transitions.len() < 1_000 {
            let steps = count_steps_to_coverage(&model, &profile);
            let cpp_steps = count_steps_to_coverage(&model, &build_profile(&model, "cpp"));
            assert!(steps <= 4 * cpp_steps, "model {index}: {steps}, {cpp_steps}");
        } else {
            let request = Request::default();
            assert!(
                generate_tests(&model, &profile, &request).iter().all(|case| !case.is_truncated)
            );
        }
    }
}

#[test]
fn default_balance_with_rarely_entered_endless_cycle_is_half() {
    // One test in 2^20 enters `Trap` and stays for 10^9 steps, which a simulation misses.
    let chain = format_doubling_chain("S", 50, None);
    let format_model =
        |trap: &str| format!("model M {{ {chain} Invoke -> S0; S50 -> End\n{trap} }}");
    let with_trap = format_model("state Trap; Invoke -> Trap; Trap -> Trap; Trap -> End");
    let select_balance =
        |text: &str| build_profile(&compile_model(text), "cl(cycles=1e9)").default_balance;
    assert_eq!(select_balance(&format_model("")), 0.0);
    assert_eq!(select_balance(&with_trap), 0.5);
}

#[test]
fn mixture_with_long_covering_suite_truncates_no_test() {
    // With `balance=0`, tests stay in `Loop`, which a covering suite of 180,000 steps leaves once.
    let chain = format_doubling_chain("S", 300, None);
    let exits: String = (0..600).map(|index| format!("S300 -> End on e{index}\n")).collect();
    let model = compile_model(&format!(
        "model M {{ state Loop; {chain}{exits} Invoke -> S0; S300 -> Loop; Loop -> Loop; Loop -> End }}"
    ));
    let profile = build_profile(&model, "cl(cycles=1e12)");
    let request = Request { count: Some(3_000), ..Request::default() };
    assert_eq!(profile.default_balance, 0.5);
    assert!(generate_tests(&model, &profile, &request).iter().all(|case| !case.is_truncated));
}

#[test]
fn default_balance_with_guard_that_defeats_mixture_is_cpp() {
    // `Open` needs four `key` events in a row, and with `balance=0` tests nearly always reset
    // `keys` before that.
    let chain = format_doubling_chain("S", 6, None);
    let model = compile_model(&format!(
        "model M {{ var keys = 0; state A, Open; {chain} Invoke -> A; A -> S0; S6 -> A {{ keys = 0 }}
           A -> A on key {{ keys += 1 }}; A -> Open when keys >= 4; Open -> End; A -> End }}"
    ));
    let profile = build_profile(&model, "cl");
    assert_eq!(profile.default_balance, 1.0);
    assert_eq!(profile.choices, build_profile(&model, "cpp").choices);
}

#[test]
fn default_balance_with_runtime_error_reports_error() {
    let project = TempProject::with_model(
        WIZARD.replace("Invoke -> P1 on open", "var n = 0\nInvoke -> P1 on open { n = 1 / n }"),
    );
    project
        .run_mtl(&["run", "model.mtl", "-p", "cl"])
        .assert_exit_code(1)
        .assert_stderr_contains("by zero");
}

#[cfg(unix)]
#[test]
fn default_balance_above_zero_is_reported_in_one_line() {
    let project = TempProject::with_model(format!(
        "{WIZARD}profile mixed = cl {{}}\nprofile published = cl(balance = 0) {{}}"
    ));
    let adapter = ["--", "sh", "-c", "while read -r line; do echo '{}'; done"];
    for (name, line_count) in [("cl", 1), ("mixed", 1), ("published", 0), ("cl(balance=50%)", 0)] {
        for (command, rest) in [("run", &[][..]), ("profile", &[]), ("test", &adapter)] {
            let arguments = [&[command, "model.mtl", "--profile", name], rest].concat();
            let stderr = project.run_mtl(&arguments).assert_exit_code(0).stderr;
            let expected = format!("`{name}` uses balance=0.5 ");
            assert_eq!(stderr.matches(&expected).count(), line_count, "{stderr}");
        }
    }
    let table = project
        .run_mtl(&["compare", "model.mtl", "--runs=1", "--cap=100"])
        .assert_exit_code(0)
        .stdout;
    assert!(table.contains("`cl` uses balance=0.5 "), "{table}");
    let invalid = project.run_mtl(&["run", "model.mtl", "-p", "cl(balance=-1)"]);
    invalid.assert_exit_code(2).assert_stderr_contains("`balance` must be from 0 to 1");
}

#[test]
fn released_hashes_are_found_as_balance_zero() {
    let model = compile_model(&format!("{WIZARD}profile mine = cl {{ P1 -> End @ 10% }}"));
    // Release 0.1.0 printed these hashes.
    for (name, hash, expected) in [
        ("cl", "86cada94", Some("cl(balance=0)")),
        ("cl(cycles=2)", "a60fc66f", Some("cl(cycles=2, balance=0)")),
        ("mine", "46bfff62", Some("mine(balance=0)")),
        ("ch", "8cfe5557", Some("ch")),
        ("cl(balance=0.5)", "86cada94", None),
    ] {
        let found =
            profile::find_profile_by_hash(&model, check::parse_profile_spec(&model, name), hash);
        assert_eq!(found.map(|profile| profile.name).as_deref(), expected);
    }
}

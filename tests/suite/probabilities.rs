//! Seeded statistical tests that random walks have their declared probabilities. Each expected
//! value is derived analytically from the model, or is an exact CDF.

use crate::support::{compile_model, generate_tests};
use mtl::generate::{Case, Request};
use mtl::interp::Step;
use mtl::ir::Model;
use statrs::distribution::{ContinuousCDF, Normal};

fn generate_random_tests(text: &str, test_count: u64) -> (Model, Vec<Case>) {
    let model = compile_model(text);
    let request = Request { seed: 7, count: Some(test_count), ..Request::default() };
    let cases = generate_tests(&model, &model.default_profile, &request);
    (model, cases)
}

fn iter_steps(cases: &[Case]) -> impl Iterator<Item = Step<'_>> {
    cases.iter().flat_map(|case| case.test.steps())
}

/// Asserts that each outcome's relative frequency is within four standard errors of its
/// probability.
#[track_caller]
fn assert_frequencies(outcomes: impl Iterator<Item = String>, expected: &[(&str, f64)]) {
    let outcomes: Vec<String> = outcomes.collect();
    let sample_size = outcomes.len() as f64;
    assert!(sample_size >= 1000.0);
    assert!((expected.iter().map(|(_, probability)| probability).sum::<f64>() - 1.0).abs() < 1e-12);
    for &(name, probability) in expected {
        let observed_count = outcomes.iter().filter(|outcome| *outcome == name).count() as f64;
        let margin = 4.0 * (sample_size * probability * (1.0 - probability)).sqrt();
        assert!(
            (observed_count - sample_size * probability).abs() <= margin,
            "{name}: {observed_count} of {sample_size}, for {probability}"
        );
    }
}

#[track_caller]
fn assert_events_from(state: &str, text: &str, test_count: u64, expected: &[(&str, f64)]) {
    let (model, cases) = generate_random_tests(text, test_count);
    let from_state =
        iter_steps(&cases).filter(|step| model.has_full_name(step.source_state(&model), state));
    assert_frequencies(
        from_state.map(|step| step.event(&model).unwrap_or("").to_owned()),
        expected,
    );
}

#[test]
fn transition_frequencies_match_declared_probabilities() {
    let text = "model M { state A; Invoke -> A
        A -> A on rare @ 0.1%; A -> A on never @ 0; A -> A on half @ 1/2; A -> A on x; A -> A on y
        A -> End on end @ 0.9% }";
    let expected = [
        ("rare", 0.001),
        ("never", 0.0),
        ("half", 0.5),
        ("x", 0.245),
        ("y", 0.245),
        ("end", 0.009),
    ];
    assert_events_from("A", text, 3000, &expected);
}

/// The second guard could overflow, so the walk enumerates the enabled moves instead of sampling an
/// alias table.
#[test]
fn false_guard_renormalizes_all_but_asynchronous_transitions() {
    for guard in ["n > 0", "n + 1 > 1"] {
        let text = format!(
            "model M {{ var n: int = 0; state A; Invoke -> A
            A -> A on barred when {guard} @ 60%; A -> A on a @ 29.9%; A -> A on b @ 10%; A -> A on rare @ 0.1%
            A -> End on unused else
            * -> End on cut @ 1%; * -> A on reset @ 9% }}"
        );
        let renormalize = |declared: f64| 0.9 * declared / 0.4;
        let expected = [
            ("barred", 0.0),
            ("a", renormalize(0.299)),
            ("b", renormalize(0.1)),
            ("rare", renormalize(0.001)),
            ("cut", 0.01),
            ("reset", 0.09),
        ];
        assert_events_from("A", &text, 1000, &expected);
    }
}

#[test]
fn disabled_asynchronous_transition_has_zero_probability() {
    let text =
        "model M { var n: int = 0; state A; Invoke -> A; A -> A on stay @ 90%; A -> End on go
        * -> End on off when n > 0 @ 50%; * -> End on on_ when n == 0 @ 10% }";
    assert_events_from(
        "A",
        text,
        3000,
        &[("stay", 0.81), ("go", 0.09), ("off", 0.0), ("on_", 0.1)],
    );
}

#[test]
fn enabled_transitions_with_zero_total_are_equally_likely() {
    let text = "model M { var n: int = 0; state A; Invoke -> A
        A -> End on barred when n > 0 @ 1; A -> End on a @ 0; A -> End on b @ 0 }";
    assert_events_from("A", text, 4000, &[("a", 0.5), ("b", 0.5)]);
}

#[test]
fn decision_state_or_urgent_transition_disables_asynchronous_transitions() {
    let text = "model M { var n: int = 0; state Decide, Hurry, Calm; Invoke -> Decide
        Decide -> Hurry when n == 0; Decide -> End else
        Hurry -> Calm on now_ urgent when n == 0; Hurry -> End on later
        Calm -> End on done
        * -> End on cut @ 30% }";
    assert_events_from("Decide", text, 2000, &[("", 1.0)]);
    assert_events_from("Hurry", text, 2000, &[("now_", 1.0)]);
    assert_events_from("Calm", text, 4000, &[("done", 0.7), ("cut", 0.3)]);
}

#[test]
fn asynchronous_transitions_respect_macro_state_scopes() {
    let text = "model Sub { state In; Invoke -> In on enter; In -> End on finish; * -> End on inner @ 10% }
        model M { state S = Sub; Invoke -> S on start; S -> End on leave
        S.* -> End on back @ 20%; * -> End on cut @ 5% }";
    assert_events_from("Invoke", text, 2000, &[("start", 1.0)]);
    assert_events_from("S.Invoke", text, 6000, &[("enter", 0.75), ("back", 0.2), ("cut", 0.05)]);
    assert_events_from(
        "S.In",
        text,
        6000,
        &[("finish", 0.65), ("inner", 0.1), ("back", 0.2), ("cut", 0.05)],
    );
    assert_events_from("S.End", text, 6000, &[("leave", 0.95), ("cut", 0.05)]);
}

#[test]
fn class_frequencies_match_declaration_and_restriction() {
    let (model, cases) = generate_random_tests(
        "model M { input x: int { rare: 0 @ 0.1%, low: 1..10 @ 30%, high: 10..20 }
        state A; Invoke -> A on first(x { rare @ 25%, high }); A -> A on e(x) @ 98%; A -> End }",
        2000,
    );
    let list_drawn_classes = |event| {
        let steps = iter_steps(&cases).filter(|step| step.event(&model) == Some(event));
        steps.flat_map(Step::classes).map(|class| model[class].name.to_string()).collect::<Vec<_>>()
    };
    assert_frequencies(
        list_drawn_classes("e").into_iter(),
        &[("rare", 0.001), ("low", 0.3), ("high", 0.699)],
    );
    assert_frequencies(
        list_drawn_classes("first").into_iter(),
        &[("rare", 0.25), ("low", 0.0), ("high", 0.75)],
    );
}

#[test]
fn fork_selects_branch_after_input_draw() {
    let (model, cases) = generate_random_tests(
        "model M { input x: int { 0..4 }; state A, B, C, D
        Invoke on e(x) { -> A when x == 0 @ 50%; -> B when x <= 1 @ 25%; -> C when x <= 1; -> D else }
        A, B, C, D -> End }",
        8000,
    );
    let targets =
        cases.iter().map(|case| model.state_name(model[case.test.transitions()[0]].target));
    assert_frequencies(targets, &[("A", 0.125), ("B", 0.1875), ("C", 0.1875), ("D", 0.5)]);
}

#[test]
fn use_case_frequencies_match_declared_probabilities() {
    let (model, cases) = generate_random_tests(
        "model M { Invoke -> End }; usecase A = M @ 80% {}; usecase B = M {}",
        4000,
    );
    let names = cases
        .iter()
        .map(|case| model[case.test.root()].use_case.as_ref().unwrap().name.to_string());
    assert_frequencies(names, &[("A", 0.8), ("B", 0.2)]);
}

/// Each sequence of the first five events has the same probability in an AND-state as in its
/// product.
#[test]
fn and_state_matches_explicit_product_model() {
    let regions = "
        model L { state P; Invoke -> P on a; P -> P on b @ 30%; P -> End on stop }
        model R { state Q; Invoke -> Q on c @ 60%; Invoke -> End on d; Q -> End on stop }
        model M { state Both = L | R; Invoke -> Both; Both -> End on done; Both.* -> End on quit @ 10% }";
    let product = "model M { state II, PI, IQ, IE, PQ, PE, EI, EQ, EE; Invoke -> II
        II -> PI on a @ 0.45; II -> IQ on c @ 0.27; II -> IE on d @ 0.18
        PI -> PI on b @ 0.135; PI -> EI on stop @ 0.315; PI -> PQ on c @ 0.27; PI -> PE on d @ 0.18
        IQ -> PQ on a @ 0.45; IQ -> IE on stop @ 0.45
        IE -> PE on a @ 0.9
        PQ -> PQ on b @ 0.135; PQ -> EE on stop @ 0.765
        PE -> PE on b @ 0.27; PE -> EE on stop @ 0.63
        EI -> EQ on c @ 0.54; EI -> EE on d @ 0.36
        EQ -> EE on stop @ 0.9
        II, PI, IQ, IE, PQ, PE, EI, EQ -> End on quit
        EE -> End on done }";
    let product = compile_model(product);
    let mut paths = vec![(String::new(), product[product.roots[0].instance].invoke, 1.0)];
    for _ in 0..5 {
        paths = paths
            .into_iter()
            .flat_map(|(events, state, probability)| {
                let successors = product.choices_of(state).iter().map(|&choice| {
                    let target = product[product[choice].transitions.get(0)].target;
                    let events = format!("{events}{} ", product.event_name(choice).unwrap_or(""));
                    (events, target, probability * product.default_profile.choices[choice.index()])
                });
                let successors: Vec<_> = successors.collect();
                if successors.is_empty() { vec![(events, state, probability)] } else { successors }
            })
            .collect();
    }
    let expected: Vec<(&str, f64)> =
        paths.iter().map(|(events, _, probability)| (events.as_str(), *probability)).collect();
    let (model, cases) = generate_random_tests(regions, 10_000);
    let event_prefix = |case: &Case| {
        case.test
            .steps()
            .take(5)
            .map(|step| format!("{} ", step.event(&model).unwrap_or("")))
            .collect()
    };
    assert_frequencies(cases.iter().map(event_prefix), &expected);
}

fn sample_sorted_values(declaration: &str) -> Vec<f64> {
    let (model, cases) = generate_random_tests(
        &format!("model M {{ input x: {declaration}; Invoke -> End on e(x) }}"),
        4000,
    );
    let values = iter_steps(&cases).flat_map(|step| step.inputs(&model).collect::<Vec<_>>());
    let mut values: Vec<f64> = values.map(|(_, x)| x.value.as_f64().unwrap()).collect();
    values.sort_by(f64::total_cmp);
    values
}

/// Applies the Kolmogorov-Smirnov test, at a significance level of 1e-4.
#[track_caller]
fn assert_cdf(declaration: &str, cdf: impl Fn(f64) -> f64) {
    let values = sample_sorted_values(declaration);
    let sample_size = values.len() as f64;
    for &value in &values {
        let empirical_cdf = values.partition_point(|&other| other <= value) as f64 / sample_size;
        assert!(
            (empirical_cdf - cdf(value)).abs() < 2.23 / sample_size.sqrt(),
            "{declaration}: {empirical_cdf} up to {value}, for {}",
            cdf(value)
        );
    }
}

/// Returns the CDF of a standard normal truncated to `low..high`. It uses the survival function
/// if `low > 0`, to keep precision in the upper tail.
fn build_truncated_normal_cdf(low: f64, high: f64) -> impl Fn(f64) -> f64 {
    let normal = Normal::standard();
    let shifted_cdf = move |z: f64| {
        if low > 0.0 { -normal.sf(z) } else { normal.cdf(z) }
    };
    move |z| (shifted_cdf(z) - shifted_cdf(low)) / (shifted_cdf(high) - shifted_cdf(low))
}

#[test]
fn uniform_samples_match_cdf() {
    assert_cdf("float { -2.0..6.0 }", |x| (x + 2.0) / 8.0);
    assert_cdf("int { 1..=6 }", |x| x / 6.0);
    assert_cdf("int { 1..6 }", |x| x / 5.0);
    assert_cdf("duration { 10ms..20ms }", |micros| (micros / 1000.0 - 9.0) / 10.0);
    assert_cdf("duration { 1ms..2ms }", |micros| (micros - 999.0) / 1000.0);
    assert_cdf("int { -9223372036854775808..=9223372036854775807 }", |x| x / 2f64.powi(64) + 0.5);
    assert_cdf("float { -1.7e308..1.7e308 }", |x| x / 1.7e308 / 2.0 + 0.5);
}

#[test]
fn normal_samples_match_cdf_including_far_tails() {
    assert_cdf("float { normal(250.0, 10.0) }", |x| Normal::standard().cdf((x - 250.0) / 10.0));
    for (low, high) in [
        (-0.5, 1.0),
        (-1.0, 3.0),
        (0.0, 9.0),
        (1.0, 1.2),
        (8.0, 9.0),
        (30.0, 35.0),
        (-21.0, -20.0),
        (12.0, 12.001),
    ] {
        let declaration = format!(
            "float {{ normal(5.0, 2.0) in {:?}..{:?} }}",
            5.0 + 2.0 * low,
            5.0 + 2.0 * high
        );
        assert_cdf(&declaration, |x| build_truncated_normal_cdf(low, high)((x - 5.0) / 2.0));
    }
    // At this distance, the tail is exponential with the lower bound as its rate, to a relative
    // error of 1e-8.
    assert_cdf("float { normal(0.0, 1.0) in 10000.0..20000.0 }", |x| {
        1.0 - (-1e4 * (x - 1e4)).exp()
    });
    assert_cdf("int { normal(10.0, 2.0) in 9..=14 }", |x| {
        build_truncated_normal_cdf(-0.75, 2.25)((x + 0.5 - 10.0) / 2.0)
    });
}

#[test]
fn exponential_samples_match_cdf_including_far_tails() {
    assert_cdf("float { exponential(3.0) }", |x| 1.0 - (-x / 3.0).exp());
    assert_cdf("float { exponential(2.0) in 5000.0..5003.0 }", |x| {
        (-(x - 5000.0) / 2.0).exp_m1() / (-1.5f64).exp_m1()
    });
    assert_cdf("duration { exponential(200ms) }", |micros| 1.0 - (-micros / 200_000.0).exp());
}

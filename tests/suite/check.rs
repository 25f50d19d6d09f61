//! The checker's output for valid files, and its limits on size and error count.

use crate::support::{compile_model, project_root};
use mtl::check::{self, Checked, Options, SymbolKind};
use mtl::ir::{ChoiceId, InstanceId, Model, ProbabilityId, ProfileSpec, Stimulus, TransitionId};
use mtl::source::Sources;
use std::fmt::Write;
use std::path::Path;

/// Checks the first of `texts`, which are `(path, text)` pairs. `use` items can load the others.
fn check_files(texts: &[(&str, &str)], options: &Options) -> (Sources, Checked) {
    let mut sources = Sources::default();
    sources.add(texts[0].0, texts[0].1.to_owned()).unwrap();
    let mut read = |path: &Path| {
        let file = texts.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| (*text).to_owned()).ok_or(std::io::ErrorKind::NotFound.into())
    };
    let checked = check::check(&mut sources, &mut read, options);
    (sources, checked)
}

fn check_example(name: &str) -> Checked {
    let path = project_root().join("examples").join(name);
    let mut sources = Sources::default();
    sources.add(&path, std::fs::read_to_string(&path).unwrap()).unwrap();
    check::check(&mut sources, &mut |path| std::fs::read_to_string(path), &Options::default())
}

fn list_errors(text: &str) -> Vec<String> {
    let diagnostics = check::text(text).1.diagnostics.into_iter();
    diagnostics
        .filter(|diagnostic| diagnostic.is_error())
        .map(|diagnostic| diagnostic.message)
        .collect()
}

fn list_state_names(model: &Model) -> Vec<String> {
    model.state_ids().map(|state| model.state_name(state)).collect()
}

/// Evaluates `block` at compile time, and returns its value in the syntax of the language.
#[track_caller]
fn evaluate_block(block: &str) -> String {
    let model = compile_model(&format!(
        "enum E {{ A, B, C }}; record P {{ x: int, y: float }}; const TWO = 2
         fn f() {{ {block} }}; const RESULT = f(); var result = RESULT; model M {{ Invoke -> End }}"
    ));
    let result = model.variables[0].initial.as_ref().unwrap();
    result.as_constant().unwrap().display(&result.ty).to_string()
}

#[test]
fn examples_have_no_diagnostics() {
    for name in [
        "atm",
        "figure1",
        "figure2",
        "figure3",
        "flight",
        "notes_api",
        "payment",
        "prowell",
        "shop",
        "sqlite",
        "window",
    ] {
        assert_eq!(check_example(&format!("{name}.mtl")).diagnostics, [], "{name}");
    }
}

#[test]
fn transitions_are_numbered_in_order_of_declaration() {
    let atm = check_example("atm.mtl").model.unwrap();
    assert_eq!((atm.states.len(), atm.transitions.len()), (5, 9));
    assert_eq!(atm.transition_name(TransitionId(5)), "Menu -> Menu on withdraw");
    assert_eq!(atm.transition_name(TransitionId(7)), "Menu -> End on eject");
    assert_eq!(atm.default_profile.choices, [1.0, 1.0, 0.5, 0.5, 1.0, 0.6, 0.4, 0.001]);
}

#[test]
fn instances_have_separate_states_and_variables() {
    let shop = check_example("shop.mtl").model.unwrap();
    let variables: Vec<String> = shop.variable_ids().map(|id| shop.variable_name(id)).collect();
    assert_eq!(variables[..5], ["paid", "items", "count", "total", "Checkout.attempts"]);
    let fill = shop
        .transition_ids()
        .find(|&id| shop.transition_name(id) == "Subscribe.Details -> Subscribe.Confirm on fill")
        .unwrap();
    assert_eq!(
        shop.variable_name(shop[fill].action().unwrap().written_variables()[0]),
        "Subscribe.attempts"
    );
    let drawn_variable = shop[shop[fill].choice].stimuli()[0].draw().unwrap().variable;
    let classes = shop[drawn_variable].parts()[0]
        .classes
        .iter()
        .map(|id| (shop[id].name.as_str(), shop[id].variable));
    assert_eq!(
        classes.collect::<Vec<_>>(),
        [("Ana Núñez", drawn_variable), ("李雷", drawn_variable), ("empty", drawn_variable)]
    );
}

#[test]
fn regions_of_one_model_get_distinct_names() {
    let model = compile_model(
        "model R { Invoke -> End } \n model M { state S = R | R; Invoke -> S; S -> End } \n usecase U = M",
    );
    assert_eq!(
        list_state_names(&model),
        ["U.Invoke", "U.S", "U.End", "U.S.R.Invoke", "U.S.R.End", "U.S.R_2.Invoke", "U.S.R_2.End"]
    );
}

#[test]
fn submodel_with_only_asynchronous_exit_is_accepted() {
    let chart = "model Lamp { state On; Invoke -> On; On -> On on tick }\n";
    for state in ["Lamp", "Lamp | Lamp"] {
        let model = compile_model(&format!(
            "{chart}model M {{ state S = {state}; Invoke -> S; S.* -> End on off @ 10% }}"
        ));
        assert_eq!(model[InstanceId(1)].end, None);
    }
}

#[test]
fn uninstantiated_declarations_are_omitted() {
    let library = "model Other { observed n: int; Invoke -> End on other(n) covers \"X\" { expect n > 0 covers \"Y\" } }";
    let main = "use \"library.mtl\"\nmodel M { Invoke -> End on go covers \"A\" }";
    let (_, checked) =
        check_files(&[("main.mtl", main), ("library.mtl", library)], &Options::default());
    let model = checked.model.unwrap();
    assert_eq!((model.events, model.requirements), (vec!["go".into()], vec!["A".into()]));
    assert!(model.expectations.is_empty() && model.variables.is_empty());
}

#[test]
fn constant_expressions_evaluate_to_expected_values() {
    for (block, expected) in [
        (
            "let half: float = 1/2; (half, 1/2, 1/2 * 10s, 10s / 4s, 3 * 1s)",
            "(0.5, 0, 5s, 2.5, 3s)",
        ),
        (
            "(-9223372036854775808, 1 + 0.5, min(3, 1, 2), max([1.5, 2]), clamp(7, 0, 5))",
            "(-9223372036854775808, 1.5, 1, 2.0, 5)",
        ),
        ("if TWO > 2 { 1 / (TWO - 2) } else if TWO == 2 { 7 } else { 8 }", "7"),
        ("let (a, b) = (1, 2); (a, b) = (b, a); (a, b)", "(2, 1)"),
        (
            "let xs = [1, 2, 3]; (xs[1..], xs[..1], xs[..=1], xs.reversed()[1..], \"Zoë\"[2..])",
            "([2, 3], [1], [1, 2], [2, 1], \"ë\")",
        ),
        (
            "let xs = [5, 5]; let at = [0, 1]; xs[at.pop()] += 1; xs += [9]; (xs, at)",
            "([5, 6, 9], [0])",
        ),
        (
            "let s = \"a\"; s += \"b\"; s.push(str(1)); (s, s.is_empty(), s.upper())",
            "(\"ab1\", false, \"AB1\")",
        ),
        (
            "let m = { \"a\": 1 }; m[\"b\"] = 2; let sum = 0; for (_, n) in m { sum += n }; (sum, m.get(\"c\") ?? 0, m.keys())",
            "(3, 0, [\"a\", \"b\"])",
        ),
        (
            "let o: int? = 4; (o == 4, o.is_some(), o.unwrap_or(1), match o { none => 0, n => n + 1 })",
            "(true, true, 4, 5)",
        ),
        ("let o: E? = B; match o { A | C => 1, B => 2, none => 3 }", "2"),
        (
            "match (5, true) { (0..5, _) => 1, (n, true) if n > 5 => 2, (TWO, _) => 3, (n, _) => n * 10 }",
            "50",
        ),
        ("let ps = [P { y: 1, x: 2 }]; ps[0].x += 1; (ps[0].x, ps[0].y)", "(3, 1.0)"),
        ("let n = 0; for i in 1..=3 { if i != 2 { n += i } }; [none, n]", "[none, 4]"),
    ] {
        assert_eq!(evaluate_block(block), expected, "{block}");
    }
}

#[test]
fn stimuli_are_ordered_after_their_dependencies() {
    let model = compile_model(
        "record Span { high: int, low: int, open: bool }
         model M {
           var pool = [1]
           input low: int { one_of(pool) }
           input high: int { low..low + 5, one_of([low, 1].sorted()) }
           input span: Span { high { low + 1 }, low { 0..5 } }
           observed id: int
           Invoke -> End on e(id, twice = 2 * low, high, low, span) after high * 1ms
         }",
    );
    let stimulus_name = |stimulus: &Stimulus| match stimulus {
        Stimulus::Wait(_) => "after".to_owned(),
        Stimulus::Compute(name, _) => name.to_string(),
        Stimulus::Draw(draw) | Stimulus::Observe(draw) => model.variable_name(draw.variable),
    };
    let choice = &model[ChoiceId(0)];
    assert_eq!(
        choice.stimuli().iter().map(stimulus_name).collect::<Vec<_>>(),
        ["low", "high", "after", "span", "twice", "id"]
    );
    assert_eq!(choice.conditions().count(), 1);
    let parts = model.variables[3].parts().iter().map(|part| part.name.as_str());
    assert_eq!(parts.collect::<Vec<_>>(), ["span.low", "span.high", "span.open"]);
}

#[test]
fn variable_read_requires_assignment_on_every_path() {
    let parts = "var x: int; output y: int
        model Sets { Invoke -> End { x = 1 } }
        model Maybe { Invoke -> End { x = 1 }; Invoke -> End }
        model Reads { Invoke -> End { y = x } }
        model Own { var z: int; state A; Invoke -> A; A -> A { z = 1 }; A -> End { y = z } }";
    for (items, is_valid) in [
        ("state S = Sets; Invoke -> S; S -> End { y = x }", true),
        ("state S = Maybe; Invoke -> S; S -> End { y = x }", false),
        ("state S = Sets | Maybe; Invoke -> S; S -> End { y = x }", true),
        ("state S = Maybe | Maybe; Invoke -> S; S -> End { y = x }", false),
        ("state S = Sets | Reads; Invoke -> S; S -> End", false),
        ("state S = Sets; Invoke -> S; S -> End; S.* -> End @ 1% { y = x }", false),
        ("state S = Reads { entry { x = 1 } }; Invoke -> S; S -> End", true),
        ("state S = Sets { exit { y = x } }; Invoke -> S; S -> End", true),
        ("state S = Sets { exit { y = x } }; Invoke -> S; S -> End; * -> End @ 1%", false),
        ("state A { exit { x = 1 } }; Invoke -> A; A -> End; * -> End @ 1% { y = x }", true),
        ("state A { exit { x = 1 } }; Invoke -> A; A -> End; * -> End when x > 0 @ 1%", false),
        ("state A { exit { x = 1 } }; Invoke -> A; A -> End; * -> End on e(n = x) @ 1%", false),
        (
            "state A { exit { x = 1 } }; Invoke -> A { x = 0 }; A -> End; * -> End when x > 0 @ 1%",
            true,
        ),
        (
            "state A { exit { x = 1 } }, B; Invoke -> A; Invoke -> B; A, B -> End; * -> End @ 1% { y = x }",
            false,
        ),
        (
            "state S = Maybe { exit { x = 1 } }; Invoke -> S; S -> End; * -> End @ 1% { y = x }",
            true,
        ),
        (
            "state S = Maybe { exit { x = 1 } }; Invoke -> S; S -> End; S.* -> End when x > 0 @ 1%",
            false,
        ),
        (
            "state S = Maybe | Maybe { exit { x = 1 } }; Invoke -> S; S -> End; * -> End @ 1% { y = x }",
            true,
        ),
        (
            "state S = Sets | Maybe { exit { y = x } }; Invoke -> S; S -> End; S.* -> End @ 1%",
            false,
        ),
        (
            "input n: bool; state A { exit { expect n } }; Invoke -> A; A -> End on e(n); * -> End on f(n) @ 1%",
            true,
        ),
        (
            "input n: bool; state A { exit { expect n } }; Invoke -> A; A -> End on e(n); * -> End on f @ 1%",
            false,
        ),
        ("state S = Own; Invoke -> S; S -> End", false),
        ("state A { invariant x > 0 }; Invoke -> A; A -> End", false),
        ("Invoke -> End { if now > 1s { x = 1 } else { x = 2 }; y = x }", true),
        ("Invoke -> End { if now > 1s { x = 1 }; y = x }", false),
        ("Invoke -> End { for i in 0..3 { x = i }; y = x }", false),
        ("input n: int { n..n + 1 }; Invoke -> End on e(n)", false),
        ("var copy = x; Invoke -> End", false),
    ] {
        let main = format!("use \"parts.mtl\"\nmodel M {{ {items} }}");
        let (_, checked) =
            check_files(&[("main.mtl", &main), ("parts.mtl", parts)], &Options::default());
        let has_unassigned_read = checked
            .diagnostics
            .iter()
            .any(|diagnostic| diagnostic.message.contains("may be read before"));
        assert_eq!(
            (checked.model.is_some(), has_unassigned_read),
            (is_valid, !is_valid),
            "{items}"
        );
    }
}

#[test]
fn definite_assignment_tracks_multiple_variable_batches() {
    let mut text = String::from("model M { state A; output y: int\n");
    for index in 0..150 {
        let assigned_index = if index == 140 { 0 } else { index };
        writeln!(
            text,
            "var v{index}: int; state S{index}; S{index} -> S{} {{ v{assigned_index} = 1 }}; A -> End {{ y = v{index} }}",
            index + 1
        )
        .unwrap();
    }
    text += "state S150; Invoke -> S0; S150 -> A }";
    assert_eq!(list_errors(&text), ["variable `v140` may be read before it is assigned"]);
}

#[test]
fn profile_selectors_resolve_to_expected_probability_ids() {
    let base = "model Sub { input b: bool; state X; Invoke -> X on set(b); X -> End; X -> X; * -> X on inner @ 1% }
        model M { state A, S = Sub
          Invoke -> A; A -> A; A -> A on e; A on e { -> S; -> S; -> End }; A -> S on f
          S -> A; S -> End; S.* -> A on outer @ 1% }\n";
    let (choice, branch) =
        (|id| ProbabilityId::Choice(ChoiceId(id)), |id| ProbabilityId::Branch(TransitionId(id)));
    for (line, expected) in [
        ("A @ 0.1", choice(1)),
        ("A -> A @ 0.1", choice(1)),
        ("A -> A on e @ 0.1", choice(2)),
        ("A on e #2 @ 0.1", choice(3)),
        ("A -> S @ 0.1", choice(4)),
        ("A -> S.Invoke on e #2 @ 0.1", branch(4)),
        ("A -> End @ 0.1", branch(5)),
        ("A on e { -> S #1 @ 0.1 }", branch(3)),
        ("S -> A @ 0.1", choice(5)),
        ("S.End -> End @ 0.1", choice(6)),
        ("S.* on outer @ 0.1", choice(7)),
        ("S.* on inner @ 0.1", choice(11)),
        ("S.X -> S.End @ 0.1", choice(9)),
        ("S.b { true @ 0.1, false }", ProbabilityId::Class(mtl::ir::ClassId(1))),
    ] {
        let model = compile_model(&format!("{base}profile p {{ {line} }}"));
        assert_eq!(model.profiles[0].overrides, [(expected, 0.1)], "{line}");
    }
}

#[test]
fn decomposed_class_name_is_normalized() {
    let model = compile_model(
        "model M { input s: string { \"Zoe\u{308}\", \"x\" }; Invoke -> End on e(s) }
         profile p { s { Zoë @ 0.1 } }",
    );
    assert_eq!(model.classes[0].name, "Zoë");
    assert_eq!(model.profiles[0].overrides.len(), 1);
}

#[test]
fn profile_is_ordered_after_its_base() {
    let model = compile_model(
        "model M { Invoke -> End } \n profile late = early {} \n profile early = cl(cycles = 2) {}",
    );
    let bases: Vec<ProfileSpec> = model.profiles.iter().map(|profile| profile.base).collect();
    assert_eq!(bases, [ProfileSpec::Cl { cycles: 2.0, balance: None }, ProfileSpec::Named(0)]);
    assert_eq!(check::parse_profile_spec(&model, "late"), Ok(ProfileSpec::Named(1)));
    assert_eq!(
        check::parse_profile_spec(&model, "ch(min_leaves=true)"),
        Ok(ProfileSpec::Ch { min_leaves: true, balance: None })
    );
    assert_eq!(
        check::parse_profile_spec(&model, "lat").unwrap_err().hints,
        ["did you mean `late`?"]
    );
}

#[test]
fn profiles_belong_to_main_model_of_their_file() {
    let texts = [
        ("mine.mtl", "use \"lib/shop.mtl\"\nprofile mine { S.Invoke on a @ 0.2 }"),
        (
            "lib/shop.mtl",
            "use \"./pay.mtl\"\nmodel Shop { state S = Pay; Invoke -> S; S -> End }\nprofile shop { S.Invoke on a @ 0.3 }",
        ),
        (
            "lib/pay.mtl",
            "use \"shop.mtl\"; use \"../mine.mtl\"\nmodel Pay { Invoke -> End on a; Invoke -> End }\nprofile pay { Invoke on a @ 0.4 }",
        ),
    ];
    for (model_name, expected) in
        [(None, &["mine", "shop"][..]), (Some("Pay".to_owned()), &["pay"])]
    {
        let options = Options { model: model_name, ..Options::default() };
        let (sources, checked) = check_files(&texts, &options);
        assert_eq!((checked.diagnostics, sources.files().len()), (vec![], 3));
        let profiles = checked.model.unwrap().profiles;
        assert_eq!(
            profiles.iter().map(|profile| profile.name.as_str()).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn all_errors_are_reported_in_one_pass() {
    let text = "model M { var n: int = true; state A, Lost \n Invoke -> A @ 0.5 \n A -> A { n = \"a\" } \n Lost -> End }";
    assert_eq!(list_errors(text).len(), 5, "{:?}", list_errors(text));
}

/// Returns one line for each index in `0..line_count`. `format_line` receives the index and its
/// successor.
fn generate_lines(line_count: usize, format_line: impl Fn(usize, usize) -> String) -> String {
    (0..line_count).map(|index| format_line(index, index + 1) + "\n").collect()
}

#[test]
fn size_limit_error_is_reported_once() {
    let main = "model M { Invoke -> End }";
    let doubled = |index, next_index| {
        format!(
            "model M{index} {{ state A = M{next_index}, B = M{next_index}; Invoke -> A; A -> B; B -> End }}"
        )
    };
    let nested = |index, next_index| {
        format!("model M{index} {{ state A = M{next_index}; Invoke -> A; A -> End }}")
    };
    let flags = vec!["false"; 300].join(", ");
    let cases = [
        generate_lines(40, doubled) + "model M40 { Invoke -> End }",
        generate_lines(1100, nested) + "model M1100 { Invoke -> End }",
        generate_lines(40, |index, next_index| {
            format!("fn f{index}() -> int {{ f{next_index}() + f{next_index}() }}")
        }) + "fn f40() -> int { 1 }; const A = f0()\n"
            + main,
        generate_lines(1100, |index, next_index| {
            format!("fn f{index}() -> int {{ f{next_index}() }}")
        }) + "fn f1100() -> int { 1 }\n"
            + main,
        format!(
            "fn f(a0: int) {{\n{}a40 }}\n{main}",
            generate_lines(40, |index, next_index| format!(
                "let a{next_index} = (a{index}, a{index})"
            ))
        ),
        generate_lines(40, |index, next_index| {
            format!("record R{index} {{ a: R{next_index}, b: R{next_index} }}")
        }) + "record R40 { a: int }\n"
            + main,
        generate_lines(20, |index, next_index| {
            format!("const C{index} = [C{next_index}, C{next_index}, C{next_index}]")
        }) + "const C20 = \"a\".repeat(10000)\n"
            + main,
        generate_lines(14, |index, next_index| {
            format!(
                "model M{index} {{ state A = M{next_index} | M{next_index}; Invoke -> A; A -> End }}"
            )
        }) + "model M14 { Invoke -> End }",
        generate_lines(16, doubled)
            + &format!("model M16 {{ state {0}; Invoke -> {0}; {0} -> End }}", "X".repeat(20_000)),
        format!("fn f(n: int) -> int {{ let s = \"a\".repeat(9000000); s.len() + n }}\n{main}\n")
            + &generate_lines(40, |index, _| format!("const C{index} = f({index})")),
        format!("const A = match ({flags}) {{ ({flags}) => 1 }}\n{main}"),
    ];
    let messages: Vec<String> = cases.iter().map(|text| list_errors(text).join("; ")).collect();
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn long_constant_chain_does_not_overflow_stack() {
    let chain =
        generate_lines(10_000, |index, next_index| format!("const C{index} = C{next_index} + 1"));
    let model =
        compile_model(&(chain + "const C10000 = 0; var first = C0; model M { Invoke -> End }"));
    assert_eq!(
        model.variables[0].initial.as_ref().unwrap().as_constant().unwrap().as_i64(),
        Some(10_000)
    );
}

#[test]
fn diagnostics_are_truncated_at_limit() {
    let errors = list_errors(&format!(
        "model M {{\n{}}}",
        generate_lines(250, |index, _| format!("Invoke -> S{index}"))
    ));
    assert_eq!((errors.len(), errors[100].as_str()), (101, "150 more errors not shown"));
}

#[test]
fn interactive_expression_resolves_names_in_instance_scope() {
    let mut checked = check_example("shop.mtl");
    let mut shop = checked.model.take().unwrap();
    let mut sources = Sources::default();
    let mut resolve_reads = |instance, text: &str| {
        let (ast_expr, _) =
            mtl::syntax::parse_expr(sources.add("prompt", text.to_owned()).unwrap());
        let expr =
            checked.scopes.check_expression(&mut shop, InstanceId(instance), &ast_expr, None);
        let format_reads = |expr: mtl::ir::Expr| {
            expr.read_variables()
                .iter()
                .map(|&id| shop.variable_name(id))
                .collect::<Vec<_>>()
                .join(" ")
        };
        expr.map(format_reads).map_err(|errors| errors[0].message.clone())
    };
    assert_eq!(resolve_reads(2, "paid && method == Card").unwrap(), "paid Subscribe.method");
    assert_eq!(resolve_reads(0, "attempts").unwrap_err(), "unknown name `attempts`");
    assert_eq!(resolve_reads(1, "match attempts { n => n }").unwrap(), "Checkout.attempts");
}

#[test]
fn symbol_index_maps_every_reference_to_its_declaration() {
    let text = "enum Hue { Red, Blue }; record Dot { size: int }; const LIMIT = 3
        /// Doubles.
        fn twice(number: int) -> int { let sum = number + number; sum + oops }
        model Pen { input hue: Hue; input dot: Dot { size { tiny: 1, LIMIT } }; state Down
          Invoke -> Down on touch(hue { Red }, dot { size { tiny } })
          Down -> End on touch when hue == Hue::Red && twice(dot.size) > LIMIT; Down -> End on lift }
        model Desk { state Write = Pen; Invoke -> Write; Write -> End }
        usecase Work = Desk
        profile busy { Work.Write.Down on touch @ 0.1; Work.Write.dot.size { tiny @ 0.1 }; Work.Write.hue { Red @ 0.1 }; usecase Work @ 1 }
        profile busier = busy {}";
    let options = Options { index: true, ..Options::default() };
    let (sources, Checked { index, model, .. }) = check_files(&[("model.mtl", text)], &options);
    assert!(model.is_none());
    assert_eq!(index.symbols.len(), 21);
    for symbol in &index.symbols {
        let words = text.split(|letter: char| !letter.is_alphanumeric());
        let references: Vec<&str> =
            index.find_references(symbol).map(|span| sources.text(span)).collect();
        assert_eq!(
            references,
            words.filter(|word| *word == symbol.name).skip(1).collect::<Vec<_>>()
        );
    }
    let (_, twice) = index.find_symbol_at(text.rfind("twice").unwrap() as u32 + 2).unwrap();
    assert_eq!(
        (twice.kind, twice.detail.as_str()),
        (SymbolKind::Function, "fn twice(number: int) -> int")
    );
    assert_eq!(twice.doc.as_deref(), Some("Doubles."));
}

#[test]
fn interactive_scope_prefers_model_to_class_of_same_name() {
    let (_, checked) = mtl::check::text(
        "class A { var w = 1; state S; S -> S on m }; model A { var z = 7; Invoke -> End when z > 0 }",
    );
    let model = checked.model.unwrap();
    assert_eq!(checked.scopes.list_visible_names(&model, model.roots[0].instance), ["z"]);
}

#[test]
fn range_after_record_literal_field_is_rejected() {
    let (_, checked) = mtl::check::text(
        "record P { x: int }; model M { input p: P { P { x: 1 in 5..6 } }; Invoke -> End on e(p) }",
    );
    assert!(checked.model.is_none());
}

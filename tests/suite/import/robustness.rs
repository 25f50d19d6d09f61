//! All importers on hostile, deeply nested, random and corrupted input.

use super::graphwalker::{build_json_model, import_json_models};
use super::{assert_import_error, import_file, translate_files};
use crate::support;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

#[test]
fn special_characters_in_names_are_preserved() {
    let names = ["<script>", "\"; x", "=1+1", "a\n}", "*/ \\", "End", "on", "e\u{301}", "\u{e9}"];
    let vertex = |name| json!({"id": name, "name": name, "requirements": [name], "properties": {"description": name}});
    let edges: Vec<_> = names.iter().map(|name| json!([names[0], name, name])).collect();
    let imported =
        import_json_models(&[build_json_model("}\n", json!(names.map(vertex)), json!(edges))]);
    let states: Vec<_> = imported.model.states.iter().map(|state| state.name.as_str()).collect();
    assert_eq!(states[1..6], names[..5]);
    assert_eq!(states[6..], ["End_2", "on", "\u{e9}", "\u{e9}_2", "End"]);
}

#[test]
fn deep_nesting_is_rejected() {
    let repeat_deeply = |open: &str| open.repeat(20_000);
    let build_guarded_chart =
        |guard: String| format!("<scxml><state><transition cond='{guard}'/></state></scxml>");
    let files = [
        ("m.dot", format!("digraph {}", repeat_deeply("{"))),
        ("m.puml", (0..20_000).map(|index| format!("state S{index} {{\n")).collect()),
        (
            "m.scxml",
            format!("<scxml>{}{}</scxml>", repeat_deeply("<state>"), repeat_deeply("</state>")),
        ),
        (
            "m.scxml",
            format!(
                "<scxml><onentry>{}{}</onentry></scxml>",
                repeat_deeply("<if cond='a'>"),
                repeat_deeply("</if>")
            ),
        ),
        ("m.scxml", build_guarded_chart(repeat_deeply("("))),
        ("m.scxml", build_guarded_chart(repeat_deeply("!"))),
        ("m.scxml", build_guarded_chart(repeat_deeply("a||a==a>a+a*("))),
        ("m.scxml", build_guarded_chart(repeat_deeply("a+") + "a")),
        ("m.scxml", build_guarded_chart("1-(".repeat(45) + "a" + &")".repeat(45))),
    ];
    for (name, text) in files {
        let (model, messages) = translate_files(&[(name, &text)]);
        assert!(model.is_none() && messages.contains("more than"), "{messages}");
    }
    assert_import_error("m.json", &repeat_deeply("["), "nesting depth", "[");
    assert_import_error("m.xml", "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>", "entities", "<!ENTITY");
}

#[test]
fn import_is_independent_of_line_endings() {
    let text = include_str!("../../../examples/import/player.puml");
    for line_ending in ["\r\n", "\r", " \t\n\n"] {
        assert_eq!(
            import_file("m.puml", &text.replace('\n', line_ending)).text,
            import_file("m.puml", text).text
        );
    }
}

fn diagram_line_strategy() -> impl Strategy<Value = String> {
    let state = || select(vec!["A", "B", "C", "D", "E", "[*]", "[*]", "[H]", "A[H*]"]);
    let label = select(vec![
        "",
        "",
        ": x",
        ": y",
        ": x [n < 2] / n++",
        ": [n > 0]",
        ": [else]",
        ": y [wet] / f()",
    ]);
    let name = || select(vec!["A", "B", "C", "D"]);
    let detail = select(vec![
        " <<choice>>",
        " <<end>>",
        " : exit / g()",
        " : x / n = 0",
        " : entry / n = 1",
    ]);
    prop_oneof![
        6 => (state(), state(), label).prop_map(|(from, to, label)| format!("{from} --> {to} {label}")),
        1 => (name(), detail).prop_map(|(name, detail)| format!("state {name}{detail}")),
    ]
}

fn diagram_strategy() -> impl Strategy<Value = String> {
    diagram_line_strategy().prop_recursive(3, 30, 6, |inner| {
        let lines =
            || prop::collection::vec(inner.clone(), 1..5).prop_map(|lines| lines.join("\n"));
        let regions =
            prop::collection::vec(lines(), 1..3).prop_map(|regions| regions.join("\n--\n"));
        let composite = (select(vec!["A", "B", "C"]), regions);
        prop_oneof![
            lines(),
            composite.prop_map(|(name, body)| format!("state {name} {{\n{body}\n}}"))
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn imported_diagram_passes_check_and_never_deadlocks(parts in prop::collection::vec(diagram_strategy(), 1..6)) {
        let diagram = parts.join("\n");
        if let (Some(text), _) = translate_files(&[("m.puml", &diagram)]) {
            let imported = super::ImportedModel { model: support::compile_model(&text), text, warnings: String::new() };
            imported.with_simulation(|simulation| {
                for step_index in 0..40 {
                    let mut steps = simulation.list_successors(&simulation.configurations[0].clone());
                    if !steps.is_empty() {
                        simulation.configurations = vec![steps.swap_remove(step_index * 7 / 3 % steps.len()).1];
                    }
                }
            });
        }
    }

    #[test]
    fn corrupted_files_give_valid_model_or_error(
        (name, text) in select(vec![
            ("m.json", include_str!("../../../examples/import/login.json")),
            ("m.dot", include_str!("../../../examples/import/turnstile.dot")),
            ("m.puml", include_str!("../../../examples/import/player.puml")),
        ]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4usize, "[é\\[\\]{}\"/\\\\:<>=0-]?"), 1..4),
    ) {
        let mut text: Vec<char> = text.chars().collect();
        for (index, length, replacement) in edits {
            let start = index.index(text.len() - length);
            text.splice(start..start + length, replacement.chars());
        }
        match translate_files(&[(name, &String::from_iter(text))]) {
            (Some(model), _) => drop(support::compile_model(&model)),
            (None, messages) => prop_assert!(messages.contains("rror")),
        }
    }
}

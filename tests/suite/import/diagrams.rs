//! The importers for PlantUML and Mermaid state diagrams.

use super::{ImportedModel, assert_import_error, import_file};

#[track_caller]
fn import_plantuml(body: &str) -> ImportedModel {
    import_file("m.puml", &format!("@startuml\n{body}\n@enduml"))
}

#[test]
fn composite_and_parallel_states_are_preserved() {
    let player = import_file("player.puml", include_str!("../../../examples/import/player.puml"));
    assert_eq!(player.list_events_after("power louder play louder"), "mute power stop");
    assert_eq!(player.list_events_after("power mute power power"), "louder mute play power");
    insta::assert_snapshot!(player.text);
}

#[test]
fn ignores_styling_directives() {
    let imported = import_plantuml(
        "!theme plain\nskinparam state {\n Color red\n}\ntitle\nA -> Z\nend title\n/' A -> Z\n'/\n' A -> Z\n\
         state \"The first\" as A #pink\n[*] -down-> A\ntitle <-[#red]- A : x\ntitle-l->in-out: y\n\
         A -[hidden]-> title\nnote left of A\n A -> Z\nend note\nin-out --> [*] : TCP/IP is down",
    );
    assert_eq!(imported.list_events_after("x y"), "TCP/IP is down");
    assert_eq!(imported.assert_contains("/// The first\n  /// A -> Z\n  state A").warnings, "");
}

#[test]
fn choice_state_takes_else_branch() {
    let imported = import_plantuml(
        "state c <<choice>>\n[*] --> A : / n = 0\nA --> c : try / n++\nc --> B : [n >= 2]\nc --> A : [else]\nB --> A : reset",
    );
    assert_eq!(
        [imported.list_events_after("try"), imported.list_events_after("try try")],
        ["try", "reset"]
    );
}

#[test]
fn prose_labels_become_manual_conditions_and_results() {
    import_plantuml(
        "[*] --> A\nA --> B : go [ready()] / ring(bell), motor = ON\nB --> A : [it rains]",
    )
    .assert_contains("A -> B on go(ready = true) { ring_bell = true; motor_ON = true }")
    .assert_contains("B -> A on \"it rains\"")
    .assert_warning("becomes an expected result")
    .assert_warning("becomes part of the event");
}

#[test]
fn internal_transition_skips_entry_and_exit_actions() {
    let imported = import_plantuml(
        "[*] --> On : / t = ''\nstate On {\n[*] --> A\nA : entry / t += '<'\nA : exit / t += '>'\nA : tick / t += '.'\n}\nOn --> On : reset",
    );
    assert_eq!(imported.evaluate_after("tick tick reset", "t"), "\"<..><\"");
}

#[test]
fn mermaid_block_in_markdown_is_imported() {
    let text = "# Title\n```mermaid\nstateDiagram-v2\n direction LR\n %% A --> Z\n classDef hot fill:#f00\n\
                [*] --> Idle:::hot\n Idle --> Deep : dive\n state Work {\n [*] --> Shallow\n Shallow --> Deep : sink\n Deep --> [*] : finish\n }\n\
                Work --> Idle\n Work --> 停止 : stop\n```\nA --> Z";
    let imported = import_file("m.md", text);
    assert_eq!(
        [imported.list_events_after("dive"), imported.list_events_after("dive finish")],
        ["finish stop", "dive"]
    );
}

#[test]
fn history_restores_last_active_state() {
    let imported = import_plantuml(
        "[*] --> On\nstate On {\n[*] --> A\nA --> B : b\nB --> A : a\n}\nOn --> Off : off\nOff --> On[H] : resume\nOff --> On : restart",
    );
    assert_eq!(
        [imported.list_events_after("b off resume"), imported.list_events_after("b off restart")],
        ["a off", "b off"]
    );
}

#[test]
fn errors_have_source_spans() {
    assert_import_error("m.puml", "[*] --> A\nstate f <<fork>>", "`<<fork>>`", "fork");
    assert_import_error("m.puml", "[*] --> A\nstate A {\nB --> C", "never closed", "A");
    assert_import_error("m.puml", "[*] --> A\nparticipant Bob", "cannot read", "participant Bob");
    assert_import_error(
        "m.mmd",
        "flowchart TD\nA --> B",
        "not a Mermaid state diagram",
        "flowchart TD",
    );
    let parallel =
        "[*] --> P\nstate P {\n[*] --> c\nstate c <<choice>>\n--\n[*] --> D\n}\nstate A\nc --> A";
    assert_import_error("m.puml", parallel, "exits `P` immediately", "c --> A");
}

#[test]
fn transitions_cross_parallel_state_boundary() {
    let imported = import_plantuml(
        "[*] --> A\nstate P {\n[*] --> B\nB --> C : c\n--\n[*] --> D\nD --> D : d\n}\nA --> C : in\nA --> P : p\nC --> A : out",
    );
    assert_eq!(
        [imported.list_events_after("in"), imported.list_events_after("in out p")],
        ["d out", "c d"]
    );
}

#[test]
fn exit_actions_at_test_end_get_end_event() {
    import_plantuml("[*] --> A\nA --> B : go\nB : exit / park()")
        .assert_contains("B -> End on end_of_test");
    // The system exits `P` as soon as `P` completes, so the test cannot end between the two.
    import_plantuml("[*] --> P\nstate P {\n[*] --> A\nA --> [*] : go\n}\nP : exit / park()\nP --> B\nB --> P : again")
        .assert_contains("P -> B urgent");
}

#[test]
fn styling_block_does_not_consume_rest_of_diagram() {
    for styling in [
        "legend Version 2",
        "legend top left\nA -> Z\nendlegend",
        "note left of A {\nA -> Z\n}",
        "center header\nA -> Z\nendheader",
        "right footer Page 1",
    ] {
        let imported =
            import_plantuml(&format!("[*] --> A\nA --> Left : go\n{styling}\nLeft --> C : more"));
        assert_eq!(
            [imported.list_events_after(""), imported.list_events_after("go")],
            ["go", "more"]
        );
    }
    for opening in ["note left of A", "title", "/' old", "skinparam state {", "<style>"] {
        let text = format!("[*] --> A\nA --> B\n{opening}\nB --> C");
        assert_import_error("m.puml", &text, "never closed", opening);
    }
    let text = "stateDiagram\n[*] --> A\nnote left of A\nA --> B";
    assert_import_error("m.mmd", text, "never closed", "note left of A");
}

#[test]
fn signs_in_prose_are_kept_in_identifiers() {
    import_plantuml("[*] --> A\nA --> A : up / move(+1)\nA --> A : down / move(-1)\nA --> B : go [t < -5] / log-in")
        .assert_contains("on up { move_plus_1 = true }")
        .assert_contains("on down { move_minus_1 = true }")
        .assert_contains("on go(t_below_minus_5 = true) { log_in = true }");
}

#[test]
fn qualified_name_disambiguates_states() {
    let imported = import_plantuml(
        "state A\nstate B\n[*] --> A.Idle\nA.Idle --> B.Idle : go\nB.Idle --> A.Idle : back\nstate B {\nIdle --> Idle : stay\n}",
    );
    assert_eq!(
        [imported.list_events_after("go"), imported.list_events_after("go back")],
        ["back stay", "go"]
    );
    // In Mermaid, a dot is an ordinary character of an id.
    let text = "stateDiagram\n[*] --> A\nA --> A.paid : pay\nA.paid --> A : refund";
    assert_eq!(import_file("m.mmd", text).list_events_after("pay"), "refund");
}

/// In UML, a history takes its default transition if the last active state was the final state.
#[test]
fn history_of_completed_region_enters_initial_state() {
    let imported = import_plantuml(
        "[*] --> On\nstate On {\n[*] --> A\nA --> B : b\nB --> [*] : finish\n}\nOn --> Off\nOff --> On[H] : resume",
    );
    assert_eq!(imported.list_events_after("b finish resume"), "b");
}

#[test]
fn probability_in_label_gets_warning() {
    for label in ["0.9", "go (90%)", "go [0.9]"] {
        import_plantuml(&format!("[*] --> A\nA --> B : {label}"))
            .assert_warning("not read as a probability");
    }
    assert_eq!(import_plantuml("[*] --> A\nA --> B : dim(0.9)").warnings, "");
}

#[test]
fn internal_transition_conflicting_with_later_region_is_rejected() {
    let text =
        "[*] --> P\nstate P {\n[*] --> A\nA --> A : a\n--\n[*] --> B\nB --> B : x\n}\nP : x / n++";
    assert_import_error("m.puml", text, "two reactions", "x / n++");
}

#[test]
fn completed_inner_state_defers_exit_action() {
    for second_region in ["", "--\n[*] --> B\nB --> [*] : finish\n"] {
        let imported = import_plantuml(&format!(
            "[*] --> Outer : / n = 0\nstate Outer {{\n[*] --> Job\nstate Job {{\n[*] --> A\nA --> [*] : finish\n{second_region}}}\n}}\n\
             Job : exit / n++\nOuter --> Outer : reset"
        ));
        assert_eq!(
            [imported.evaluate_after("finish", "n"), imported.evaluate_after("finish reset", "n")],
            ["0", "1"]
        );
    }
}

#[track_caller]
fn import_mermaid(body: &str) -> ImportedModel {
    import_file("m.mmd", &format!("stateDiagram-v2\n{body}"))
}

/// `Y` gets the parent that PlantUML 1.2026.5 and Mermaid 11.17 give it. The event `out` is enabled
/// in `Y` only if `Y` is inside `X`.
#[test]
fn parent_state_matches_original_tool() {
    let state_x = "[*] --> X\nstate X {\n[*] --> I\nI --> Y : go\n}\nX --> Z : out";
    let state_y = "state Y {\n[*] --> J\nJ --> J : stay\n}";
    for body in [format!("{state_x}\n{state_y}"), format!("{state_y}\n{state_x}")] {
        assert_eq!(import_plantuml(&body).list_events_after("go"), "stay");
        assert_eq!(import_mermaid(&body).list_events_after("go"), "out stay");
    }
    assert_eq!(import_mermaid(&format!("state Y\n{state_x}")).list_events_after("go"), "out");
    let declared_late = import_plantuml(&format!("{state_x}\nstate Y"))
        .assert_warning("`Y` is assumed to be outside");
    assert_eq!(declared_late.list_events_after("go"), "");

    let described = "[*] --> Y\nY --> X : in\nstate X {\n[*] --> I\nY : text\n}\nX --> Z : out";
    assert_eq!(import_plantuml(described).list_events_after(""), "in out");
    assert_eq!(import_mermaid(described).list_events_after(""), "in out");
}

#[test]
fn id_shared_by_two_composite_states_gets_warning() {
    let body = "[*] --> X\nstate X {\n[*] --> Idle\n}\nstate Y {\n[*] --> Idle\n}\nX --> Y : y\nY --> X : x";
    import_plantuml(body).assert_warning("initial state outside its composite state: `Idle`");
    import_mermaid(body).assert_warning("`Idle` is assumed to be within `Y`");
}

#[test]
fn reparenting_avoids_cycles_and_respects_depth_limit() {
    let body = "[*] --> X\nstate X {\n[*] --> Y\nstate Y {\n[*] --> A\nA --> X : again\n}\n}";
    assert_eq!(import_mermaid(body).list_events_after("again"), "again");
    let format_parent_state = |index| format!("state S{} {{\n[*] --> S{index}\n}}\n", index + 1);
    let text = format!("stateDiagram\n{}", String::from_iter((0..40).map(format_parent_state)));
    assert_import_error("m.mmd", &text, "nested more than", "S1");
}

#[test]
fn labels_match_rendered_text() {
    for (label_suffix, event) in [
        (": <b>go</b>", "go"),
        (": <color:red>go</color>", "go"),
        (": **go**\\lon", "go on"),
        (": go \\\non", "go on"),
        (": &#103;o", "go"),
        ("#blue:go", "go"),
        ("#back:blue;line:red : go", "go"),
    ] {
        let imported = import_plantuml(&format!("[*] --> A\nA --> B {label_suffix}"));
        assert_eq!([imported.list_events_after(""), imported.warnings], [event, ""]);
    }
    let imported = import_mermaid("[*] --> A\nA --> A : add<BR>/ n++\nA --> B : go [n #gt; 0];");
    assert_eq!(
        [imported.list_events_after(""), imported.list_events_after("add")],
        ["add", "add go"]
    );
    let comparison_guard = "[*] --> A : / a = b = 1\nA --> B : go [a<b || b>0]";
    import_plantuml(comparison_guard).assert_contains("when a < b || b > 0");
}

#[test]
fn alternative_syntax_is_parsed() {
    for imported in [
        import_plantuml(
            "[*] --> X\nstate X begin\n[*] --> A\nA x--> B : go\nB -->o C : on\nend state",
        ),
        import_plantuml(
            "[*] --> A\nA --> B : go\nB --> C : on\nnote as N\ntext\nend note\nB --> N : x",
        ),
        import_mermaid("# c\n[*] --> X\nstate X\n{\n[*] --> A\nA --> B : go; B --> C : on\n}"),
    ] {
        assert_eq!(
            [imported.list_events_after(""), imported.list_events_after("go")],
            ["go", "on"]
        );
    }
    assert_import_error("m.puml", "[*] --> A\nA --> ==B==", "synchronisation bar", "==B==");
}

#[test]
fn code_in_label_is_translated_or_gets_warning() {
    let imported = import_plantuml(
        "[*] --> A\nA : entry / a = 1;\\nb = 2\\nexit /\\nc = 3\nA : button press / a++\nA --> B : [a > 1] go",
    );
    assert_eq!(imported.list_events_after(""), "button press");
    assert_eq!(imported.evaluate_after("", "b"), "2");
    imported.assert_contains("on go when a > 1").assert_contains("c = 3");
    import_plantuml("[*] --> A\nA --> B : go\nB : lamp = 1").assert_warning("is not run");
    import_plantuml("[*] --> A : / n = 0\nA --> B : go [n = 0]")
        .assert_warning("outside the supported subset");
}

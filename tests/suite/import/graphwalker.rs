//! The importers for GraphWalker's JSON and GraphML models.

use super::{ImportedModel, assert_import_error, import_file, import_files};
use serde_json::{Value as Json, json};

/// Returns a model that starts at its first vertex. Each of `edges` is
/// `[source, name, target, other fields]`.
pub fn build_json_model(name: &str, vertices: Json, edges: Json) -> Json {
    let vertex = |vertex: &Json| match vertex {
        Json::String(name) => json!({"id": name, "name": name}),
        other => other.clone(),
    };
    let edge = |(id, edge): (usize, &Json)| {
        let mut fields = edge.get(3).cloned().unwrap_or(json!({}));
        fields["id"] = json!(format!("e{id}"));
        for (index, key) in ["sourceVertexId", "name", "targetVertexId"].iter().enumerate() {
            fields[key] = edge[index].clone();
        }
        fields
    };
    let vertices: Vec<_> = vertices.as_array().unwrap().iter().map(vertex).collect();
    let edges: Vec<_> = edges.as_array().unwrap().iter().enumerate().map(edge).collect();
    json!({"name": name, "startElementId": vertices[0]["id"], "vertices": vertices, "edges": edges})
}

#[track_caller]
pub fn import_json_models(models: &[Json]) -> ImportedModel {
    import_file("m.json", &json!({ "models": models }).to_string())
}

fn build_shared_vertex(name: &str, actions: Json) -> Json {
    json!({"id": name, "name": name, "sharedState": "S", "actions": actions})
}

fn build_graphml(nodes: &[&str], edges: &[(usize, usize, &str)]) -> String {
    let node = |(id, label)| {
        format!(
            "<node id='n{id}'><data><y:ShapeNode><y:NodeLabel>{label}</y:NodeLabel></y:ShapeNode></data></node>\n"
        )
    };
    let edge = |(from, to, label): &(usize, usize, &str)| {
        format!(
            "<edge source='n{from}' target='n{to}'><data><y:ArcEdge><y:EdgeLabel>{label}</y:EdgeLabel></y:ArcEdge></data></edge>\n"
        )
    };
    let body: String = nodes.iter().enumerate().map(node).chain(edges.iter().map(edge)).collect();
    format!("<graphml xmlns:y='y'><graph>{body}</graph></graphml>")
}

#[test]
fn emits_idiomatic_model() {
    let text = include_str!("../../../examples/import/login.json");
    let login = import_file("login.json", text);
    assert_eq!(login.warnings, "");
    assert_eq!(
        login.list_events_after("e_Open e_WrongPassword e_WrongPassword e_WrongPassword"),
        ""
    );
    insta::assert_snapshot!(login.text);
}

#[test]
fn vertex_actions_run_on_every_entry() {
    let a = json!({"id": "A", "name": "A", "actions": ["t = true", "visits++"]});
    let edges = json!([["A", "x", "B", {"guard": "t", "actions": ["t = false"]}], ["B", "y", "A"]]);
    let imported = import_json_models(&[build_json_model("M", json!([a, "B"]), edges)]);
    assert_eq!(imported.evaluate_after("x y x y", "visits"), "3");
}

#[test]
fn shared_state_merges_outgoing_transitions() {
    let build_part = |name: &str, event: &str| {
        let edges = json!([[name, event, name, {"guard": "n < 1", "actions": ["n++"]}]]);
        build_json_model(name, json!([build_shared_vertex(name, json!([]))]), edges)
    };
    let imported = import_json_models(&[build_part("A", "x"), build_part("B", "y")])
        .assert_contains("state A\n");
    assert_eq!(imported.list_events_after(""), "x y");
    assert_eq!(imported.list_events_after("x"), "y", "each model has its own `n`");
    assert_eq!(imported.list_events_after("y x"), "", "and the test can still end");
}

#[test]
fn shared_vertices_with_actions_are_not_merged() {
    let a = build_json_model(
        "A",
        json!([build_shared_vertex("A", json!(["global.a++"]))]),
        json!([["A", "x", "A"]]),
    );
    let b = build_json_model(
        "B",
        json!([build_shared_vertex("B", json!(["global.b++"]))]),
        json!([["B", "y", "B"]]),
    );
    import_json_models(&[a, b]).with_simulation(|simulation| {
        [None, Some("x"), Some("x"), None]
            .into_iter()
            .for_each(|event| simulation.fire_event(event));
        assert_eq!(
            [simulation.collect_values("a"), simulation.collect_values("b")].map(Vec::from_iter),
            [["3"], ["1"]]
        );
    });
}

#[test]
fn weights_become_probabilities() {
    let import_with_weights = |weights: [f64; 2]| {
        let edges = json!([["A", "x", "A", {"weight": weights[0]}], ["A", "y", "A", {"weight": weights[1]}]]);
        import_json_models(&[build_json_model("M", json!(["A"]), edges)])
    };
    import_with_weights([0.3, 0.0]).assert_contains("on x @ 30%\n").assert_contains("on y\n");
    import_with_weights([0.1, 0.3])
        .assert_contains("on x @ 25%")
        .assert_contains("on y @ 75%")
        .assert_warning("sum to 0.4");
    import_with_weights([1.0, 0.0])
        .assert_contains("on y @ 0%")
        .assert_warning("get probability 0");
}

/// GraphWalker's `weighted_random` takes `w` six times in ten, whichever guard holds.
#[test]
fn weight_is_preserved_with_complementary_guards() {
    let edges = json!([
        ["A", "w", "A", {"weight": 0.6}],
        ["A", "x", "A", {"guard": "n < 2"}],
        ["A", "y", "A", {"guard": "n >= 2"}],
        ["A", "z", "A"]
    ]);
    let imported = import_json_models(&[build_json_model("M", json!(["A"]), edges)]);
    let read_weight = |event| {
        let line = imported.text.split(&format!(" on {event} ")).nth(1).unwrap();
        let number = line.split(['@', '%']).nth(1).unwrap();
        number.trim().parse::<f64>().unwrap()
    };
    for guarded in ["x", "y"] {
        let probability =
            read_weight("w") / (read_weight("w") + read_weight(guarded) + read_weight("z"));
        assert!((probability - 0.6).abs() < 1e-9, "{}", imported.text);
    }
}

/// With `x` disabled, GraphWalker's `weighted_random` takes `y` with probability 1/20, not 1/2.
#[test]
fn guard_that_changes_probabilities_gets_warning() {
    let guarded = json!(["A", "x", "A", {"weight": 0.9, "guard": "false"}]);
    let (weighted, plain) = (json!(["A", "y", "A", {"weight": 0.05}]), json!(["A", "z", "A"]));
    let import_edges = |edges| import_json_models(&[build_json_model("M", json!(["A"]), edges)]);
    import_edges(json!([guarded, weighted, plain])).assert_warning("while a guard is false: `A`");
    assert_eq!(import_edges(json!([guarded, plain, plain])).warnings, "");
}

/// GraphWalker 4.3.2 walks `e_Go`, and then `e_Add` twice.
#[test]
fn name_after_action_and_requirements_on_start_are_accepted() {
    let edges = [(0, 1, "e_Go / n = 0;"), (1, 1, "/ n++; e_Add [n &lt; 2]")];
    let imported = import_file("m.graphml", &build_graphml(&["Start REQTAG:R1", "v_A"], &edges));
    let imported = imported.assert_warning("`REQTAG` is ignored");
    assert_eq!(imported.list_events_after("e_Go e_Add e_Add"), "");
}

#[test]
fn vertex_action_without_space_is_parsed() {
    let text = build_graphml(&["Start", "v_A/n++;"], &[(0, 1, "e_Go")]);
    assert_eq!(import_file("m.graphml", &text).evaluate_after("e_Go", "n"), "1");
}

#[test]
fn omitted_elements_get_warnings() {
    let vertices = json!(["A", "Lost", {"id": "B", "name": "B", "properties": {"blocked": true}}]);
    let edges =
        json!([["A", "stay", "A", {"dependency": 50}], ["A", "go", "B"], [null, "other", "A"]]);
    import_json_models(&[build_json_model("M", vertices, edges)])
        .assert_warning("blocked: `B` and `go`")
        .assert_warning("unreachable: `Lost`")
        .assert_warning("this edge: `other`")
        .assert_warning("`dependency` is ignored");
}

#[test]
fn absorbing_state_is_covered_by_multiple_tests() {
    let edges =
        json!([["Home", "a", "L"], ["L", "x", "L"], ["Home", "b", "R"], ["R", "back", "Home"]]);
    let project = crate::support::TempProject::with_model(
        import_json_models(&[build_json_model("M", json!(["Home", "L", "R"]), edges)]).text,
    );
    project
        .run_mtl(&["run", "model.mtl", "--until", "transitions", "--seed", "1"])
        .assert_exit_code(0);
}

#[test]
fn all_label_fields_are_parsed() {
    let first = build_graphml(
        &["start", "v_A\nINIT: n = 0; weight = 2;\nSHARED : S REQTAG=R 1,\nR2 // note"],
        &[
            (0, 1, "e_Go"),
            (1, 1, "/ n++; weight = n; [n &lt; 2] Weight=.25\ne_Add(a, b) /* c */"),
            (1, 1, "e_No BLOCKED"),
        ],
    );
    let second = build_graphml(&["SHARED:S", "v_B"], &[(0, 1, "e_Leave\nREQTAG:R3")]);
    import_files(&[("b.graphml", &second), ("a.XML", &first)])
        .assert_contains("var weight: int = 2")
        .assert_contains("covers \"R 1\", \"R2\" }")
        .assert_contains("v_A -> v_A on \"e_Add(a, b)\" when n < 2 @ 50% { n += 1; weight = n }")
        .assert_contains("v_A -> v_B on e_Leave @ 50% covers \"R3\"");
}

#[test]
fn errors_have_source_spans() {
    let build_labeled_graph = |label| build_graphml(&["Start", "A"], &[(0, 1, label)]);
    assert_import_error("m.graphml", &build_labeled_graph("go / n = f(1);"), "a call of `f`", "f");
    assert_import_error("m.graphml", &build_labeled_graph("go [n"), "never closed", "[");
    assert_import_error("m.graphml", &build_labeled_graph("1st"), "not a name", "1st");
    assert_import_error(
        "m.graphml",
        &build_graphml(&["A"], &[(0, 0, "x")]),
        "no start",
        "<graphml",
    );
    assert_import_error("m.graphml", "<graphml>\n<é></b>", "malformed", "<");
    assert_import_error("m.xml", "<svg/>", "`<graphml>` or `<scxml>`", "<svg");
    assert_import_error("m.json", "[]", "not a GraphWalker model", "[");
    let edge = r#"/* hi */ {"models": [{"edges": [{"targetVertexId": "gone"}]}]}"#;
    assert_import_error("m.json", edge, "no vertex", "gone");
}

/// `.ci/checks/corpus.sh` fills the directory `MTL_WALKS` with models, each with a
/// `<file name>.walk`.
#[test]
#[ignore = "needs GraphWalker"]
fn accepts_graphwalkers_walks() {
    let entries = std::fs::read_dir(std::env::var("MTL_WALKS").unwrap()).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let walk_paths: Vec<_> = paths.filter(|path| path.extension().unwrap() == "walk").collect();
    assert!(!walk_paths.is_empty());
    for path in walk_paths {
        let original = path.with_extension("");
        let imported =
            import_file(original.to_str().unwrap(), &std::fs::read_to_string(&original).unwrap());
        let lines = std::fs::read_to_string(&path).unwrap();
        let parse_element_name = |line| {
            serde_json::from_str::<Json>(line).unwrap()["currentElementName"]
                .as_str()
                .map(String::from)
        };
        let elements: Vec<_> = lines
            .lines()
            .map(|line| parse_element_name(line).filter(|name| !name.is_empty()))
            .collect();
        let step_count = imported.with_simulation(|simulation| replay_walk(simulation, &elements));
        println!("{}: {step_count} transitions accepted", original.display());
        assert!(step_count >= 100);
    }
}

/// Replays the `elements` of a GraphWalker walk, and returns the number of steps. In these models,
/// vertex names start with `v_`. Two consecutive vertices are a jump between models.
fn replay_walk(simulation: &mut super::Simulation, elements: &[Option<String>]) -> usize {
    let mut step_count = 0;
    for (index, element) in elements.iter().enumerate() {
        let vertex = element.as_deref().filter(|name| name.starts_with("v_"));
        if vertex.is_none() || index == 0 {
            simulation.fire_event(element.as_deref().filter(|_| vertex.is_none()));
            step_count += 1;
        }
        simulation.configurations.retain(|configuration| {
            simulation.machine.restore_configuration(configuration);
            vertex.is_none_or(|name| {
                simulation.machine.model().state_name(simulation.machine.state()) == name
            })
        });
        assert!(!simulation.configurations.is_empty(), "element {index}, {element:?}, is refused");
    }
    step_count
}

#[test]
fn json_with_comments_and_trailing_commas_is_accepted() {
    let model = build_json_model("M", json!(["A"]), json!([["A", "x", "A"]]));
    let text = format!("// line\n{{\"models\": /* block */ [{model},],}}");
    assert_eq!(import_file("m.json", &text).list_events_after(""), "x");
}

#[test]
fn json_syntax_error_points_at_its_first_character() {
    let cases = [
        ("{models: []}", "m"),
        ("{'models': []}", "'"),
        ("[1, é]", "é"),
        ("[\"a\\qb\"]", "\\"),
        ("[\"a\nb\"]", "\n"),
        ("[\"a", "\""),
        ("[] x", "x"),
        ("// no value", "/"),
    ];
    for (text, expected_span_text) in cases {
        assert_import_error("m.json", text, "invalid JSON", expected_span_text);
    }
}

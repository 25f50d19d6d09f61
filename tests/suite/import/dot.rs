//! The Graphviz DOT importer.

use super::{ImportedModel, assert_import_error, import_file};

#[track_caller]
fn import_graph(body: &str) -> ImportedModel {
    import_file("m.dot", &format!("digraph {{ __start0 -> a\n{body}\n}}"))
}

#[test]
fn outputs_are_expected_results() {
    let turnstile = import_file("t.gv", include_str!("../../../examples/import/turnstile.dot"));
    assert_eq!(turnstile.evaluate_after("coin coin", "response"), "\"refund\"");
    assert_eq!(turnstile.assert_contains("output response: string").warnings, "");

    let multiple_labels =
        import_graph(r#"a -> b [label=<x | y<br />p / q&amp;r>]; b -> a [label="u/0\nv/1"]"#);
    assert_eq!(multiple_labels.evaluate_after("y", "response"), "\"p / q&r\"");
    assert_eq!(multiple_labels.evaluate_after("x v", "response"), "\"1\"");

    let moore = import_graph(r#"node [shape=record]; b [label="B|hi"]; a -> b [label=x]"#);
    moore.assert_contains("a -> B on x { response = \"hi\" }");
}

#[test]
fn common_probability_notations_are_parsed() {
    for label in ["go:0.25", "go (25%)", "go [0.25]", "go @ .25", "go, p=0.25", "go\\n0.25"] {
        import_graph(&format!("a -> a [label=\"{label}\"]; a -> b"))
            .assert_contains("a -> a on go @ 25%");
    }
    import_graph("a -> a [label=0.9]; a -> b [probability=0.1]")
        .assert_contains("a -> a @ 90%")
        .assert_contains("a -> b @ 10%");
    import_graph("a -> a [label=0]; a -> b [label=1]").assert_contains("a -> b on \"1\"\n");
    import_graph("a -> b [label=\"port:80\"]").assert_contains("on \"port:80\"");
}

#[test]
fn markov_decision_process_becomes_forks() {
    let edges = r#"a -> a [label="x:0.2"]; a -> b [label="y:1.0"]; a -> b [label="x:0.8"]"#;
    import_graph(edges)
        .assert_contains("a on x {\n    -> a @ 20%\n    -> b @ 80%\n  }\n  a -> b on y\n");
}

#[test]
fn full_dot_grammar_is_parsed() {
    let text = "/* c */ strict DiGraph \"My graph\" {\n# 1\n rankdir=LR; edge [label=\"n\" + \"ext\"]\n\
                node [shape=point] s; node [shape=circle]; s -> a:n [label=\"\"] // c\n\
                subgraph cluster_0 { label=x; a -> {b; c} -> d }\n\
                a -> d [dir=back, label=home]; d [peripheries=2] }";
    let imported =
        import_file("m.dot", text).assert_contains("model My_graph").assert_contains("d -> End");
    assert_eq!(imported.list_events_after("next next"), "home");
}

#[test]
fn false_guard_disables_transition() {
    assert_eq!(
        import_graph("a -> a [label=\"add [n < 2] / n++\"]").list_events_after("add add"),
        ""
    );
}

#[test]
fn inferred_initial_state_gets_warning() {
    import_file("m.dot", "digraph { a -> b -> a }")
        .assert_contains("Invoke -> a")
        .assert_warning("`a` is used");
    import_file("m.dot", "digraph { a -> b; c -> a }")
        .assert_contains("Invoke -> c")
        .assert_warning("`c` is used");
}

#[test]
fn errors_have_source_spans() {
    assert_import_error("m.dot", "graph { a -- b }", "undirected", "g");
    assert_import_error("m.dot", "digraph { a -> ; }", "expected a DOT name", ";");
    assert_import_error("m.dot", "digraph { a -> b [p=2] }", "from 0 to 1", "2");
}

#[test]
fn probabilities_are_kept_with_guards() {
    import_graph(r#"a -> a [label="add [n < 2] / n++", probability=0.7]; a -> b [label="go (20 %)"]; a -> c"#)
        .assert_contains("a -> a on add when n < 2 @ 70%")
        .assert_contains("a -> b on go @ 20%");
}

#[test]
fn fractions_are_probabilities_if_they_sum_to_one() {
    import_graph(r#"a -> a [label="1/4"]; a -> b [label="3/4"]; b -> c [label=1]"#)
        .assert_contains("a -> a @ 25%\n  a -> b @ 75%\n  b -> c\n");
    import_graph(r#"a -> a [label="go (1/5)"]; a -> b"#).assert_contains("a -> a on go @ 20%");
    let mealy = import_graph(r#"a -> a [label="1/2"]; a -> a [label="2/3"]; a -> a [label="0/1"]"#);
    assert_eq!(mealy.evaluate_after("2", "response"), "\"3\"");
}

#[test]
fn unparsed_probability_gets_warning() {
    for label in
        ["stay 90%", "0.9: stay", "stay: 0,9", "stay (0.9) / ok", "stay (90%) [n < 2] / n++"]
    {
        import_graph(&format!("a -> a [label=\"{label}\"]; a -> b"))
            .assert_warning("not read as a probability");
    }
    for label in ["charge < 20%", "move(0,3)", "0,1"] {
        assert_eq!(import_graph(&format!("a -> b [label=\"{label}\"]")).warnings, "");
    }
}

/// The DOT language specifies that, in a strict graph, a later statement sets attributes of the
/// same edge.
#[test]
fn strict_graph_merges_parallel_edges() {
    let text = "strict digraph { __start -> a; a -> b [label=x]; a -> b [color=red]; a -> c [label=y]; a -> c [label=z] }";
    import_file("m.dot", text).assert_contains("Invoke -> a\n  a -> b on x\n  a -> c on z\n");
}

#[test]
fn double_periphery_marks_accepting_state_for_any_shape() {
    import_graph("a -> b -> a; b [peripheries=2, shape=circle]").assert_contains("b -> End");
}

/// The expected edges and shapes are those that `dot -Tjson` lists.
#[test]
fn reopened_subgraph_keeps_nodes_and_defaults() {
    import_graph("subgraph s {b}; a -> subgraph s {c} [label=x]")
        .assert_contains("a -> b on x\n  a -> c on x\n");
    import_graph("subgraph s {edge [label=x]; a -> b}; subgraph s {b -> c}; c -> a")
        .assert_contains("b -> c on x\n  c -> a\n");
    import_graph("subgraph s {b}; subgraph t { a -> subgraph s {c} }; c -> b")
        .assert_contains("a -> c\n  c -> b\n");
    let shapeless = import_graph("a -> b -> a; {b} [shape=doublecircle]");
    assert!(!shapeless.text.contains("b -> End"));
}

#[test]
fn edges_with_same_key_are_merged() {
    let keyed =
        import_graph("a -> b [key=k, label=x]; a -> b [key=k, label=y]; a -> b [key=l, label=z]");
    assert_eq!(keyed.list_events_after(""), "y z");
}

/// The expected texts are those that `dot -Tjson` renders.
#[test]
fn labels_match_graphviz_rendering() {
    for (attributes, event) in [
        (r#"label="to_\H""#, "to_b"),
        (r#"label="\E""#, "a->b"),
        (r#"label="a\,b\\n""#, r"a,b\n"),
        (r#"label="&epsilon;&amp;lt;&#945;""#, "ε&lt;α"),
        ("label=<&#x3b1;<!-- c -->&apos;>", "α'"),
        (r#"label="", xlabel=y"#, "y"),
        ("xlabel=x, xlabel=y", "y"),
        ("taillabel=x", "x"),
    ] {
        assert_eq!(import_graph(&format!("a -> b [{attributes}]")).list_events_after(""), event);
    }
    for (label, output) in [("<f0> B|<f1> hi", "hi"), ("{{B}|{hi}}", "hi"), (r"B|a\|b", "a|b")] {
        import_graph(&format!("b [shape=record, label=\"{label}\"]; a -> b [label=x]"))
            .assert_contains(&format!("a -> B on x {{ response = \"{output}\" }}"));
    }
    // `dot -Tcanon` emits these default attributes.
    let canonical = r#"digraph { node [label="\N"]; start -> a; a -> End [probability=""] }"#;
    let imported = import_file("m.dot", canonical).assert_contains("Invoke -> a\n  a -> End\n");
    assert_eq!(imported.warnings, "");
}

#[test]
fn secondary_label_gives_probability() {
    import_graph("a -> a [label=x, xlabel=0.3]; a -> b [label=y, headlabel=0.7]")
        .assert_contains("on x @ 30%")
        .assert_contains("on y @ 70%");
    import_graph("a -> b [label=x, xlabel=y]").assert_warning("a second label");
}

#[test]
fn edge_direction_follows_arrowheads() {
    let list_events = |arrow_attributes: &str| {
        let imported = import_graph(&format!(
            "a -> b [label=go]; a -> b [label=x, dir=both, {arrow_attributes}]"
        ));
        [imported.list_events_after(""), imported.list_events_after("go")]
    };
    assert_eq!(list_events(""), ["go x", "x"]);
    assert_eq!(list_events("arrowtail=dot"), ["go x", ""]);
    assert_eq!(list_events("arrowhead=none"), ["go", "x"]);
    import_graph("a -> b [dir=none]").assert_warning("no arrowhead");
    import_graph("subgraph cluster_on { a -> b }; a -> c [ltail=cluster_on]")
        .assert_warning("from a cluster");
}

#[test]
fn decimal_output_is_not_probability() {
    let mealy = import_graph(r#"a -> a [label="go/0.5"]; a -> a [label="stop/2.5"]"#);
    assert_eq!(mealy.evaluate_after("go", "response"), "\"0.5\"");
    import_graph(r#"a -> a [label="go/0.25"]; a -> b [label="stop/0.75"]"#)
        .assert_contains("on go @ 25%");
    import_graph(r#"a -> a [label="go/ok/0.25"]; a -> b [label="stop/ok"]"#)
        .assert_contains("on go @ 25%");
}

#[test]
fn action_code_is_not_parsed_as_output() {
    for (first, second) in [
        (r#""go [ready]""#, r#""set / ready = true""#),
        (r#""go [n]""#, r#""set / n += 1""#),
        (r#""go [n]""#, r#""set / n--""#),
        (r#""go [n/2 > 0]""#, r#""set / n = 1""#),
        ("<go [n &gt; 0]>", "<set / n = 1>"),
    ] {
        let imported = import_graph(&format!("a -> a [label={first}]; a -> a [label={second}]"));
        assert_eq!(
            [imported.list_events_after(""), imported.list_events_after("set")],
            ["set", "go set"]
        );
    }
}

//! Generates the benchmark models: those of `shapes.rs`, and some that only benchmarks need.

use crate::shapes::GraphShape;
use mtl::random::SeededRng;
use serde_json::json;

#[derive(Clone, Copy)]
pub enum BenchmarkModel {
    Shape(GraphShape),
    /// Five edges per three states, in random order, each with its own event.
    Flat,
    /// One state with an edge to every other state.
    Wide,
    /// A guard or an action on each edge, over a counter, a flag and an input.
    Guarded,
}

impl BenchmarkModel {
    pub fn all() -> impl Iterator<Item = BenchmarkModel> + Clone {
        GraphShape::ALL.map(BenchmarkModel::Shape).into_iter().chain([
            BenchmarkModel::Flat,
            BenchmarkModel::Wide,
            BenchmarkModel::Guarded,
        ])
    }

    pub fn name(self) -> String {
        match self {
            BenchmarkModel::Shape(shape) => format!("{shape:?}"),
            BenchmarkModel::Flat => "Flat".into(),
            BenchmarkModel::Wide => "Wide".into(),
            BenchmarkModel::Guarded => "Guarded".into(),
        }
    }

    pub fn generate_source(self, state_count: usize) -> String {
        let body = match self {
            BenchmarkModel::Shape(shape) => return shape.generate_source(state_count, 1),
            BenchmarkModel::Flat => generate_flat_transitions(state_count),
            BenchmarkModel::Wide => generate_wide_transitions(state_count),
            BenchmarkModel::Guarded => generate_guarded_transitions(state_count),
        };
        let declarations: String =
            (0..state_count).map(|index| format!("  state s{index}\n")).collect();
        format!("model M {{\n{declarations}{body}}}\n")
    }
}

fn generate_flat_transitions(state_count: usize) -> String {
    let mut rng = SeededRng::new(1, 0);
    let mut path: Vec<String> = (0..state_count).map(|index| format!("s{index}")).collect();
    rng.shuffle(&mut path);
    path.insert(0, "Invoke".into());
    path.push("End".into());
    let mut edges: Vec<(usize, usize)> =
        (0..=state_count).map(|index| (index, index + 1)).collect();
    for index in 0..2 * state_count / 3 {
        let to = if index % 30 == 0 { state_count } else { rng.sample_index(state_count) };
        edges.push((1 + rng.sample_index(state_count), 1 + to));
    }
    rng.shuffle(&mut edges);
    let format_transition = |(event, (from, to)): (usize, (usize, usize))| {
        format!("  {} -> {} on e{event}\n", path[from], path[to])
    };
    edges.into_iter().enumerate().map(format_transition).collect()
}

fn generate_wide_transitions(state_count: usize) -> String {
    let format_spoke = |index| {
        let next = if index % 20 == 1 { "End" } else { "s0" };
        format!("  s0 -> s{index} on e{index}\n  s{index} -> {next} on back\n")
    };
    format!("  Invoke -> s0\n{}", (1..state_count).map(format_spoke).collect::<String>())
}

/// The self-loop on the first state makes every guard satisfiable.
fn generate_guarded_transitions(state_count: usize) -> String {
    let mut rng = SeededRng::new(1, 0);
    let mut text = "  var n = 0\n  var armed = false\n  input k: int { low: 0..5, high: 5..10 }\n  Invoke -> s0\n  s0 -> s0 on spin { n = (n + 1) % 4 }\n".to_owned();
    for index in 0..state_count {
        let next = if index + 1 < state_count { format!("s{}", index + 1) } else { "End".into() };
        let (random_target, guard_value) = (rng.sample_index(state_count), rng.sample_index(4));
        text += &format!("  s{index} -> {next} on a {{ n = (n + 1) % 4 }}\n");
        text += &format!(
            "  s{index} -> s{random_target} on b(k) when n == {guard_value} {{ armed = k > 4 }}\n"
        );
        if index % 20 == 19 {
            text += &format!("  s{index} -> End on quit when armed\n");
        }
    }
    text
}

/// Returns a model with one AND-state whose regions are rings of `state_count` states.
pub fn generate_regions_model(region_count: usize, state_count: usize) -> String {
    let format_region = |region_index: usize| {
        let ring = (0..state_count).map(|index| {
            format!(
                "state S{index}; S{index} -> S{} on e{region_index}_{index}\n",
                (index + 1) % state_count
            )
        });
        format!(
            "model R{region_index} {{\nInvoke -> S0; S0 -> End\n{}}}\n",
            ring.collect::<String>()
        )
    };
    let names: Vec<String> =
        (0..region_count).map(|region_index| format!("R{region_index}")).collect();
    let main =
        format!("model M {{ state All = {}; Invoke -> All; All -> End }}", names.join(" | "));
    (0..region_count).map(format_region).chain([main]).collect()
}

/// Returns a ring of `3 * transition_count / 5` states, and random chords for the remaining edges.
fn generate_ring_edges(transition_count: usize) -> impl Iterator<Item = (usize, usize)> {
    let (state_count, mut rng) = (3 * transition_count / 5, SeededRng::new(1, 0));
    (0..transition_count).map(move |index| {
        if index < state_count {
            (index, (index + 1) % state_count)
        } else {
            (rng.sample_index(state_count), rng.sample_index(state_count))
        }
    })
}

pub fn generate_dot(transition_count: usize) -> String {
    let lines = generate_ring_edges(transition_count).enumerate().map(|(index, (from, to))| {
        format!("s{from} -> s{to} [label=\"in{} / out{}\"];\n", index % 50, index % 7)
    });
    format!("digraph g {{\n__start -> s0;\n{}}}\n", lines.collect::<String>())
}

pub fn generate_graphwalker(transition_count: usize) -> String {
    generate_graphwalker_with_script(transition_count, json!({}))
}

/// Every edge has an action, and a guard that is always true but must be evaluated.
pub fn generate_scripted_graphwalker(transition_count: usize) -> String {
    generate_graphwalker_with_script(
        transition_count,
        json!({"guard": "n >= 0", "actions": ["n = (n + 1) % 1000;"]}),
    )
}

fn generate_graphwalker_with_script(transition_count: usize, script: serde_json::Value) -> String {
    let vertices: Vec<_> = (0..3 * transition_count / 5)
        .map(|index| json!({"id": format!("v{index}"), "name": format!("v_{index}")}))
        .collect();
    let build_edge = |(index, (from, to))| {
        let mut edge = script.clone();
        (edge["id"], edge["name"]) = (json!(format!("e{index}")), json!(format!("e_{index}")));
        edge["sourceVertexId"] = json!(format!("v{from}"));
        edge["targetVertexId"] = json!(format!("v{to}"));
        edge
    };
    let edges: Vec<_> = generate_ring_edges(transition_count).enumerate().map(build_edge).collect();
    let model = json!({"name": "Large", "startElementId": "v0", "actions": ["n = 0;"], "vertices": vertices, "edges": edges});
    json!({"models": [model]}).to_string()
}

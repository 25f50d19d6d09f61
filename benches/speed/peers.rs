//! Compares wall-clock times with GraphWalker and Storm, if they are installed.

use crate::harness::{Workspace, build_mtl_command, measure_command, measure_piped_command};
use crate::models::{self, BenchmarkModel};
use crate::shapes::GraphShape;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The exit code of `timeout` when its command times out.
const TIMEOUT_EXIT_CODE: i32 = 124;

pub fn run(workspace: &Workspace) {
    match std::env::var_os("GRAPHWALKER").map(PathBuf::from) {
        Some(jar) => compare_with_graphwalker(workspace, &jar),
        None => println!("No GraphWalker: set $GRAPHWALKER to its jar."),
    }
    let has_storm = Command::new("python3").args(["-c", "import stormpy"]).output();
    if has_storm.is_ok_and(|output| output.status.success()) {
        compare_with_storm(workspace)
    } else {
        println!("\nNo Storm: `pip install stormpy`.")
    }
}

/// Both tools print random walks of the same model to a pipe.
fn compare_with_graphwalker(workspace: &Workspace, jar: &Path) {
    println!("| Transitions per second | `mtl` | GraphWalker | Speedup |\n|---|--:|--:|--:|");
    for (name, text) in [
        ("plain", models::generate_graphwalker(2_500)),
        ("a guard and an action on each", models::generate_scripted_graphwalker(2_500)),
    ] {
        let file = workspace.write_file("peer.json", &text);
        let mtl_rate = measure_step_rate(30_000_000, |step_count| {
            build_mtl_command(
                &format!("run --seed 1 --jobs 1 --format jsonl --until steps>={step_count}"),
                &file,
            )
        });
        let graphwalker_rate = measure_step_rate(500_000, |step_count| {
            let mut command = Command::new("java");
            command.arg("-jar").arg(jar).args(["offline", "-d", "1", "-m"]).arg(&file);
            // GraphWalker's length counts both vertices and edges.
            command.arg(format!("random(length({}))", 2 * step_count));
            command
        });
        println!(
            "| {name} | {mtl_rate:.0} | {graphwalker_rate:.0} | {:.0} |",
            mtl_rate / graphwalker_rate
        );
    }
}

/// Returns the steps per second, excluding start-up time.
fn measure_step_rate(step_count: u64, build_command: impl Fn(u64) -> Command) -> f64 {
    let measure_seconds = |step_count| measure_piped_command(2, &build_command(step_count)).seconds;
    step_count as f64 / (measure_seconds(step_count) - measure_seconds(1))
}

/// `mtl` computes all its statistics; Storm computes only the mean test length.
fn compare_with_storm(workspace: &Workspace) {
    println!(
        "\n| 100,000 states | `mtl` s | Storm s | Speedup | `mtl`'s mean | Storm's |\n|---|--:|--:|--:|--:|--:|"
    );
    let run_for_json = |mut command: Command| -> serde_json::Value {
        let output = command.output().unwrap();
        match output.status.code() {
            Some(TIMEOUT_EXIT_CODE) => serde_json::Value::Null,
            _ => serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")),
        }
    };
    for model in [GraphShape::Nested, GraphShape::Local, GraphShape::Hubs, GraphShape::Random]
        .map(BenchmarkModel::Shape)
        .into_iter()
        .chain([BenchmarkModel::Flat])
    {
        let file = workspace.write_model(model, 100_000);
        let analyze = || build_mtl_command("analyze --format json", &file);
        let (mtl_seconds, mean) = (
            measure_command(2, &analyze()).seconds,
            run_for_json(analyze())["length"]["mean"].take(),
        );
        let mut command = Command::new("timeout");
        command
            .args(["60", "python3", "benches/storm.py"])
            .arg(workspace.write_file("chain.drn", &export_drn(&file)));
        let storm_output = run_for_json(command);
        let storm_cells = match storm_output["seconds"].as_f64() {
            Some(seconds) => format!("{seconds:.2} | {:.1}", seconds / mtl_seconds),
            None => "timeout (60 s) |".into(),
        };
        println!(
            "| {} | {mtl_seconds:.2} | {storm_cells} | {mean} | {} |",
            model.name(),
            storm_output["mean"]
        );
    }
}

/// Converts a model without data to Storm's explicit format, with a reward of 1 per step.
fn export_drn(file: &Path) -> String {
    let model = mtl::check::text(&std::fs::read_to_string(file).unwrap()).1.model.unwrap();
    let (main, state_count) = (&model[model.roots[0].instance], model.states.len());
    let mut text = format!(
        "@type: DTMC\n@parameters\n\n@reward_models\nsteps\n@nr_states\n{state_count}\n@nr_choices\n{state_count}\n@model\n"
    );
    for state in model.state_ids() {
        let mut row = std::collections::BTreeMap::new();
        let transitions =
            model.choices_of(state).iter().flat_map(|&choice| model[choice].transitions.iter());
        for transition in transitions {
            *row.entry(model[transition].target.index()).or_insert(0.0) +=
                model.default_profile.transition_probability(&model, transition);
        }
        let label = if state == main.invoke {
            " init"
        } else if row.is_empty() {
            " end"
        } else {
            ""
        };
        if row.is_empty() {
            row.insert(state.index(), 1.0);
        }
        text += &format!("state {} [1]{label}\n\taction 0\n", state.index());
        text.extend(row.iter().map(|(to, probability)| format!("\t\t{to} : {probability}\n")));
    }
    text
}

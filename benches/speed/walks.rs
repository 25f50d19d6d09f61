//! Compares the speed of random walks with a bare loop on the same graph.

use crate::bare_loop;
use crate::harness::{Workspace, build_mtl_command, measure_command};
use std::path::Path;

const RUN_COUNT: usize = 5;

pub fn run(workspace: &Workspace) {
    let plain = workspace.prepare_nested_model();
    let text = std::fs::read_to_string(&plain).unwrap();
    let guarded = workspace.write_file("guarded.mtl", &add_guards(&text));
    let baseline = bare_loop::measure_speed(&mtl::check::text(&text).1.model.unwrap(), RUN_COUNT);
    println!("| Walk | Million steps per second | Ratio to the bare loop |\n|---|--:|--:|");
    let print_row = |name: &str, speed: f64| {
        println!("| {name} | {:.1} | {:.2} |", speed / 1e6, speed / baseline);
    };
    print_row("bare loop", baseline);
    let example_path = |name: &str| Path::new("examples").join(name).with_extension("mtl");
    for (name, file, format, step_count) in [
        ("counted", &plain, "stats", 100e6),
        ("JSONL", &plain, "jsonl", 30e6),
        ("text", &plain, "text", 30e6),
        ("CSV", &plain, "csv", 20e6),
        ("counted, a guard and an action on each", &guarded, "stats", 30e6),
        ("text, a guard and an action on each", &guarded, "text", 20e6),
        ("`atm`, JSONL", &example_path("atm"), "jsonl", 5e6),
        ("`notes_api`, counted", &example_path("notes_api"), "stats", 3e6),
        ("`notes_api`, JSONL", &example_path("notes_api"), "jsonl", 2e6),
        ("`flight`, JSONL", &example_path("flight"), "jsonl", 2e6),
    ] {
        print_row(name, measure_walk_speed(file, format, step_count, 1));
    }
    println!("\n| Two threads | Speedup |\n|---|--:|");
    for (format, step_count) in [("stats", 150e6), ("jsonl", 50e6)] {
        println!(
            "| {format} | {:.2} |",
            measure_walk_speed(&plain, format, step_count, 2)
                / measure_walk_speed(&plain, format, step_count, 1)
        );
    }
}

/// Returns the steps per second over about `step_count` steps, including start-up time.
fn measure_walk_speed(file: &Path, format: &str, step_count: f64, job_count: usize) -> f64 {
    let run_with_stats = |arguments: &str| -> serde_json::Value {
        serde_json::from_slice(
            &build_mtl_command(&format!("run --seed 1 --format stats {arguments}"), file)
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let stats = run_with_stats(&format!("--until steps>={step_count}"));
    let arguments =
        format!("run --seed 1 --format {format} --jobs {job_count} -n {}", stats["tests"]);
    stats["steps"].as_f64().unwrap()
        / measure_command(RUN_COUNT, &build_mtl_command(&arguments, file)).seconds
}

fn add_guards(text: &str) -> String {
    let add_guard = |line: &str| {
        if line.contains("->") {
            format!("{line} when n >= 0 {{ n = (n + 1) % 1000 }}\n")
        } else {
            format!("{line}\n")
        }
    };
    format!("var n: int = 0\n{}", text.lines().map(add_guard).collect::<String>())
}

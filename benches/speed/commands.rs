//! Times complete commands, including model loading, in the cases that have a performance target.

use crate::harness::{Workspace, build_mtl_command, measure_command};
use crate::models::{self, BenchmarkModel};
use crate::shapes::GraphShape::*;
use std::path::Path;

pub fn run(workspace: &Workspace) {
    println!("| Command | Model | Seconds | MB |\n|---|---|--:|--:|");
    let print_row = |arguments: &str, name: &str, file: &Path, run_count| {
        let usage = measure_command(run_count, &build_mtl_command(arguments, file));
        println!("| `{arguments}` | {name} | {:.4} | {:.0} |", usage.seconds, usage.megabytes);
    };
    for arguments in ["run --profile cl", "run --strategy postman"] {
        print_row(arguments, "`atm`", Path::new("examples/atm.mtl"), 30);
    }
    for arguments in ["run --profile cl", "profile --profile opt"] {
        print_row(arguments, "2,500 transitions, nested", &workspace.prepare_nested_model(), 10);
    }
    let regions = workspace.write_file("regions.mtl", &models::generate_regions_model(12, 10));
    for arguments in ["check", "run --strategy postman"] {
        print_row(arguments, "12 regions of 10 states", &regions, 10);
    }
    for (name, text) in [
        ("large.dot", models::generate_dot(50_000)),
        ("large.json", models::generate_graphwalker(50_000)),
        ("scripted.json", models::generate_scripted_graphwalker(50_000)),
    ] {
        print_row(
            "import",
            &format!("{name}, 50,000 transitions"),
            &workspace.write_file(name, &text),
            3,
        );
    }
    let [chain, nested, local, hubs, random] =
        [Chain, Nested, Local, Hubs, Random].map(BenchmarkModel::Shape);
    let (flat, postman) = (BenchmarkModel::Flat, "run --strategy postman --format jsonl");
    for (arguments, state_count, run_count, models) in [
        (postman, 10_000, 2, &[BenchmarkModel::Guarded][..]),
        (postman, 100_000, 3, &[flat, nested, local, hubs, random]),
        ("profile --profile opt", 100_000, 1, &[flat, local]),
        (
            "analyze --format json",
            100_000,
            2,
            &[flat, local, hubs, random, BenchmarkModel::Shape(Grid)],
        ),
        ("check", 1_000_000, 3, &[chain, nested, flat, local, random]),
        ("check", 1_000_000, 1, &[BenchmarkModel::Guarded]),
        ("run -n 1 --profile cl", 1_000_000, 1, &[chain]),
        ("run -n 1 --profile ch", 1_000_000, 1, &[chain]),
    ] {
        for &model in models {
            let name = format!("{}, {state_count} states", model.name());
            print_row(arguments, &name, &workspace.write_model(model, state_count), run_count);
        }
    }
}

//! Measures how time and memory grow for ten times the work. Work is the number of bytes that a
//! command reads and prints.

use crate::adapter::with_adapter;
use crate::harness::{Workspace, build_mtl_command, measure_piped_command};
use crate::models::{self, BenchmarkModel};
use crate::shapes::GraphShape;
use std::path::Path;
use std::process::{Command, Stdio};

/// Each command with the state count of its smaller model. `STEPS` is replaced by a goal that is
/// proportional to the state count.
const COMMANDS: &[(&str, usize)] = &[
    ("check", 10_000),
    ("fmt --check", 10_000),
    ("run --seed 1 --profile cl --until STEPS --format jsonl", 10_000),
    ("run --seed 1 --strategy most-probable", 10_000),
    ("run --seed 1 --strategy by-probability", 10_000),
    ("run --seed 1 --strategy postman", 10_000),
    ("run --seed 1 --strategy adaptive", 10_000),
    ("repl", 10_000),
    ("profile --profile ch", 10_000),
    ("profile --profile cl", 10_000),
    ("profile --profile opt", 1_000),
    ("compare --seed 1 --runs 2", 300),
    ("analyze --format json", 10_000),
    ("adapter --language python", 10_000),
    ("test --seed 1 --until STEPS --format jsonl", 1_000),
    ("reliability --format json", 1_000),
    ("learn", 1_000),
    ("graph --format dot", 10_000),
    ("graph", 3_000),
    ("report --seed 1 --output /dev/stdout", 3_000),
];

pub fn run(workspace: &Workspace) {
    let names: Vec<String> = BenchmarkModel::all().map(BenchmarkModel::name).collect();
    println!("Time / memory, for ten times the work.\n");
    println!("| Command | {} |\n|---|{}", names.join(" | "), "--:|".repeat(names.len()));
    for &(arguments, state_count) in COMMANDS {
        let cells = BenchmarkModel::all().map(|model| {
            // These models need far more work per state.
            let state_count = match model {
                BenchmarkModel::Shape(GraphShape::Dense) => state_count / 30,
                BenchmarkModel::Guarded => state_count.min(1_000),
                _ => state_count,
            };
            measure_growth(state_count, |state_count| {
                build_command(
                    workspace,
                    arguments,
                    &workspace.write_model(model, state_count),
                    state_count,
                )
            })
        });
        println!("| `{arguments}` | {} |", cells.collect::<Vec<_>>().join(" | "));
    }
    println!("\n| `import` of | |\n|---|--:|");
    for (name, generate_source) in [
        ("a.dot", models::generate_dot as fn(usize) -> String),
        ("a.json", models::generate_scripted_graphwalker),
    ] {
        let import = |transition_count| {
            build_mtl_command(
                "import",
                &workspace.write_file(name, &generate_source(transition_count)),
            )
        };
        println!("| {name} | {} |", measure_growth(20_000, import));
    }
}

/// Returns a table cell with the ratios of CPU time and of peak memory between `10 * size` and
/// `size`. If the work grows more than tenfold, the ratios are scaled down proportionally.
fn measure_growth(size: usize, build_command: impl Fn(usize) -> Command) -> String {
    let measure = |size| {
        let command = build_command(size);
        let mtl_arguments = command.get_args().take_while(|argument| *argument != "--");
        let files = mtl_arguments.filter_map(|argument| Path::new(argument).metadata().ok());
        let input_bytes: u64 = files.filter(|file| file.is_file()).map(|file| file.len()).sum();
        let usage = measure_piped_command(2, &command);
        (usage, (input_bytes + usage.printed) as f64)
    };
    let ((small, small_work), (large, large_work)) = (measure(size), measure(10 * size));
    let scale = (10.0 * small_work / large_work).min(1.0);
    let (time_ratio, memory_ratio) =
        (large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes);
    format!("{:.0} / {:.0}", time_ratio * scale, memory_ratio * scale)
}

/// Builds the command, with the adapter or the second input file that its subcommand needs.
fn build_command(
    workspace: &Workspace,
    arguments: &str,
    file: &Path,
    state_count: usize,
) -> Command {
    let goal = format!("steps>={}", 20 * state_count);
    let capture_output = |mut producer: Command, name: &str| {
        let output = std::fs::File::create(workspace.path(name)).unwrap();
        assert!(producer.stdout(output).stderr(Stdio::null()).status().unwrap().success());
        workspace.path(name)
    };
    let build_test_command = |subcommand, format| {
        build_mtl_command(&format!("{subcommand} --seed 1 --until {goal} --format {format}"), file)
    };
    let mut command = build_mtl_command(&arguments.replace("STEPS", &goal), file);
    match arguments.split(' ').next() {
        Some("test") => return with_adapter(command),
        Some("learn") => command.arg(capture_output(build_test_command("run", "csv"), "log.csv")),
        Some("reliability") => command.arg(capture_output(
            with_adapter(build_test_command("test", "jsonl")),
            "results.jsonl",
        )),
        _ => &mut command,
    };
    command
}

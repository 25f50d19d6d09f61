//! Measures the overhead of `mtl test` per step, beyond the round trip to a trivial adapter.

use crate::harness::{Workspace, build_mtl_command, spawn_with_pipes};
use std::io::{BufRead, Write};
use std::process::Command;
use std::time::Instant;

/// The argument that makes this program act as the adapter; see [`serve`].
pub const SERVE_FLAG: &str = "--serve";

const MODEL: &str = "model M {
  input n: int { 0..1000 }
  output ok: bool
  state A
  Invoke -> A on open
  A -> A on put(n) @ 99% { ok = true }
  A -> End on close
}";
const MESSAGE: &[u8] = b"{\"type\":\"step\",\"event\":\"put\",\"inputs\":{\"n\":500}}\n";
const TEST_COUNT: u64 = 1000;

pub fn run(workspace: &Workspace) {
    let (mut step_micros, mut round_trip_micros) = (f64::MAX, f64::MAX);
    for _ in 0..3 {
        let (step_count, micros) = time_campaign(workspace);
        (step_micros, round_trip_micros) =
            (step_micros.min(micros), round_trip_micros.min(time_round_trips(step_count)));
    }
    let overhead = step_micros - round_trip_micros;
    println!(
        "a step of mtl test: {step_micros:.1} µs; a bare round trip: {round_trip_micros:.1} µs; added: {overhead:.1} µs"
    );
}

pub fn serve() {
    let mut stdout = std::io::stdout().lock();
    for _ in std::io::stdin().lock().lines() {
        stdout.write_all(b"{\"outputs\":{\"ok\":true}}\n").unwrap();
    }
}

pub fn with_adapter(mut command: Command) -> Command {
    command.arg("--").arg(std::env::current_exe().unwrap()).arg(SERVE_FLAG);
    command
}

/// Runs a campaign that writes a results file. Returns the step count and the microseconds per
/// step.
fn time_campaign(workspace: &Workspace) -> (u64, f64) {
    let arguments = format!("test -n {TEST_COUNT} --seed 1 --format stats --results");
    let mut command = build_mtl_command(&arguments, &workspace.write_file("put.mtl", MODEL));
    command.arg(workspace.write_file("put.jsonl", ""));
    let start_time = Instant::now();
    let output = with_adapter(command).output().unwrap();
    let micros = start_time.elapsed().as_secs_f64() * 1e6;
    let stats: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(stats["passed"], TEST_COUNT);
    let step_count = stats["steps"].as_u64().unwrap();
    (step_count, micros / step_count as f64)
}

/// Returns the microseconds per round trip.
fn time_round_trips(round_trip_count: u64) -> f64 {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let (mut child, mut input, mut output) = spawn_with_pipes(command.arg(SERVE_FLAG));
    let (mut line, start_time) = (String::new(), Instant::now());
    for _ in 0..round_trip_count {
        input.write_all(MESSAGE).unwrap();
        line.clear();
        output.read_line(&mut line).unwrap();
    }
    let micros = start_time.elapsed().as_secs_f64() * 1e6 / round_trip_count as f64;
    drop(input);
    child.wait().unwrap();
    micros
}

//! The benchmark harness: temporary files, and measurement of the time and memory of a process.

use crate::models::BenchmarkModel;
use crate::shapes::GraphShape;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

pub struct Workspace {
    directory: tempfile::TempDir,
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct ResourceUsage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub megabytes: f64,
    /// The number of bytes written to stdout. 0 unless stdout was a pipe.
    pub printed: u64,
}

impl Workspace {
    pub fn new() -> Workspace {
        Workspace { directory: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub fn write_model(&self, model: BenchmarkModel, state_count: usize) -> PathBuf {
        let name = format!("{}{state_count}.mtl", model.name());
        match self.path(&name) {
            path if path.exists() => path,
            _ => self.write_file(&name, &model.generate_source(state_count)),
        }
    }

    /// Returns the path of the reference model, which has about 2,500 transitions in sub-models.
    pub fn prepare_nested_model(&self) -> PathBuf {
        self.write_model(BenchmarkModel::Shape(GraphShape::Nested), 1500)
    }
}

/// Returns a command for the binary that `$MTL` names, or else for this build.
pub fn build_base_command() -> Command {
    Command::new(std::env::var_os("MTL").unwrap_or(env!("CARGO_BIN_EXE_mtl").into()))
}

/// `arguments` holds the subcommand and its options, separated by spaces and without quoting.
pub fn build_mtl_command(arguments: &str, file: &Path) -> Command {
    let mut command = build_base_command();
    let mut arguments = arguments.split(' ');
    command.args(arguments.next()).arg(file).args(arguments);
    command
}

/// Spawns `command`, and returns the child with its stdin and stdout.
pub fn spawn_with_pipes(command: &mut Command) -> (Child, ChildStdin, BufReader<ChildStdout>) {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let (input, output) = child.stdin.take().zip(child.stdout.take()).unwrap();
    (child, input, BufReader::new(output))
}

/// The flags that make this program run the command that follows them, and print its resource
/// usage.
pub const MEASURE_FLAG: &str = "--measure";
pub const MEASURE_PIPED_FLAG: &str = "--measure-piped";

/// Returns the resource usage of the fastest of `run_count` runs, with stdout discarded.
pub fn measure_command(run_count: usize, command: &Command) -> ResourceUsage {
    measure_fastest_run(run_count, MEASURE_FLAG, command)
}

/// Returns the resource usage of the fastest of `run_count` runs, with stdout read from a pipe.
pub fn measure_piped_command(run_count: usize, command: &Command) -> ResourceUsage {
    measure_fastest_run(run_count, MEASURE_PIPED_FLAG, command)
}

/// A child inherits the peak memory of its parent, and this process has held large models, so a new
/// copy of this program launches each run.
fn measure_fastest_run(run_count: usize, measure_flag: &str, command: &Command) -> ResourceUsage {
    let mut launcher = Command::new(std::env::current_exe().unwrap());
    launcher.arg(measure_flag).arg(command.get_program()).args(command.get_args());
    let run_once = |_| -> ResourceUsage {
        let output = launcher.output().unwrap();
        assert!(output.status.success(), "{command:?} failed");
        serde_json::from_slice(&output.stdout).unwrap()
    };
    (0..run_count).map(run_once).min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap()
}

pub fn run_and_print_usage(arguments: &[String], output: Stdio) {
    let mut command = Command::new(&arguments[0]);
    command.args(&arguments[1..]).stdout(output).stderr(Stdio::null());
    let start_time = Instant::now();
    let mut child = command.spawn().unwrap();
    let drain = |pipe| io::copy(&mut BufReader::with_capacity(1 << 16, pipe), &mut io::sink());
    let printed_bytes = child.stdout.take().map_or(0, |pipe| drain(pipe).unwrap());
    assert!(child.wait().unwrap().success());
    let seconds = start_time.elapsed().as_secs_f64();
    let (cpu_seconds, megabytes) = read_child_usage().unwrap_or((seconds, 0.0));
    let usage = ResourceUsage { seconds, cpu_seconds, megabytes, printed: printed_bytes };
    println!("{}", serde_json::json!(usage));
}

/// Returns the CPU seconds and the peak megabytes of this process's children.
#[cfg(target_os = "linux")]
fn read_child_usage() -> Option<(f64, f64)> {
    // SAFETY: `rusage` is plain data, and the pointer is to a live local.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) == 0).then_some(usage)?
    };
    let to_seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = to_seconds(usage.ru_utime) + to_seconds(usage.ru_stime);
    Some((cpu_seconds, usage.ru_maxrss as f64 / 1024.0))
}

#[cfg(not(target_os = "linux"))]
fn read_child_usage() -> Option<(f64, f64)> {
    None
}

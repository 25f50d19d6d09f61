//! Benchmarks the `mtl` binary. `cargo bench` runs every section; `cargo bench -- walks` runs one.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod adapter;
mod bare_loop;
mod commands;
mod harness;
mod interactive;
mod models;
mod peers;
mod scaling;
#[path = "../shapes.rs"]
mod shapes;
mod walks;

use harness::Workspace;
use std::process::Stdio;

type Section = (&'static str, fn(&Workspace));

const SECTIONS: &[Section] = &[
    ("walks", walks::run),
    ("interactive", interactive::run),
    ("adapter", adapter::run),
    ("commands", commands::run),
    ("peers", peers::run),
    ("scaling", scaling::run),
];

fn main() {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some(harness::MEASURE_FLAG) => {
            return harness::run_and_print_usage(&arguments[1..], Stdio::null());
        }
        Some(harness::MEASURE_PIPED_FLAG) => {
            return harness::run_and_print_usage(&arguments[1..], Stdio::piped());
        }
        Some(adapter::SERVE_FLAG) => return adapter::serve(),
        _ => arguments.retain(|argument| !argument.starts_with('-')),
    }
    let workspace = Workspace::new();
    for (name, run) in SECTIONS {
        if arguments.is_empty() || arguments.iter().any(|argument| argument == name) {
            println!("\n## {name}\n");
            run(&workspace);
        }
    }
}

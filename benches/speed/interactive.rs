//! Measures the response latency of the language server and the REPL.

use crate::harness::{Workspace, build_base_command, build_mtl_command, spawn_with_pipes};
use lsp_server::{Message, Notification, Request};
use serde_json::json;
use std::io::{BufRead, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

const ROUND_COUNT: usize = 41;

pub fn run(workspace: &Workspace) {
    println!("| On 2,500 transitions | Median ms |\n|---|--:|");
    println!(
        "| an edit, to its diagnostics | {:.2} |",
        time_edit(&workspace.prepare_nested_model())
    );
    for line in [
        "transitions",
        "next",
        "back",
        "1 + 1",
        "generate",
        "coverage",
        "path End",
        "continue",
        "profile cl",
        "reload",
    ] {
        println!(
            "| the REPL's `{line}` | {:.2} |",
            time_repl_command(&workspace.prepare_nested_model(), line)
        );
    }
}

/// Returns the median duration of `ROUND_COUNT` rounds. `run_round` takes the round's index, and
/// returns the instant at which the timed part of that round started.
fn measure_median_millis(mut run_round: impl FnMut(usize) -> Instant) -> f64 {
    let mut times: Vec<f64> =
        (0..ROUND_COUNT).map(|round| run_round(round).elapsed().as_secs_f64() * 1e3).collect();
    times.sort_by(f64::total_cmp);
    times[ROUND_COUNT / 2]
}

fn time_edit(file: &Path) -> f64 {
    let (mut server, mut input, mut output) = spawn_with_pipes(build_base_command().arg("lsp"));
    let mut exchange = move |messages: Vec<Message>| {
        messages.iter().for_each(|message| message.write(&mut input).unwrap());
        Message::read(&mut output).unwrap().unwrap()
    };
    let build_notification =
        |method: &str, params| Message::from(Notification::new(method.into(), params));
    let (uri, text) = ("file:///model.mtl", std::fs::read_to_string(file).unwrap());
    exchange(vec![Request::new(1.into(), "initialize".into(), json!({"capabilities": {}})).into()]);
    let document = json!({"uri": uri, "languageId": "mtl", "version": 0, "text": text});
    exchange(vec![
        build_notification("initialized", json!({})),
        build_notification("textDocument/didOpen", json!({"textDocument": document})),
    ]);
    let millis = measure_median_millis(|round| {
        // Every other edit misspells a state.
        let text = text.replacen("-> End", ["-> Edn", "-> End"][round % 2], 1);
        let change = json!({"textDocument": {"uri": uri, "version": round + 1}, "contentChanges": [{"text": text}]});
        let start_time = Instant::now();
        exchange(vec![build_notification("textDocument/didChange", change)]);
        start_time
    });
    drop(exchange);
    server.wait().unwrap();
    millis
}

/// Returns the median latency of `line` in milliseconds. Each round starts 20 steps into a test.
fn time_repl_command(file: &Path, line: &str) -> f64 {
    let (mut repl, mut input, output) =
        spawn_with_pipes(build_mtl_command("repl --seed 1", file).stderr(Stdio::null()));
    let mut output = output.lines();
    let mut exchange = move |lines: &str| {
        input.write_all(format!("{lines}\nseed\n").as_bytes()).unwrap();
        output.find(|reply| reply.as_ref().unwrap() == "seed 1");
    };
    let millis = measure_median_millis(|_| {
        exchange("restart\nnext 20");
        let start_time = Instant::now();
        exchange(line);
        start_time
    });
    drop(exchange);
    repl.wait().unwrap();
    millis
}

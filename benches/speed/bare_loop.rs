//! The baseline for random walks: a loop that only draws a random number, looks up an alias table
//! and counts the edge, on the graph of a model with uniform probabilities.

use mtl::ir::{ChoiceSource, Model};
use mtl::random::SeededRng;
use std::hint::black_box;
use std::time::Instant;

const STEP_COUNT: u64 = 100_000_000;

/// One column of a state's alias table.
#[derive(Clone, Copy)]
struct Column {
    threshold: u32,
    alias: u32,
    target: u32,
}

/// Returns the steps per second of the fastest of `run_count` runs. `model` must have only plain
/// transitions.
pub fn measure_speed(model: &Model, run_count: usize) -> f64 {
    let main = &model[model.roots[0].instance];
    let mut targets = vec![Vec::new(); model.states.len()];
    for transition in &model.transitions {
        if let ChoiceSource::State(source) = model[transition.choice].source {
            let is_final = Some(transition.target) == main.end;
            targets[source.0 as usize].push(if is_final {
                main.invoke.0
            } else {
                transition.target.0
            });
        }
    }
    let (mut tables, mut columns) = (Vec::new(), Vec::new());
    for state_targets in targets {
        tables.push((columns.len() as u32, state_targets.len() as u32));
        for target in state_targets {
            columns.push(Column { threshold: u32::MAX, alias: columns.len() as u32, target });
        }
    }
    let run_times = (0..run_count).map(|_| {
        let start = Instant::now();
        black_box(count_edges(black_box(&tables), black_box(&columns), main.invoke.0));
        start.elapsed()
    });
    STEP_COUNT as f64 / run_times.min().unwrap().as_secs_f64()
}

/// `tables` holds the first column and the column count of each state.
fn count_edges(tables: &[(u32, u32)], columns: &[Column], mut state: u32) -> Vec<u64> {
    let (mut rng, mut counts) = (SeededRng::new(1, 1), vec![0; columns.len()]);
    for _ in 0..STEP_COUNT {
        let (bits, (first, column_count)) = (rng.next_u64(), tables[state as usize]);
        let drawn = first + (((bits >> 32) * u64::from(column_count)) >> 32) as u32;
        let column = columns[drawn as usize];
        let edge = if bits as u32 <= column.threshold { drawn } else { column.alias };
        counts[edge as usize] += 1;
        state = columns[edge as usize].target;
    }
    counts
}

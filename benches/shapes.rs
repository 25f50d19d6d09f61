//! Generates models of any size for tests and benchmarks. Each shape stresses a different
//! algorithm. The same size and seed always give the same model.

use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphShape {
    /// Three edges per state, each to a nearby state: a deep graph with long tests.
    Local,
    /// Three edges per state, to any state: a shallow graph with much fill-in under elimination.
    Random,
    /// Local edges, and ten hub states with edges to and from the other states.
    Hubs,
    /// One long path, with a back edge from every tenth state.
    Chain,
    /// A tree of sub-models with fifteen states each.
    Nested,
    /// Twelve edges per state, mostly back toward the start, as in a learned protocol.
    Dense,
    /// A square grid in which most edges exist in both directions.
    Grid,
}

const INVOKE_INDEX: usize = 0;
const END_INDEX: usize = 1;
const FIRST_STATE_INDEX: usize = 2;

impl GraphShape {
    pub const ALL: [GraphShape; 7] = [
        GraphShape::Local,
        GraphShape::Random,
        GraphShape::Hubs,
        GraphShape::Chain,
        GraphShape::Nested,
        GraphShape::Dense,
        GraphShape::Grid,
    ];

    /// Returns the source text of a model with about `state_count` states.
    pub fn generate_source(self, state_count: usize, seed: u64) -> String {
        let mut rng = SplitMix64(seed);
        let mut text = String::new();
        if self != GraphShape::Nested {
            let edges = self.generate_edges(state_count.max(1), &mut rng);
            write_model(&mut text, 0, state_count.max(1), &[], &edges);
            return text;
        }
        const STATES_PER_SUBMODEL: usize = 15;
        let model_count = state_count.div_ceil(STATES_PER_SUBMODEL).max(1);
        for model_index in 0..model_count {
            let submodels: Vec<usize> = (4 * model_index + 1..model_count).take(4).collect();
            let edges = self.generate_edges(STATES_PER_SUBMODEL, &mut rng);
            write_model(&mut text, model_index, STATES_PER_SUBMODEL, &submodels, &edges);
        }
        text
    }

    /// Returns the source and target index of each edge. A path through every state keeps the model
    /// valid; the other edges determine its shape.
    fn generate_edges(self, state_count: usize, rng: &mut SplitMix64) -> Vec<(usize, usize)> {
        let last_state = FIRST_STATE_INDEX + state_count - 1;
        let side_length = state_count.isqrt();
        let mut edges = vec![(INVOKE_INDEX, FIRST_STATE_INDEX)];
        for state in FIRST_STATE_INDEX..=last_state {
            let sample_nearby =
                |rng: &mut SplitMix64| (state + rng.sample_below(41)).saturating_sub(20);
            let sample_any =
                |rng: &mut SplitMix64| FIRST_STATE_INDEX + rng.sample_below(state_count);
            let targets = match self {
                GraphShape::Local => vec![sample_nearby(rng), sample_nearby(rng)],
                GraphShape::Random => vec![sample_any(rng), sample_any(rng)],
                GraphShape::Hubs => vec![sample_nearby(rng)],
                GraphShape::Chain => Vec::from_iter((state % 10 == 0).then(|| state - 1)),
                GraphShape::Nested => {
                    Vec::from_iter((rng.sample_below(2) == 0).then(|| sample_any(rng)))
                }
                GraphShape::Dense => (0..11).map(|_| rng.sample_below(state + 8)).collect(),
                GraphShape::Grid => {
                    [state - 1, state + side_length, state.saturating_sub(side_length)]
                        .into_iter()
                        .filter(|_| rng.sample_below(4) > 0)
                        .collect()
                }
            };
            edges
                .extend(targets.iter().map(|&to| (state, to.clamp(FIRST_STATE_INDEX, last_state))));
            edges.push((state, if state == last_state { END_INDEX } else { state + 1 }));
            if self == GraphShape::Hubs {
                let sample_hub = |rng: &mut SplitMix64| {
                    FIRST_STATE_INDEX + rng.sample_below(10) * state_count / 10
                };
                edges.extend([(state, sample_hub(rng)), (sample_hub(rng), sample_any(rng))]);
            }
            let states_per_exit = match self {
                GraphShape::Random | GraphShape::Hubs | GraphShape::Dense => 50,
                GraphShape::Nested => 8,
                GraphShape::Local | GraphShape::Chain | GraphShape::Grid => continue,
            };
            if rng.sample_below(states_per_exit) == 0 {
                edges.push((state, END_INDEX));
            }
        }
        edges
    }
}

/// Writes one model. Every third state is a macro state, until `submodels` is exhausted.
fn write_model(
    text: &mut String,
    model_index: usize,
    state_count: usize,
    submodels: &[usize],
    edges: &[(usize, usize)],
) {
    let format_state = |state| match state {
        INVOKE_INDEX => "Invoke".to_string(),
        END_INDEX => "End".to_string(),
        _ => format!("s{state}"),
    };
    let _ = writeln!(text, "model M{model_index} {{");
    for state_index in 0..state_count {
        let _ = match submodels.get(state_index / 3).filter(|_| state_index % 3 == 2) {
            Some(submodel) => {
                writeln!(text, "  state s{} = M{submodel}", FIRST_STATE_INDEX + state_index)
            }
            None => writeln!(text, "  state s{}", FIRST_STATE_INDEX + state_index),
        };
    }
    for (event, &(from, to)) in edges.iter().enumerate() {
        let _ =
            writeln!(text, "  {} -> {} on e{}", format_state(from), format_state(to), event % 1000);
    }
    text.push_str("}\n");
}

/// The SplitMix64 pseudorandom number generator.
struct SplitMix64(u64);

impl SplitMix64 {
    fn sample_below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(bits ^ (bits >> 31)) * bound as u128) >> 64) as usize
    }
}

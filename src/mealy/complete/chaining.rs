//! Joins segments into tests, by a greedy matching of their ends to their starts, nearest first.
//!
//! A test may reach a segment's start from a reset or from the end of another segment, but only by
//! transitions that were verified before the segment was needed. Otherwise the proof of
//! completeness would be circular.

use crate::mealy::{INITIAL_STATE, InputId, MealyMachine, StateId};

/// The time at which each transition was verified, indexed by `state * input_count + input`. A
/// *time* is a counter that increases with each verified transition.
pub type VerificationTimes = Vec<Option<usize>>;

/// An input sequence that some test has to apply in state `start`.
pub struct Segment {
    pub start: StateId,
    pub inputs: Vec<InputId>,
    pub end: StateId,
    /// When the segment was first needed.
    pub start_time: usize,
    /// When the segment was proved to lead to `end`. Always later than `start_time`.
    pub end_time: usize,
}

/// Cost estimates, indexed by state. An input and a reset each cost 1.
#[derive(Clone)]
pub struct Prices {
    /// The cost of reaching the start of one more segment.
    pub start: Vec<f64>,
    /// The saving from the end of one more segment, at which a test can continue.
    pub end: Vec<f64>,
}

/// How a test reaches the start of a segment.
struct Link {
    /// The index of the preceding segment, or `None` after a reset.
    previous: Option<usize>,
    /// The inputs that lead from the end of `previous`, or from the initial state, to the start.
    transfer: Vec<InputId>,
}

pub struct Chains {
    pub tests: Vec<Vec<InputId>>,
    /// The number of inputs and resets in `tests`, plus their exit costs.
    pub size: usize,
    /// The `prices` argument of [`chain_segments`], averaged with the costs of this matching.
    pub prices: Prices,
}

/// Shortest paths to one state over the transitions verified so far, by backward breadth-first
/// search.
struct TransferPaths {
    /// The states that have a path, nearest first.
    sources: Vec<StateId>,
    distances: Vec<usize>,
    /// The first input of each source's path, and its target.
    first_steps: Vec<(InputId, StateId)>,
}

struct IncomingTransition {
    verification_time: usize,
    source: StateId,
    input: InputId,
}

impl TransferPaths {
    fn search(
        &mut self,
        incoming: &[Vec<IncomingTransition>],
        target: StateId,
        time: usize,
        max_distance: usize,
    ) {
        self.sources.drain(..).for_each(|source| self.distances[source] = usize::MAX);
        self.sources.push(target);
        self.distances[target] = 0;
        let mut index = 0;
        while let Some(&state) = self.sources.get(index)
            && self.distances[state] < max_distance
        {
            for edge in incoming[state].iter().take_while(|edge| edge.verification_time <= time) {
                if self.distances[edge.source] == usize::MAX {
                    self.distances[edge.source] = self.distances[state] + 1;
                    self.first_steps[edge.source] = (edge.input, state);
                    self.sources.push(edge.source);
                }
            }
            index += 1;
        }
    }

    fn get_inputs(&self, mut state: StateId) -> Vec<InputId> {
        let mut inputs = Vec::new();
        while self.distances[state] > 0 {
            let (input, target) = self.first_steps[state];
            inputs.push(input);
            state = target;
        }
        inputs
    }
}

/// The maximum transfer length in each round of the matching. In the last round, a segment that is
/// still unmatched starts a new test.
const MAX_DISTANCES: [usize; 5] = [0, 1, 2, 4, usize::MAX];

/// Returns tests that together apply all `segments`, which must be sorted by `start_time`.
/// `exit_costs` has the cost of ending a test in each state.
pub fn chain_segments(
    machine: &MealyMachine,
    segments: &[Segment],
    verification_times: &VerificationTimes,
    exit_costs: &[usize],
    prices: &Prices,
) -> Chains {
    let links = match_segments(machine, segments, verification_times, exit_costs);
    let mut successors = vec![None; segments.len()];
    for (index, link) in links.iter().enumerate() {
        if let Some(previous) = link.previous {
            successors[previous] = Some(index);
        }
    }
    let (mut tests, mut size) = (Vec::new(), 0);
    for first in (0..segments.len()).filter(|&index| links[index].previous.is_none()) {
        let (mut test, mut end) = (Vec::new(), INITIAL_STATE);
        for index in std::iter::successors(Some(first), |&index| successors[index]) {
            test.extend(&links[index].transfer);
            test.extend(&segments[index].inputs);
            end = segments[index].end;
        }
        size += 1 + test.len() + exit_costs[end];
        tests.push(test);
    }
    let prices = update_prices(prices, segments, &links, &successors, exit_costs);
    Chains { tests, size, prices }
}

fn match_segments(
    machine: &MealyMachine,
    segments: &[Segment],
    verification_times: &VerificationTimes,
    exit_costs: &[usize],
) -> Vec<Link> {
    let state_count = machine.state_count();
    let mut incoming: Vec<Vec<_>> = (0..state_count).map(|_| Vec::new()).collect();
    for source in 0..state_count {
        for (input, transition) in machine.iter_transitions(source) {
            if let Some(verification_time) =
                verification_times[source * machine.input_count() + input]
            {
                incoming[transition.target].push(IncomingTransition {
                    verification_time,
                    source,
                    input,
                });
            }
        }
    }
    incoming.iter_mut().for_each(|edges| edges.sort_by_key(|edge| edge.verification_time));
    let mut paths = TransferPaths {
        sources: Vec::new(),
        distances: vec![usize::MAX; state_count],
        first_steps: vec![(0, INITIAL_STATE); state_count],
    };
    let mut by_end_time: Vec<_> = (0..segments.len()).collect();
    by_end_time.sort_by_key(|&index| segments[index].end_time);
    let mut links: Vec<Option<Link>> = segments.iter().map(|_| None).collect();
    let mut is_continued = vec![false; segments.len()];
    for max_distance in MAX_DISTANCES {
        // The segments that can be continued in each state. The latest is used first, which leaves
        // the earlier ones, that more segments can follow, to the next round.
        let mut available = vec![Vec::new(); state_count];
        by_end_time.retain(|&index| !is_continued[index]);
        let mut searched = None;
        let mut ends = by_end_time.iter().copied().peekable();
        for (segment, link) in segments.iter().zip(&mut links).filter(|(_, link)| link.is_none()) {
            while let Some(end) = ends.next_if(|&end| segments[end].end_time <= segment.start_time)
            {
                available[segments[end].end].push(end);
            }
            let key = (segment.start, segment.start_time);
            if searched.replace(key) != Some(key) {
                paths.search(&incoming, segment.start, segment.start_time, max_distance);
            }
            // A transfer must cost no more than ending one test and starting another.
            let depth = paths.distances[INITIAL_STATE];
            let source = paths.sources.iter().copied().find(|&source| {
                !available[source].is_empty()
                    && paths.distances[source] <= depth.saturating_add(exit_costs[source])
            });
            if let Some(source) = source
                && let Some(previous) = available[source].pop()
            {
                is_continued[previous] = true;
                *link = Some(Link { previous: Some(previous), transfer: paths.get_inputs(source) });
            } else if max_distance == usize::MAX {
                *link = Some(Link { previous: None, transfer: paths.get_inputs(INITIAL_STATE) });
            }
        }
    }
    links.into_iter().flatten().collect()
}

/// Averages each price with the mean of the costs or savings that `links` had in its state.
fn update_prices(
    prices: &Prices,
    segments: &[Segment],
    links: &[Link],
    successors: &[Option<usize>],
    exit_costs: &[usize],
) -> Prices {
    let mut starts = vec![Vec::new(); prices.start.len()];
    let mut ends = starts.clone();
    for ((segment, link), successor) in segments.iter().zip(links).zip(successors) {
        let origin_price = link.previous.map_or(1.0, |previous| prices.end[segments[previous].end]);
        starts[segment.start].push(origin_price + link.transfer.len() as f64);
        ends[segment.end].push(match *successor {
            Some(next) => prices.start[segments[next].start] - links[next].transfer.len() as f64,
            None => -(exit_costs[segment.end] as f64),
        });
    }
    let blend = |prices: &[f64], samples: &[Vec<f64>]| {
        let blend_price = |(&price, samples): (&f64, &Vec<f64>)| match samples.len() {
            0 => price,
            count => (price + samples.iter().sum::<f64>() / count as f64) / 2.0,
        };
        prices.iter().zip(samples).map(blend_price).collect()
    };
    Prices { start: blend(&prices.start, &starts), end: blend(&prices.end, &ends) }
}

//! Serializes the statistics for `analyze --format json`.

use super::*;
use crate::ir::{Model, Profile, TransitionKeys};
use serde::Serializer;

/// Returns a lazily serialized document, so that the rows of a large model are never all in memory.
pub fn to_json<'a>(
    model: &'a Model,
    profile: &'a Profile,
    statistics: &'a Statistics,
) -> impl Serialize + 'a {
    let states = model.state_ids().map(|id| RowName::Plain { name: model.state_name(id) });
    let events = model.events.iter().map(|name| RowName::Plain { name: name.to_string() });
    let transitions =
        model.transition_ids().map(|id| RowName::Transition(model.transition_keys(id)));
    Document {
        exact: statistics.is_exact(),
        profile: &profile.name,
        configurations: statistics.configuration_count,
        estimated: &statistics.estimation,
        length: &statistics.length,
        entropy: &statistics.entropy,
        tests_for_coverage: &statistics.tests_for_coverage,
        states: Table(states, &statistics.states),
        transitions: Table(transitions, &statistics.transitions),
        events: Table(events, &statistics.events),
    }
}

#[derive(Serialize)]
struct Document<'a, S, T, E> {
    exact: bool,
    profile: &'a str,
    configurations: Option<usize>,
    estimated: &'a Option<Estimation>,
    length: &'a Moments,
    entropy: &'a Entropy,
    tests_for_coverage: &'a [TestsForCoverage],
    states: S,
    transitions: T,
    events: E,
}

struct Table<'a, Names>(Names, &'a [ItemStatistics]);

#[derive(Serialize)]
#[serde(untagged)]
enum RowName<'a> {
    Plain { name: String },
    Transition(TransitionKeys<'a>),
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    name: RowName<'a>,
    occupancy: Option<f64>,
    visits: &'a Moments,
    probability: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probability_interval: Option<ConfidenceInterval>,
    first_passage: FirstPassage,
}

#[derive(Serialize)]
struct FirstPassage {
    tests: Option<f64>,
    tests_variance: Option<f64>,
    steps: Option<f64>,
}

impl<'a, Names: Iterator<Item = RowName<'a>> + Clone> Serialize for Table<'a, Names> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone().zip(self.1).map(|(name, item)| {
            let first_passage_tests = item.compute_first_passage_tests();
            Row {
                name,
                occupancy: item.occupancy,
                visits: &item.visits,
                probability: item.probability,
                probability_interval: item.probability_interval,
                first_passage: FirstPassage {
                    tests: first_passage_tests.mean,
                    tests_variance: first_passage_tests.variance,
                    steps: item.first_passage_steps,
                },
            }
        }))
    }
}

//! Normalizes transition probabilities so that they sum to 1, as the language requires.

use super::round_down_probability;
use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, StateKind};
use crate::import::diagnostics::ImportDiagnostics;
use crate::source::Span;

const TOLERANCE: f64 = 1e-10;

/// Scales the weights of each state's outgoing transitions if they do not sum to 1. A sum below 1
/// is kept if the state has an unweighted transition, which gets the remainder.
pub fn normalize_weights(chart: &mut Chart) {
    if chart.transitions.iter().all(|transition| transition.weight.is_none()) {
        return;
    }
    for outgoing in chart.collect_outgoing() {
        let declared = outgoing.iter().map(|&index| &chart.transitions[index]);
        let declared: Vec<_> =
            declared.map(|transition| (transition.weight, transition.span)).collect();
        let total: f64 = declared.iter().filter_map(|&(weight, _)| weight).sum();
        let has_unweighted = declared.iter().any(|(weight, _)| weight.is_none());
        if has_unweighted && total < 1.0 - TOLERANCE {
            continue;
        }
        for (&index, probability) in
            outgoing.iter().zip(distribute_probabilities(&declared, &mut chart.diagnostics))
        {
            chart.transitions[index].weight = (outgoing.len() > 1).then_some(probability);
        }
    }
}

/// Returns the probability of each alternative in `declared`. Alternatives without a weight divide
/// the remainder equally. If the weights exceed 1, or sum to less with no unweighted alternative,
/// they are normalized with a warning.
pub fn distribute_probabilities(
    declared: &[(Option<f64>, Span)],
    diagnostics: &mut ImportDiagnostics,
) -> Vec<f64> {
    let Some(&(_, span)) = declared.iter().find(|(weight, _)| weight.is_some()) else {
        return vec![1.0 / declared.len() as f64; declared.len()];
    };
    let weights = declared.iter().filter_map(|&(weight, _)| weight);
    let (weighted_count, total) = (weights.clone().count(), weights.sum::<f64>());
    let unweighted_count = declared.len() - weighted_count;
    let mut warn = |message: &str, note: &str| {
        let label =
            format!("this weight and its alternatives sum to {}", (total * 1e6).round() / 1e6);
        diagnostics.report(Diagnostic::warning(message).label(span, label).note(note));
    };
    let sums_to_one = (total - 1.0).abs() <= TOLERANCE;
    let (default_weight, scale) = match unweighted_count {
        0 if sums_to_one => (0.0, 1.0),
        1.. if sums_to_one => {
            let note = "a random test takes them only when no other transition is enabled";
            warn("the weights sum to 1, so unweighted transitions get probability 0", note);
            (0.0, 1.0)
        }
        1.. if total < 1.0 => ((1.0 - total) / unweighted_count as f64, 1.0),
        _ => {
            let note = "they are scaled to a sum of 1; a missing one counts as their mean";
            warn("probabilities do not add up to 1", note);
            let mean = total / weighted_count as f64;
            (mean, mean * declared.len() as f64)
        }
    };
    let normalize = |weight: Option<f64>| match weight.unwrap_or(default_weight) / scale {
        probability if probability.is_finite() && scale.is_finite() => probability,
        _ => 1.0 / declared.len() as f64,
    };
    declared.iter().map(|&(weight, _)| normalize(weight)).collect()
}

/// Gives the interrupts of each macro state a probability low enough for tests to explore its
/// sub-model.
pub fn assign_interrupt_weights(chart: &mut Chart) {
    const MAX_TOTAL_PROBABILITY: f64 = 0.25;
    let mut interrupt_counts = vec![0u32; chart.states.len()];
    let mut inner_transition_counts = vec![0u32; chart.states.len()];
    for transition in &chart.transitions {
        interrupt_counts[transition.from] += u32::from(chart.is_interrupt(transition));
        chart
            .ancestors(transition.from)
            .skip(1)
            .for_each(|ancestor| inner_transition_counts[ancestor] += 1);
    }
    let composites =
        (0..chart.states.len()).filter(|&state| chart[state].kind == StateKind::Composite);
    let level_counts = composites.map(|state| {
        chart.ancestors(state).filter(|&ancestor| interrupt_counts[ancestor] > 0).count()
    });
    let max_level_count = level_counts.max().unwrap_or(1) as f64;
    for index in 0..chart.transitions.len() {
        if chart.is_interrupt(&chart.transitions[index]) {
            let from = chart.transitions[index].from;
            let total_probability = (MAX_TOTAL_PROBABILITY / max_level_count)
                .min(2.0 / f64::from(inner_transition_counts[from]));
            chart.transitions[index].weight =
                Some(round_down_probability(total_probability / f64::from(interrupt_counts[from])));
        }
    }
}

//! The lowering passes, which rewrite a chart until every construct has an equivalent in the
//! language.

mod broadcast;
mod cross_region;
mod flatten;
mod history;
mod priority;
mod prune;
mod state_actions;
mod termination;
mod weights;

pub use weights::distribute_probabilities;

use super::chart::Chart;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::text::format_thousands;

pub fn lower_chart(chart: &mut Chart) -> Result<(), Diagnostic> {
    flatten::add_initial_states(chart);
    prune::remove_unreachable(chart)?;
    history::expand_history_states(chart)?;
    if chart.uses_scxml_semantics || chart.states.iter().any(|state| !state.regions.is_empty()) {
        cross_region::resolve_domains_and_entries(chart);
        if chart.uses_scxml_semantics {
            broadcast::expand_event_prefixes(chart)?;
        }
        broadcast::reject_internal_conflicts(chart)?;
        flatten::flatten_composite_states(chart)?;
        priority::resolve_priorities(chart)?;
        if chart.uses_scxml_semantics {
            priority::resolve_region_conflicts(chart)?;
        }
        cross_region::lift_exiting_transitions(chart)?;
        prune::remove_unreachable(chart)?;
    }
    weights::normalize_weights(chart);
    termination::prevent_deadlocks(chart);
    termination::ensure_end_reachable(chart)?;
    termination::add_end_event(chart);
    weights::assign_interrupt_weights(chart);
    state_actions::relocate_state_actions(chart);
    Ok(())
}

/// Counts and limits the elements that a pass copies, which can be quadratic in the file size.
#[derive(Default)]
struct CopyBudget(usize);

impl CopyBudget {
    const MAX_COPIES: usize = 2_000_000;

    fn charge(&mut self, count: usize, span: Span) -> Result<(), Diagnostic> {
        self.0 += count;
        if self.0 <= CopyBudget::MAX_COPIES {
            return Ok(());
        }
        let limit = format_thousands(CopyBudget::MAX_COPIES);
        let message = format!("the translation would have over {limit} copied parts");
        Err(Diagnostic::error(message).label(span, "this is copied too often"))
    }
}

/// Returns the largest of 0.5, 0.2, 0.1, 0.05 and so on that does not exceed `probability`.
fn round_down_probability(probability: f64) -> f64 {
    let mut candidates = (1..16)
        .flat_map(|exponent| [5.0, 2.0, 1.0].map(|mantissa| mantissa / 10u64.pow(exponent) as f64));
    candidates.find(|&candidate| candidate <= probability).unwrap_or(probability)
}

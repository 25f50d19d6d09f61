//! Determines the parent of a state that a diagram mentions in several composite states.

use super::DiagramBuilder;
use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, State, StateId, StateKind};
use crate::import::scan::text::SpannedText;
use crate::source::Span;

impl DiagramBuilder<'_> {
    /// Applies Mermaid's rule: a state belongs to the last composite state that mentions it.
    pub(super) fn assign_mermaid_parent(
        &mut self,
        state: StateId,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let previous_parent = self.chart[state].parent;
        if !self.open_states.is_empty()
            && self.move_to_current_region(state)?
            && previous_parent != ROOT
        {
            self.warn_ambiguous_parent(state, span);
        }
        Ok(())
    }

    /// Applies PlantUML's rule: a state belongs where it is first declared or, if it never is,
    /// first mentioned. PlantUML versions disagree on a simple state that is declared at the top
    /// level after a nested mention.
    pub(super) fn assign_plantuml_parent(
        &mut self,
        state: StateId,
        id: &SpannedText,
        is_explicit: bool,
        opens_block: bool,
    ) -> Result<(), Diagnostic> {
        let is_top_level = self.open_states.is_empty();
        let parent_state = self.chart[self.chart[state].parent].parent;
        let current_state = self.open_states.last().map_or(ROOT, |&(open_state, _)| open_state);
        let has_other_parent = parent_state != current_state && state != current_state;
        let is_ambiguous = if id.contains('.') && self.chart[state].name != **id {
            self.declared_states.insert(state);
            false
        } else if self.declared_states.contains(&state) {
            has_other_parent && is_explicit && !is_top_level
        } else if is_top_level && !is_explicit {
            has_other_parent
        } else {
            self.declared_states.insert(state);
            self.move_to_current_region(state)? && is_top_level && !opens_block
        };
        if is_ambiguous {
            self.warn_ambiguous_parent(state, id.span);
        }
        Ok(())
    }

    fn warn_ambiguous_parent(&mut self, state: StateId, span: Span) {
        let State { name, parent, .. } = &self.chart[state];
        let location = match *parent {
            ROOT => "outside every composite state".into(),
            region => format!("within `{}`", self.chart[region].name),
        };
        let warning = Diagnostic::warning("a state is mentioned under two different parents")
            .label(span, format!("`{name}` is assumed to be {location}"))
            .hint("declare it where it belongs, and give two states two ids");
        self.chart.diagnostics.report(warning);
    }

    /// Returns `true` if the parent of `state` changed. A state is never moved into itself or one
    /// of its descendants.
    fn move_to_current_region(&mut self, state: StateId) -> Result<bool, Diagnostic> {
        let current_state = self.open_states.last().map_or(ROOT, |&(open_state, _)| open_state);
        self.chart.check_depth(current_state)?;
        if self.chart.is_ancestor_of(state, current_state) {
            return Ok(false);
        }
        let region = self.get_or_add_current_region()?;
        Ok(std::mem::replace(&mut self.chart[state].parent, region) != region)
    }
}

/// Warns about initial transitions that exit their region. Authors often use one id, such as
/// `Idle`, in two composite states, and unintentionally declare a single state.
pub(super) fn warn_external_initial_targets(chart: &mut Chart) {
    let external_targets = chart.transitions.iter().filter(|transition| {
        chart[transition.from].kind == StateKind::Initial
            && !chart.is_ancestor_of(chart[transition.from].parent, transition.to)
    });
    let external_targets: Vec<_> = external_targets
        .map(|transition| (chart[transition.to].name.to_string(), transition.span))
        .collect();
    let hint = "an id stands for one state in the whole diagram; give each state its own";
    chart.diagnostics.warn_with_list(
        "initial state outside its composite state",
        &external_targets,
        hint,
    );
}

//! Builds edge labels in UML order: `after 2s`, `event(inputs)`, `[guard]`, `60%`.

use crate::ir::*;
use crate::report::label::sanitize_label;
use crate::source::Sources;
use crate::text::collapse_lines;
use crate::text::format_percent;

pub(super) struct LabelBuilder<'m> {
    model: &'m Model,
    profile: &'m Profile,
    sources: &'m Sources,
    /// Whether guards alone select an edge. `[0]` is indexed by `ChoiceId`, and `[1]`, for the
    /// branches of forks, by `TransitionId`.
    is_guard_selected: [Vec<bool>; 2],
}

/// The parts of a label, and its formatted probability.
type EdgeLabel = (Vec<String>, String);

impl<'m> LabelBuilder<'m> {
    pub fn new(model: &'m Model, profile: &'m Profile, sources: &'m Sources) -> LabelBuilder<'m> {
        let mut is_guard_selected =
            [model.choices.len(), model.transitions.len()].map(|count| vec![false; count]);
        for state in model.state_ids() {
            let choices = model.choices_of(state).iter().map(|&id| {
                let is_conditional = model[id].is_conditional() && model[id].event.is_none();
                (id.index(), model[id].pool, is_conditional)
            });
            mark_guard_selected(choices, &profile.choices, &mut is_guard_selected[0]);
        }
        for fork in model.choices.iter().filter(|choice| choice.is_fork) {
            let branches = fork.transitions.iter().map(|id| {
                let is_conditional = model[id].guard().is_some() || model[id].pool == Pool::Else;
                (id.index(), model[id].pool, is_conditional)
            });
            mark_guard_selected(branches, &profile.branches, &mut is_guard_selected[1]);
        }
        LabelBuilder { model, profile, sources, is_guard_selected }
    }

    pub fn build_choice_label(&self, id: ChoiceId) -> EdgeLabel {
        let choice = &self.model[id];
        let (mut parts, mut arguments) = (Vec::new(), Vec::new());
        for stimulus in choice.stimuli() {
            match stimulus {
                Stimulus::Wait(delay) => parts.push(format!("after {}", self.format_delay(delay))),
                Stimulus::Compute(name, _) => arguments.push(name.as_str()),
                Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                    arguments.push(&self.model[draw.variable].name);
                }
            }
        }
        let event = self.model.event_name(id);
        if let (Some(delay), Some(_)) = (parts.last_mut(), event) {
            delay.push(',');
        }
        parts.extend(if arguments.is_empty() {
            event.map(str::to_owned)
        } else {
            Some(format!("{}({})", event.unwrap_or(""), arguments.join(", ")))
        });
        parts.extend(self.format_condition(choice.pool, choice.guard()));
        if matches!(choice.source, ChoiceSource::WithinMacro(_) | ChoiceSource::WithinAnd(_)) {
            parts.push("(from within)".to_owned());
        }
        let probability = self.profile.choices[id.index()];
        build_label(parts, probability, self.is_guard_selected[0][id.index()])
    }

    pub fn build_branch_label(&self, id: TransitionId) -> EdgeLabel {
        let branch = &self.model[id];
        let parts = self.format_condition(branch.pool, branch.guard()).collect();
        let probability = self.profile.branches[id.index()];
        build_label(parts, probability, self.is_guard_selected[1][id.index()])
    }

    fn format_condition(&self, pool: Pool, guard: Option<&Expr>) -> impl Iterator<Item = String> {
        let pool = match pool {
            Pool::Urgent => Some("urgent"),
            Pool::Ordinary => None,
            Pool::Else => Some("[else]"),
        };
        let guard = guard.map(|guard| format!("[{}]", self.format_expression(guard)));
        pool.map(str::to_owned).into_iter().chain(guard)
    }

    fn format_delay(&self, sample: &SampleSpec) -> String {
        match sample {
            SampleSpec::Value(value) => self.format_expression(value),
            SampleSpec::OneOf(values) => format!("one of {}", self.format_expression(values)),
            SampleSpec::Uniform(interval) => {
                format!(
                    "{}..{}",
                    self.format_expression(&interval.low),
                    self.format_expression(&interval.high)
                )
            }
            SampleSpec::Normal { mean, .. } | SampleSpec::Exponential { mean, .. } => {
                format!("about {}", self.format_expression(mean))
            }
        }
    }

    /// Returns the source text of `expr`, joined into one line.
    fn format_expression(&self, expr: &Expr) -> String {
        match (self.sources.text(expr.span), expr.as_constant()) {
            ("", Some(value)) => value.display(&expr.ty).to_truncated_string(),
            ("", None) => "…".to_owned(),
            (text, _) => collapse_lines(text),
        }
    }
}

/// Marks the members of each pool whose members are all conditional and equally probable, since
/// their probability only breaks ties. A member is `(index, pool, is_conditional)`.
fn mark_guard_selected(
    members: impl Iterator<Item = (usize, Pool, bool)> + Clone,
    probabilities: &[f64],
    is_guard_selected: &mut [bool],
) {
    for pool in [Pool::Urgent, Pool::Ordinary, Pool::Else] {
        let members = members.clone().filter(|member| member.1 == pool);
        let uniform_probability = 1.0 / members.clone().count() as f64;
        let is_uniform =
            |id: usize| (probabilities[id] - uniform_probability).abs() < PROBABILITY_TOLERANCE;
        if members.clone().all(|(id, _, is_conditional)| is_conditional && is_uniform(id)) {
            members.for_each(|(id, ..)| is_guard_selected[id] = true);
        }
    }
}

fn build_label(parts: Vec<String>, probability: f64, is_guard_selected: bool) -> EdgeLabel {
    let is_uninformative = !parts.is_empty() && (is_guard_selected || probability == 1.0);
    let probability = if is_uninformative { String::new() } else { format_percent(probability) };
    let parts = parts.iter().map(|part| sanitize_label(part));
    (parts.collect(), probability)
}

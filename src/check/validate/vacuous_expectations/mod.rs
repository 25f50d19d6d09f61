//! Rejects an `expect` on an output that the reply is not compared with.
//!
//! A *reply* is the response of the system under test to a step with an event or a delay. It also
//! covers the following steps that have neither.
//!
//! An `expect` reads the model's value of an output. That value is compared with the reply only if
//! the output is `held`, or is assigned by the same step or by an earlier step of the same reply. A
//! read is an error only if no step that runs it can meet that condition; guards are ignored.

mod reads;

use crate::check::diagnostics::{DiagnosticSink, ReportedSpans};
use crate::diagnostic::Diagnostic;
use crate::graph::Adjacency;
use crate::ir::*;
use crate::source::Span;
use reads::{ActionOwner, OutputRead, collect_output_reads, list_actions};
use rustc_hash::{FxHashMap, FxHashSet};

/// The maximum number of states and transitions examined for all reads. Later reads are accepted.
const MAX_WORK: usize = 20_000_000;

struct ReplyAnalysis<'m> {
    model: &'m Model,
    /// Indexed by state: the transitions that lead to it.
    incoming: Adjacency<TransitionId>,
    /// Indexed by variable: the owners of the actions that may assign it.
    writers: Adjacency<ActionOwner>,
    work: usize,
}

pub fn check_expectations(
    model: &Model,
    local_count: usize,
    diagnostics: &mut DiagnosticSink,
    reported: &mut ReportedSpans,
) {
    let is_unheld_output =
        |variable: &Variable| variable.role == VariableRole::Output && !variable.is_held;
    if diagnostics.is_model_incomplete
        || model.expectations.is_empty()
        || !model.variables.iter().any(is_unheld_output)
    {
        return;
    }
    let reads = collect_output_reads(model, local_count);
    if reads.iter().all(|read| read.is_assigned) {
        return;
    }
    let mut analysis = ReplyAnalysis::new(model);
    // A read in a sub-model is accepted if it is compared in any of its instances.
    let mut is_compared: FxHashMap<(Span, Span), bool> = FxHashMap::default();
    let make_key = |read: &OutputRead| (read.span, model[read.output].span);
    for read in &reads {
        let is_read_compared = is_compared.entry(make_key(read)).or_default();
        *is_read_compared = *is_read_compared || read.is_assigned || analysis.may_be_compared(read);
    }
    for read in reads.iter().filter(|read| !is_compared[&make_key(read)]) {
        if reported.insert("vacuous", model[read.expectation].span) {
            diagnostics.report(build_diagnostic(model, read));
        }
    }
}

impl<'m> ReplyAnalysis<'m> {
    fn new(model: &'m Model) -> ReplyAnalysis<'m> {
        let writes: Vec<(u32, ActionOwner)> = list_actions(model)
            .flat_map(|(owner, action)| {
                action.written_variables().into_iter().map(move |id| (id.0, owner))
            })
            .collect();
        ReplyAnalysis {
            model,
            incoming: Adjacency::new(
                model.states.len(),
                model.transition_ids().map(|id| (model[id].target.0, id)),
            ),
            writers: Adjacency::new(model.variables.len(), writes.iter().copied()),
            work: 0,
        }
    }

    /// Returns `true` if code outside the read's action may assign the output for the same reply,
    /// or if [`MAX_WORK`] is exceeded.
    fn may_be_compared(&mut self, read: &OutputRead) -> bool {
        if self.work > MAX_WORK {
            return true;
        }
        let writers = self.writers[read.output.0].to_vec();
        let reader_steps = self.list_steps(read.owner);
        let earlier_steps = self.list_earlier_steps(&reader_steps);
        writers.into_iter().any(|writer| {
            let steps = self.list_steps(writer);
            let shares_step = writer != read.owner && !steps.is_disjoint(&reader_steps);
            shares_step
                || !steps.is_disjoint(&earlier_steps)
                || self.may_fire_jointly(&steps, &reader_steps, &earlier_steps)
        })
    }

    /// Returns the transitions whose firing can run the action of `owner`.
    fn list_steps(&mut self, owner: ActionOwner) -> FxHashSet<TransitionId> {
        let model = self.model;
        let steps: FxHashSet<TransitionId> = match owner {
            ActionOwner::Transition(id) => [id].into_iter().collect(),
            ActionOwner::Entry(state) => self.list_entering_steps(state).collect(),
            ActionOwner::Exit(state) => list_leaving_steps(model, state).collect(),
            ActionOwner::MacroExit(instance) => {
                let is_outside = |&id: &TransitionId| {
                    model
                        .enclosing_instances(model[model[id].choice].instance)
                        .all(|outer| outer != instance)
                };
                let states = model[instance].states.iter();
                states
                    .flat_map(|state| list_leaving_steps(model, state))
                    .filter(is_outside)
                    .collect()
            }
        };
        self.work += 1 + steps.len();
        steps
    }

    /// Returns the transitions that enter `state`, and those that enter an AND-state with a region
    /// that starts in `state`.
    fn list_entering_steps(&self, state: StateId) -> impl Iterator<Item = TransitionId> {
        let find_enclosing_and = |&inner: &StateId| {
            let (and_state, region) = self.model[self.model.region_of(inner)].owner?;
            (self.model[region].invoke == inner).then_some(and_state)
        };
        std::iter::successors(Some(state), find_enclosing_and)
            .flat_map(|state| self.incoming[state.0].iter().copied())
    }

    /// Returns the steps that can precede one of `steps` in the same reply, or all transitions if
    /// [`MAX_WORK`] is exceeded.
    fn list_earlier_steps(&mut self, steps: &FxHashSet<TransitionId>) -> FxHashSet<TransitionId> {
        let model = self.model;
        let mut pending: Vec<TransitionId> = steps.iter().copied().collect();
        let (mut earlier, mut visited) = (FxHashSet::default(), FxHashSet::default());
        while let Some(step) = pending.pop() {
            let choice = model[step].choice;
            if is_sent(&model[choice]) {
                continue;
            }
            for source in model.source_states(choice).filter(|&source| visited.insert(source)) {
                let mut previous: Vec<TransitionId> = self.list_entering_steps(source).collect();
                previous.extend(self.list_concurrent_steps(source));
                self.work += 1 + previous.len();
                pending.extend(previous.into_iter().filter(|&id| earlier.insert(id)));
                if self.work > MAX_WORK {
                    return model.transition_ids().collect();
                }
            }
        }
        earlier
    }

    /// Returns a superset of the transitions of other regions that can fire while `state` is
    /// active.
    fn list_concurrent_steps(&mut self, state: StateId) -> Vec<TransitionId> {
        let (model, region) = (self.model, self.model.region_of(state));
        if region == RegionId(0) && model[state].and_state.is_none() {
            return Vec::new();
        }
        self.work += model.transitions.len();
        let is_concurrent = |&id: &TransitionId| {
            let other = model.region_of(model[id].target);
            other != region && other != RegionId(0)
        };
        model.transition_ids().filter(is_concurrent).collect()
    }

    /// Returns `true` if one of `writer_steps` has the same event as one of `reader_steps` or
    /// `earlier_steps` in another region.
    fn may_fire_jointly(
        &mut self,
        writer_steps: &FxHashSet<TransitionId>,
        reader_steps: &FxHashSet<TransitionId>,
        earlier_steps: &FxHashSet<TransitionId>,
    ) -> bool {
        let model = self.model;
        let get_event_and_region = |&id: &TransitionId| {
            let region = model.region_of(model[id].target);
            model[model[id].choice].event.filter(|_| region != RegionId(0)).zip(Some(region))
        };
        let writer_events: FxHashSet<(EventId, RegionId)> =
            writer_steps.iter().filter_map(get_event_and_region).collect();
        self.work += writer_events.len() * (reader_steps.len() + earlier_steps.len());
        writer_events.iter().any(|&(event, region)| {
            let mut reader_events =
                reader_steps.iter().chain(earlier_steps).filter_map(get_event_and_region);
            reader_events.any(|other| other.0 == event && other.1 != region)
        })
    }
}

/// Returns the transitions that leave `state`, and those that leave an AND-state that contains it.
fn list_leaving_steps(model: &Model, state: StateId) -> impl Iterator<Item = TransitionId> {
    let find_enclosing_and = |&inner: &StateId| Some(model[model.region_of(inner)].owner?.0);
    let choices = std::iter::successors(Some(state), find_enclosing_and)
        .flat_map(|state| model.outgoing_choices(state));
    choices.flat_map(|choice| model[choice].transitions.iter())
}

/// Returns `true` if a step of `choice` is sent to the system, and so gets its own reply.
fn is_sent(choice: &Choice) -> bool {
    choice.event.is_some()
        || choice.stimuli().iter().any(|stimulus| matches!(stimulus, Stimulus::Wait(_)))
}

fn build_diagnostic(model: &Model, read: &OutputRead) -> Diagnostic {
    let Variable { name, ty, span, .. } = &model[read.output];
    let event = match read.owner {
        ActionOwner::Transition(id) => model.event_name(model[id].choice),
        _ => None,
    };
    Diagnostic::error(format!("`expect` reads output `{name}`, which this step neither assigns nor holds"))
        .label(read.span, "this is the model's own value; the reply is not compared with it")
        .label(*span, "declared here")
        .hint(format!(
            "to check the value that the system reports, declare `observed {name}: {ty}` and list it on the event: `on {}({name})`",
            event.unwrap_or("…")
        ))
        .hint(format!("to require the model's value in the reply, assign `{name}` in this step or declare it `held`"))
}

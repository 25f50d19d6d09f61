//! The recorded steps of a test. A step with no data takes four bytes.

use super::BoundaryFlags;
use crate::ir::*;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// The steps of one test. Reuse a trace with [`Trace::clear`] to generate tests without allocating.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    root: u32,
    pub(super) transitions: Vec<TransitionId>,
    pub(super) details: Vec<StepDetail>,
    /// For each step that has details: the step's index, and the end of its range in `details`.
    detail_ends: Vec<(u32, u32)>,
    /// The total size of the strings and collections in `details`.
    pub(super) value_size: usize,
    /// Each probe that was hit, in order of first hit, with the number of steps up to that hit.
    pub(super) probe_hits: IndexMap<ProbeId, u32, FxBuildHasher>,
}

/// A record of what happened in a step, other than its leading transition.
#[derive(Clone, Debug, PartialEq)]
pub enum StepDetail {
    /// The source state of an asynchronous transition.
    From(StateId),
    /// A transition that another region fired on the same event, and its source state.
    Synchronized(TransitionId, StateId),
    /// The delay before the event, in microseconds.
    Wait(i64),
    /// The class of an input or observed value, and whether the value is a boundary of its
    /// interval.
    Class(ClassId, BoundaryFlags),
    Input(VariableId, Value),
    /// A computed argument, identified by its index among the choice's stimuli.
    Computed(ChoiceId, u32, Value),
    Observed(VariableId, Value),
    /// An expected result.
    Output(VariableId, Value),
    /// An `expect` that was evaluated, and its result.
    Expect(ExpectationId, bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub transition: TransitionId,
    pub details: &'a [StepDetail],
}

/// A value, with the name that the system under test uses for it.
pub type NamedValue<'a> = (&'a str, ValueDisplay<'a>);

impl Trace {
    pub fn clear(&mut self, root: RootId) {
        self.root = root.0;
        self.truncate(0);
        self.value_size = 0;
        if !self.probe_hits.is_empty() {
            self.probe_hits.clear();
        }
    }

    /// Keeps the first `step_count` steps, and drops the details that a failed step recorded.
    pub fn truncate(&mut self, step_count: usize) {
        self.transitions.truncate(step_count);
        let kept_count =
            self.detail_ends.partition_point(|&(step, _)| (step as usize) < step_count);
        self.detail_ends.truncate(kept_count);
        self.details.truncate(self.committed_detail_count());
        while self.probe_hits.last().is_some_and(|(_, &length)| length as usize > step_count) {
            self.probe_hits.pop();
        }
    }

    pub(crate) fn has_hit(&self, probe: ProbeId) -> bool {
        self.probe_hits.contains_key(&probe)
    }

    pub(crate) fn list_probe_hits(&self) -> impl Iterator<Item = ProbeId> {
        self.probe_hits.keys().copied()
    }

    /// Returns the probes that the step at `index` was the first to hit.
    pub(crate) fn list_first_hits(&self, index: usize) -> impl Iterator<Item = ProbeId> {
        let hits = self.probe_hits.iter().filter(move |&(_, &length)| length as usize == index + 1);
        hits.map(|(&probe, _)| probe)
    }

    pub fn root(&self) -> RootId {
        RootId(self.root)
    }

    pub fn len(&self) -> usize {
        self.transitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.transitions.is_empty()
    }

    /// Returns the leading transition of each step.
    pub fn transitions(&self) -> &[TransitionId] {
        &self.transitions
    }

    /// Returns the details of all the completed steps.
    pub fn details(&self) -> &[StepDetail] {
        &self.details[..self.committed_detail_count()]
    }

    #[inline]
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step<'_>> {
        let (mut ends, mut start) = (&self.detail_ends[..], 0);
        self.transitions.iter().enumerate().map(move |(index, &transition)| {
            let mut details = &[][..];
            if let [(step, end), later_ends @ ..] = ends
                && *step as usize == index
            {
                details = &self.details[start..*end as usize];
                (ends, start) = (later_ends, *end as usize);
            }
            Step { transition, details }
        })
    }

    /// Returns the step at the zero-based `index`.
    pub fn step(&self, index: usize) -> Option<Step<'_>> {
        let detail_start = |step: usize| {
            let earlier_count =
                self.detail_ends.partition_point(|&(other_step, _)| (other_step as usize) < step);
            self.detail_ends[..earlier_count].last().map_or(0, |&(_, end)| end as usize)
        };
        Some(Step {
            transition: *self.transitions.get(index)?,
            details: &self.details[detail_start(index)..detail_start(index + 1)],
        })
    }

    pub fn last(&self) -> Option<Step<'_>> {
        self.step(self.len().checked_sub(1)?)
    }

    /// Returns `true` if the test sends an event or, in a collaboration, one of the messages. In a
    /// model with no event at all, a wait counts. Any other test is *empty*.
    pub fn has_stimulus(&self, model: &Model) -> bool {
        let mut transitions = self.transitions.iter();
        if let Some(collaboration) = &model.collaboration {
            return transitions.any(|&id| collaboration.message(id).is_some());
        }
        let has_wait = || self.details.iter().any(|detail| matches!(detail, StepDetail::Wait(_)));
        transitions.any(|&id| model[model[id].choice].event.is_some())
            || has_wait() && !model.has_events()
    }

    /// Returns the details of the step in progress.
    pub(super) fn pending_details(&self) -> &[StepDetail] {
        &self.details[self.committed_detail_count()..]
    }

    /// Returns the first `Output` detail of the step in progress whose variable satisfies
    /// `is_match`.
    pub(super) fn find_pending_output(
        &mut self,
        is_match: impl Fn(VariableId) -> bool,
    ) -> Option<&mut StepDetail> {
        let start = self.committed_detail_count();
        self.details[start..]
            .iter_mut()
            .find(|detail| matches!(detail, StepDetail::Output(id, _) if is_match(*id)))
    }

    #[inline]
    pub(super) fn finish_step(&mut self, transition: TransitionId) {
        if self.details.len() > self.committed_detail_count() {
            self.detail_ends.push((self.transitions.len() as u32, self.details.len() as u32));
        }
        self.transitions.push(transition);
    }

    #[inline]
    fn committed_detail_count(&self) -> usize {
        self.detail_ends.last().map_or(0, |&(_, end)| end as usize)
    }
}

impl<'a> Step<'a> {
    /// Returns the state that the leading transition left.
    pub fn source_state(self, model: &Model) -> StateId {
        match (self.details.first(), model[model[self.transition].choice].source) {
            (Some(&StepDetail::From(state)), _)
            | (_, ChoiceSource::State(state) | ChoiceSource::WithinAnd(state)) => state,
            (_, ChoiceSource::Anywhere(instance) | ChoiceSource::WithinMacro(instance)) => {
                model[instance].invoke
            }
        }
    }

    pub fn event(self, model: &Model) -> Option<&str> {
        model.event_name(model[self.transition].choice)
    }

    /// Returns the delay before the event in microseconds, or `None` if the step has no `after`.
    pub fn wait(self) -> Option<i64> {
        self.details.iter().find_map(|detail| match detail {
            StepDetail::Wait(micros) => Some(*micros),
            _ => None,
        })
    }

    /// Returns the transitions that other regions fired on the same event, with their source
    /// states.
    pub fn synchronized_transitions(
        self,
    ) -> impl Iterator<Item = (TransitionId, StateId)> + use<'a> {
        self.details.iter().filter_map(|detail| match detail {
            StepDetail::Synchronized(transition, from) => Some((*transition, *from)),
            _ => None,
        })
    }

    /// Returns the leading transition, followed by the synchronized ones.
    pub fn transitions(self) -> impl Iterator<Item = TransitionId> + use<'a> {
        std::iter::once(self.transition)
            .chain(self.synchronized_transitions().map(|(transition, _)| transition))
    }

    /// Like [`Step::transitions`], with the source state of each transition.
    pub fn fired_transitions(
        self,
        model: &Model,
    ) -> impl Iterator<Item = (TransitionId, StateId)> + use<'a> {
        std::iter::once((self.transition, self.source_state(model)))
            .chain(self.synchronized_transitions())
    }

    /// Returns `true` if the step is sent to the system under test: it has an event or a delay.
    pub fn is_sent(self, model: &Model) -> bool {
        self.event(model).is_some() || self.wait().is_some()
    }

    pub fn classes(self) -> impl Iterator<Item = ClassId> + use<'a> {
        self.details.iter().filter_map(|detail| match detail {
            StepDetail::Class(class, _) => Some(*class),
            _ => None,
        })
    }

    /// Returns the arguments of the event, both drawn and computed.
    pub fn inputs(self, model: &'a Model) -> impl Iterator<Item = NamedValue<'a>> {
        self.filter_named_values(model, |detail| {
            matches!(detail, StepDetail::Input(..) | StepDetail::Computed(..))
        })
    }

    pub fn observed(self, model: &'a Model) -> impl Iterator<Item = NamedValue<'a>> {
        self.filter_named_values(model, |detail| matches!(detail, StepDetail::Observed(..)))
    }

    pub fn outputs(self, model: &'a Model) -> impl Iterator<Item = NamedValue<'a>> {
        self.filter_named_values(model, |detail| matches!(detail, StepDetail::Output(..)))
    }

    pub fn expectations(self) -> impl Iterator<Item = (ExpectationId, bool)> + use<'a> {
        self.details.iter().filter_map(|detail| match detail {
            StepDetail::Expect(expectation, is_satisfied) => Some((*expectation, *is_satisfied)),
            _ => None,
        })
    }

    fn filter_named_values(
        self,
        model: &'a Model,
        is_selected: impl Fn(&StepDetail) -> bool,
    ) -> impl Iterator<Item = NamedValue<'a>> {
        self.details
            .iter()
            .filter(move |detail| is_selected(detail))
            .filter_map(|detail| detail.to_named_value(model))
    }
}

impl StepDetail {
    /// Returns the variable and the value of an input, an observed value or an output.
    pub fn variable(&self) -> Option<(VariableId, &Value)> {
        match self {
            StepDetail::Input(id, value)
            | StepDetail::Observed(id, value)
            | StepDetail::Output(id, value) => Some((*id, value)),
            _ => None,
        }
    }

    /// Returns the name and the value of an input, computed argument, observed value or output.
    pub fn to_named_value<'a>(&'a self, model: &'a Model) -> Option<NamedValue<'a>> {
        match self {
            StepDetail::Input(id, value)
            | StepDetail::Observed(id, value)
            | StepDetail::Output(id, value) => {
                Some((&model[*id].name, value.display(&model[*id].ty)))
            }
            StepDetail::Computed(choice, stimulus_index, value) => {
                match &model[*choice].stimuli()[*stimulus_index as usize] {
                    Stimulus::Compute(name, expr) => Some((name, value.display(&expr.ty))),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

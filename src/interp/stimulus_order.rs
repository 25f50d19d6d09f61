//! Sorts the stimuli of a step that several regions take, topologically. The order is region by
//! region, the leading one first, except that a stimulus follows the draws and delays of other
//! regions that it reads.

use super::step_choice::Firing;
use crate::ir::*;
use rustc_hash::FxHashMap;

/// The dependencies of each stimulus, for the choices that may read what another region sets on
/// the same event.
pub(super) struct StimulusOrder(FxHashMap<ChoiceId, Vec<StimulusDependencies>>);

struct StimulusDependencies {
    /// The shared inputs that the stimulus reads and that its own choice does not draw.
    inputs: Vec<VariableId>,
    reads_clock: bool,
}

impl StimulusOrder {
    /// `is_synchronized_event` is indexed by `EventId`.
    pub fn new(model: &Model, is_synchronized_event: &[bool]) -> StimulusOrder {
        let mut by_choice = FxHashMap::default();
        for id in model.choice_ids() {
            let choice = &model[id];
            if choice.event.is_some_and(|event| is_synchronized_event[event.index()]) {
                let stimuli = choice.stimuli().iter();
                let dependencies = Vec::from_iter(
                    stimuli.map(|stimulus| StimulusDependencies::new(model, choice, stimulus)),
                );
                if dependencies
                    .iter()
                    .any(|dependency| dependency.reads_clock || !dependency.inputs.is_empty())
                {
                    by_choice.insert(id, dependencies);
                }
            }
        }
        StimulusOrder(by_choice)
    }

    /// Returns `true` if a stimulus of `firings` may depend on a stimulus of another region.
    #[inline]
    pub fn has_dependencies(&self, firings: &[Firing]) -> bool {
        firings.len() > 1 && firings.iter().any(|firing| self.0.contains_key(&firing.choice))
    }

    /// Returns the choice and the index of each stimulus, in execution order. In a dependency
    /// cycle, the next stimulus of the first unfinished region runs before its dependencies.
    pub fn sort_stimuli(&self, model: &Model, firings: &[Firing]) -> Vec<(ChoiceId, usize)> {
        let stimuli = |choice: ChoiceId| model[choice].stimuli();
        let mut pending_counts: FxHashMap<StimulusEffect, usize> = FxHashMap::default();
        for stimulus in firings.iter().flat_map(|firing| stimuli(firing.choice)) {
            *pending_counts.entry(StimulusEffect::from_stimulus(stimulus)).or_default() += 1;
        }
        let mut cursors = Vec::from_iter(firings.iter().map(|firing| (firing.choice, 0)));
        let (mut order, mut is_in_cycle) = (Vec::new(), false);
        while !cursors.is_empty() {
            let sorted_count = order.len();
            for (choice, stimulus_index) in &mut cursors {
                while let Some(stimulus) = stimuli(*choice).get(*stimulus_index) {
                    let dependencies =
                        self.0.get(choice).map(|by_stimulus| &by_stimulus[*stimulus_index]);
                    let mut required_effects =
                        dependencies.into_iter().flat_map(StimulusDependencies::required_effects);
                    let is_blocked = required_effects.any(|effect| {
                        pending_counts.get(&effect).is_some_and(|&pending_count| pending_count > 0)
                    });
                    if !std::mem::take(&mut is_in_cycle) && is_blocked {
                        break;
                    }
                    pending_counts
                        .entry(StimulusEffect::from_stimulus(stimulus))
                        .and_modify(|pending_count| *pending_count -= 1);
                    order.push((*choice, *stimulus_index));
                    *stimulus_index += 1;
                }
            }
            cursors.retain(|&(choice, stimulus_index)| stimulus_index < stimuli(choice).len());
            is_in_cycle = order.len() == sorted_count;
        }
        order
    }
}

/// What a stimulus sets, and a later stimulus may read.
#[derive(PartialEq, Eq, Hash)]
enum StimulusEffect {
    Input(VariableId),
    Clock,
    Nothing,
}

impl StimulusEffect {
    fn from_stimulus(stimulus: &Stimulus) -> StimulusEffect {
        match stimulus {
            Stimulus::Draw(draw) => StimulusEffect::Input(draw.variable),
            Stimulus::Wait(_) => StimulusEffect::Clock,
            Stimulus::Compute(..) | Stimulus::Observe(_) => StimulusEffect::Nothing,
        }
    }
}

impl StimulusDependencies {
    fn new(model: &Model, choice: &Choice, stimulus: &Stimulus) -> StimulusDependencies {
        let expressions = stimulus.expressions(model);
        let is_drawn_elsewhere = |&id: &VariableId| {
            model[id].role == VariableRole::Input
                && model[id].instance.is_none()
                && choice.draws().all(|draw| draw.variable != id)
        };
        let reads = expressions.iter().flat_map(|expr| expr.read_variables());
        StimulusDependencies {
            inputs: reads.filter(is_drawn_elsewhere).collect(),
            reads_clock: !matches!(stimulus, Stimulus::Wait(_))
                && expressions.iter().any(|expr| expr.reads_clock()),
        }
    }

    fn required_effects(&self) -> impl Iterator<Item = StimulusEffect> {
        let inputs = self.inputs.iter().copied().map(StimulusEffect::Input);
        inputs.chain(self.reads_clock.then_some(StimulusEffect::Clock))
    }
}

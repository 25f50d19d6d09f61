//! Tracks the coverage items that tests have covered.

use super::item::{CoverageItem, CoverageKind, has_boundary};
use crate::interp::{Step, StepDetail, Trace};
use crate::ir::*;
use enum_map::{EnumMap, enum_map};
use rustc_hash::FxHashSet;

#[derive(Clone)]
pub struct Coverage<'m> {
    model: &'m Model,
    /// Each vector is indexed by `CoverageItem::index`. That of the pairs is empty.
    is_covered: EnumMap<CoverageKind, Vec<bool>>,
    /// The covered pairs. `None` unless pairs are tracked, which costs one lookup per step.
    pairs: Option<FxHashSet<(TransitionId, TransitionId)>>,
    /// Indexed by `ClassId`: whether some transition draws an input from the class.
    is_class_drawn: Vec<bool>,
    covered_counts: EnumMap<CoverageKind, u64>,
    total_counts: EnumMap<CoverageKind, u64>,
}

impl<'m> Coverage<'m> {
    /// Creates a coverage in which nothing is covered.
    pub fn new(model: &'m Model, track_pairs: bool) -> Coverage<'m> {
        let class_count = model.classes.len();
        let sizes = enum_map! {
            CoverageKind::States => model.states.len(),
            CoverageKind::Transitions => model.transitions.len(),
            CoverageKind::Requirements => model.requirements.len(),
            CoverageKind::Classes => class_count,
            CoverageKind::Boundaries => 2 * class_count,
            CoverageKind::Pairs => 0,
            CoverageKind::Mcdc | CoverageKind::Holds => model.instrumentation.probes.len(),
            CoverageKind::Combinations => model.instrumentation.list_combinations().len(),
        };
        let mut coverage = Coverage {
            model,
            is_covered: sizes.map(|_, size| vec![false; size]),
            pairs: track_pairs.then(FxHashSet::default),
            is_class_drawn: find_drawn_classes(model),
            covered_counts: EnumMap::default(),
            total_counts: EnumMap::default(),
        };
        coverage.total_counts = EnumMap::from_fn(|kind| match kind {
            CoverageKind::Pairs if track_pairs => count_pairs(model),
            CoverageKind::States | CoverageKind::Transitions => sizes[kind] as u64,
            _ => coverage.items(kind).count() as u64,
        });
        coverage
    }

    pub fn tracks(&self, kind: CoverageKind) -> bool {
        let instrumentation = &self.model.instrumentation;
        match kind {
            CoverageKind::Pairs => self.pairs.is_some(),
            CoverageKind::Mcdc => instrumentation.measures_mcdc,
            CoverageKind::Combinations => instrumentation.combinations.is_some(),
            CoverageKind::Holds => self.total_count(kind) > 0,
            _ => true,
        }
    }

    pub fn covered_count(&self, kind: CoverageKind) -> u64 {
        self.covered_counts[kind]
    }

    pub fn total_count(&self, kind: CoverageKind) -> u64 {
        self.total_counts[kind]
    }

    pub fn contains(&self, item: CoverageItem) -> bool {
        match item {
            CoverageItem::Pair(first, second) => {
                self.pairs.as_ref().is_some_and(|pairs| pairs.contains(&(first, second)))
            }
            _ => self.is_covered[item.kind()][item.index()],
        }
    }

    pub(crate) fn contains_any(&self, items: &[CoverageItem]) -> bool {
        items.iter().any(|&item| self.contains(item))
    }

    /// Returns all the items of `kind`, covered or not.
    pub fn items(&self, kind: CoverageKind) -> Box<dyn Iterator<Item = CoverageItem> + '_> {
        let model = self.model;
        let classes = model.class_ids().filter(|class| self.is_class_drawn[class.index()]);
        match kind {
            CoverageKind::States => Box::new(model.state_ids().map(CoverageItem::State)),
            CoverageKind::Transitions => {
                Box::new(model.transition_ids().map(CoverageItem::Transition))
            }
            CoverageKind::Requirements => {
                Box::new(model.requirement_ids().map(CoverageItem::Requirement))
            }
            CoverageKind::Classes => Box::new(classes.map(CoverageItem::Class)),
            CoverageKind::Boundaries => Box::new(classes.flat_map(move |class| {
                let ends = [false, true].into_iter();
                ends.filter(move |&is_max| has_boundary(&model[class], is_max))
                    .map(move |is_max| CoverageItem::Boundary { class, is_max })
            })),
            CoverageKind::Pairs => Box::new(
                model.transition_ids().filter(|_| self.pairs.is_some()).flat_map(|first| {
                    model
                        .outgoing_transitions(model[first].target)
                        .map(move |second| CoverageItem::Pair(first, second))
                }),
            ),
            CoverageKind::Mcdc | CoverageKind::Holds => Box::new(
                (model.instrumentation.list_probes())
                    .map(|(id, probe)| CoverageItem::from_probe(id, probe))
                    .filter(move |item| item.kind() == kind),
            ),
            CoverageKind::Combinations => Box::new(
                (0..model.instrumentation.list_combinations().len() as u32)
                    .map(|index| CoverageItem::Combination(CombinationId(index))),
            ),
        }
    }

    pub fn missing_items(&self, kind: CoverageKind) -> impl Iterator<Item = CoverageItem> {
        self.items(kind).filter(|&item| !self.contains(item))
    }

    /// Marks `item` as covered, and returns whether it was uncovered.
    pub fn insert(&mut self, item: CoverageItem) -> bool {
        let is_new = match (item, &mut self.pairs) {
            (CoverageItem::Pair(first, second), pairs) => {
                pairs.as_mut().is_some_and(|pairs| pairs.insert((first, second)))
            }
            _ => !std::mem::replace(&mut self.is_covered[item.kind()][item.index()], true),
        };
        self.covered_counts[item.kind()] += u64::from(is_new);
        is_new
    }

    /// Marks the items of `test` as covered, and appends the newly covered ones to `new_items`.
    pub fn add_test(&mut self, test: &Trace, new_items: &mut Vec<CoverageItem>) {
        let model = self.model;
        self.record_item(CoverageItem::State(model.initial_state(test.root())), new_items);
        let mut remaining = test.transitions();
        while self.covered_count(CoverageKind::Transitions)
            < self.total_count(CoverageKind::Transitions)
        {
            let is_covered = &self.is_covered[CoverageKind::Transitions];
            let Some(index) =
                remaining.iter().position(|transition| !is_covered[transition.index()])
            else {
                break;
            };
            self.record_transition(remaining[index], new_items);
            remaining = &remaining[index + 1..];
        }
        test.details().iter().for_each(|detail| self.record_detail(detail, new_items));
        if self.pairs.is_some() {
            let mut last_transitions = vec![None; model.regions.len()];
            test.steps().for_each(|step| self.record_pairs(step, &mut last_transitions, new_items));
        }
        if let Some(combinations) = &model.instrumentation.combinations {
            test.steps().for_each(|step| self.record_combinations(combinations, step, new_items));
        }
        self.record_probe_hits(test, new_items);
    }

    /// Like [`Coverage::add_test`], for one step and without probes. `last_transitions` has each
    /// region's last transition in the test, and is initially all `None`.
    pub fn add_step(
        &mut self,
        step: Step,
        last_transitions: &mut [Option<TransitionId>],
        new_items: &mut Vec<CoverageItem>,
    ) {
        self.record_item(CoverageItem::State(step.source_state(self.model)), new_items);
        self.add_step_without_source(step, last_transitions, new_items);
    }

    pub fn remove(&mut self, item: CoverageItem) {
        let was_covered = match (item, &mut self.pairs) {
            (CoverageItem::Pair(first, second), pairs) => {
                pairs.as_mut().is_some_and(|pairs| pairs.remove(&(first, second)))
            }
            _ => std::mem::take(&mut self.is_covered[item.kind()][item.index()]),
        };
        self.covered_counts[item.kind()] -= u64::from(was_covered);
    }

    /// Appends to `items` the probes that `test` has hit, and the items that its last step covers
    /// except the source state. The coverage must be empty, and is left empty.
    pub(crate) fn list_step_items(
        &mut self,
        test: &Trace,
        last_transitions: &mut [Option<TransitionId>],
        items: &mut Vec<CoverageItem>,
    ) {
        let start = items.len();
        if let Some(step) = test.last() {
            self.add_step_without_source(step, last_transitions, items);
        }
        self.record_probe_hits(test, items);
        items[start..].iter().for_each(|&item| self.remove(item));
    }

    fn add_step_without_source(
        &mut self,
        step: Step,
        last_transitions: &mut [Option<TransitionId>],
        new_items: &mut Vec<CoverageItem>,
    ) {
        self.record_transition(step.transition, new_items);
        step.details.iter().for_each(|detail| self.record_detail(detail, new_items));
        if self.pairs.is_some() {
            self.record_pairs(step, last_transitions, new_items);
        }
        if let Some(combinations) = &self.model.instrumentation.combinations {
            self.record_combinations(combinations, step, new_items);
        }
    }

    #[inline]
    fn record_probe_hits(&mut self, test: &Trace, new_items: &mut Vec<CoverageItem>) {
        for item in CoverageItem::list_probe_items(self.model, test) {
            self.record_item(item, new_items);
        }
    }

    fn record_combinations(
        &mut self,
        combinations: &Combinations,
        step: Step,
        new_items: &mut Vec<CoverageItem>,
    ) {
        let model = self.model;
        for group in step.transitions().filter_map(|id| combinations.find_group(model[id].choice)) {
            let find_drawn_class = |classes: &Vec<ClassId>| {
                step.classes().find_map(|class| classes.binary_search(&class).ok())
            };
            let row: Vec<Option<usize>> = group.parts.iter().map(find_drawn_class).collect();
            for tuple in group.subsets.iter().filter_map(|subset| group.find_tuple(subset, &row)) {
                self.record_item(CoverageItem::Combination(group.tuples[tuple]), new_items);
            }
        }
    }

    fn record_detail(&mut self, detail: &StepDetail, new_items: &mut Vec<CoverageItem>) {
        match *detail {
            StepDetail::Synchronized(transition, _) => {
                self.record_transition(transition, new_items)
            }
            StepDetail::Class(class, boundary_flags) if self.is_class_drawn[class.index()] => {
                self.record_item(CoverageItem::Class(class), new_items);
                if boundary_flags.is_min || boundary_flags.is_max {
                    let declared = &self.model[class];
                    let boundaries =
                        [(boundary_flags.is_min, false), (boundary_flags.is_max, true)]
                            .into_iter()
                            .filter(|&(is_hit, is_max)| is_hit && has_boundary(declared, is_max));
                    boundaries.for_each(|(_, is_max)| {
                        self.record_item(CoverageItem::Boundary { class, is_max }, new_items)
                    });
                }
            }
            StepDetail::Expect(expectation, _) => {
                self.record_requirements(&self.model[expectation].covers, new_items)
            }
            _ => {}
        }
    }

    fn record_pairs(
        &mut self,
        step: Step,
        last_transitions: &mut [Option<TransitionId>],
        new_items: &mut Vec<CoverageItem>,
    ) {
        let model = self.model;
        for (second, from) in step.fired_transitions(model) {
            if let Some(first) = last_transitions[model.region_of(from).index()].replace(second)
                && model[first].target == from
            {
                self.record_item(CoverageItem::Pair(first, second), new_items);
            }
        }
    }

    fn record_transition(&mut self, transition: TransitionId, new_items: &mut Vec<CoverageItem>) {
        let model = self.model;
        if !self.insert(CoverageItem::Transition(transition)) {
            return;
        }
        new_items.push(CoverageItem::Transition(transition));
        let target = model[transition].target;
        self.record_item(CoverageItem::State(target), new_items);
        self.record_requirements(model[transition].covers(), new_items);
        model
            .arrival_hooks(target)
            .for_each(|hooks| self.record_requirements(&hooks.covers, new_items));
        for &region in model[target].regions() {
            self.record_item(CoverageItem::State(model[region].invoke), new_items);
        }
    }

    fn record_requirements(
        &mut self,
        requirements: &[RequirementId],
        new_items: &mut Vec<CoverageItem>,
    ) {
        requirements
            .iter()
            .for_each(|&id| self.record_item(CoverageItem::Requirement(id), new_items));
    }

    #[inline]
    fn record_item(&mut self, item: CoverageItem, new_items: &mut Vec<CoverageItem>) {
        if self.insert(item) {
            new_items.push(item);
        }
    }
}

fn count_pairs(model: &Model) -> u64 {
    let counts: Vec<u64> =
        model.state_ids().map(|state| model.outgoing_transitions(state).count() as u64).collect();
    model.transitions.iter().map(|first| counts[first.target.index()]).sum()
}

fn find_drawn_classes(model: &Model) -> Vec<bool> {
    let mut is_drawn = vec![false; model.classes.len()];
    for stimulus in model.choices.iter().flat_map(Choice::stimuli) {
        let Stimulus::Draw(draw) = stimulus else {
            continue;
        };
        draw.class_overrides.iter().for_each(|(class, _)| is_drawn[class.index()] = true);
        for classes in model[draw.variable].parts().iter().map(|part| part.classes.range()) {
            if !draw.class_overrides.iter().any(|(class, _)| classes.contains(&class.index())) {
                is_drawn[classes].fill(true);
            }
        }
    }
    is_drawn
}

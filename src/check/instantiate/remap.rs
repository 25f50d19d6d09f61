//! Remaps the ids in a template's expressions to those of one instance.

use crate::check::lower::id_remapping::IdRemapping;
use crate::check::resolve::symbol_table::SymbolTable;
use crate::ir::{EventId, ExpectationId, Expr, Hooks, Id, Model, RequirementId, TransitionDetail};
use rustc_hash::FxHashMap;

/// Maps the event, requirement and expectation ids that all templates share to the model's ids,
/// which are assigned on first use.
#[derive(Default)]
pub struct SharedIdMap {
    events: Vec<Option<EventId>>,
    requirements: FxHashMap<RequirementId, RequirementId>,
    expectations: FxHashMap<ExpectationId, ExpectationId>,
}

/// Copies parts of a template into a model.
pub struct TemplateCopier<'a> {
    pub symbols: &'a SymbolTable,
    pub model: &'a mut Model,
    pub shared_ids: &'a mut SharedIdMap,
    pub remapping: IdRemapping,
}

impl TemplateCopier<'_> {
    pub fn remap_expr(&mut self, expr: &mut Expr) {
        self.remapping.remap_expr(expr, &mut |id| *id = self.remap_expectation(*id));
    }

    pub fn remap_event(&mut self, id: EventId) -> EventId {
        let event_ids = &mut self.shared_ids.events;
        if event_ids.len() <= id.index() {
            event_ids.resize(id.index() + 1, None);
        }
        *event_ids[id.index()].get_or_insert_with(|| {
            let name = self.symbols.events.get_index(id.index());
            self.model.events.extend(name.map(|(name, _)| name.clone()));
            EventId::from_index(self.model.events.len() - 1)
        })
    }

    fn remap_requirements(&mut self, ids: &mut [RequirementId]) {
        for id in ids {
            *id = *self.shared_ids.requirements.entry(*id).or_insert_with(|| {
                let name = self.symbols.requirements.get_index(id.index());
                self.model.requirements.extend(name.map(|(name, ())| name.clone()));
                RequirementId::from_index(self.model.requirements.len() - 1)
            });
        }
    }

    fn remap_expectation(&mut self, id: ExpectationId) -> ExpectationId {
        if let Some(&mapped_id) = self.shared_ids.expectations.get(&id) {
            return mapped_id;
        }
        let mut copy = self.symbols.declared_ir[id].clone();
        self.remap_requirements(&mut copy.covers);
        let new_id = ExpectationId::from_index(self.model.expectations.len());
        self.model.expectations.push(copy);
        self.shared_ids.expectations.insert(id, new_id);
        new_id
    }

    pub fn copy_hooks(&mut self, hooks: &Option<Box<Hooks>>) -> Option<Box<Hooks>> {
        let mut copy = hooks.clone()?;
        let exprs = copy.entry.iter_mut().chain(&mut copy.exit).chain(&mut copy.invariants);
        exprs.for_each(|expr| self.remap_expr(expr));
        self.remap_requirements(&mut copy.covers);
        Some(copy)
    }

    pub fn remap_transition_detail(&mut self, detail: &mut TransitionDetail) {
        self.remap_requirements(&mut detail.covers);
        detail.guard.iter_mut().chain(&mut detail.action).for_each(|expr| self.remap_expr(expr));
    }
}

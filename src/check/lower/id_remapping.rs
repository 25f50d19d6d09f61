//! Remaps the variable and class ids of a scope to those of a copy of the scope.

use crate::check::resolve::scope::{Scope, ScopeId};
use crate::check::resolve::symbol_table::SymbolTable;
use crate::ir::{
    ChoiceDetail, ClassId, ExpectationId, Expr, ExprKind, Id, IdRange, InstanceId, Model,
    PlaceRoot, SampleSpec, Stimulus, VariableId,
};

/// Maps the variable and class ids of one scope to their ids in a model. Top-level variables and
/// classes, which precede them, keep their ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct IdRemapping {
    variables: IndexShift,
    classes: IndexShift,
}

/// Moves the indices that start at `from` so that they start at `to`.
#[derive(Clone, Copy, Debug, Default)]
struct IndexShift {
    from: usize,
    to: usize,
}

impl IndexShift {
    fn apply(self, index: usize) -> usize {
        index.checked_sub(self.from).map_or(index, |offset| self.to + offset)
    }
}

impl IdRemapping {
    /// Creates the remapping for appending the variables and classes of `scope` to `model`.
    pub fn for_appending(model: &Model, scope: &Scope) -> IdRemapping {
        IdRemapping {
            classes: IndexShift { from: scope.classes.start, to: model.classes.len() },
            ..IdRemapping::for_variables(scope, model.variables.len())
        }
    }

    /// Creates a remapping that leaves class ids unchanged, which suffices for expressions. `to` is
    /// the new index of the first variable of `scope`.
    pub fn for_variables(scope: &Scope, to: usize) -> IdRemapping {
        let from = scope.variables.start;
        IdRemapping { variables: IndexShift { from, to }, classes: IndexShift::default() }
    }

    pub fn remap_variable(self, id: VariableId) -> VariableId {
        VariableId::from_index(self.variables.apply(id.index()))
    }

    pub fn remap_class(self, id: ClassId) -> ClassId {
        ClassId::from_index(self.classes.apply(id.index()))
    }

    pub fn remap_expr(
        self,
        expr: &mut Expr,
        remap_expectation: &mut dyn FnMut(&mut ExpectationId),
    ) {
        match &mut expr.kind {
            ExprKind::Variable(variable) => *variable = self.remap_variable(*variable),
            ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => {
                if let PlaceRoot::Variable(variable) = &mut place.root {
                    *variable = self.remap_variable(*variable);
                }
            }
            ExprKind::Expect(id, _) => remap_expectation(id),
            _ => {}
        }
        expr.for_each_child_mut(&mut |child| self.remap_expr(child, remap_expectation));
    }

    /// Remaps the variables of `expr`, and leaves the id of any `expect` unchanged.
    pub fn remap_query(self, expr: &mut Expr) {
        self.remap_expr(expr, &mut |_| {});
    }

    pub fn remap_choice_detail(self, detail: &mut ChoiceDetail) {
        detail
            .guard
            .iter_mut()
            .chain(&mut detail.nonempty_guards)
            .for_each(|expr| self.remap_query(expr));
        for stimulus in &mut detail.stimuli {
            match stimulus {
                Stimulus::Wait(sample) => self.remap_sample(sample),
                Stimulus::Compute(_, value) => self.remap_query(value),
                Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                    draw.variable = self.remap_variable(draw.variable);
                    draw.class_overrides
                        .iter_mut()
                        .for_each(|(class, _)| *class = self.remap_class(*class));
                }
            }
        }
    }

    fn remap_sample(self, sample: &mut SampleSpec) {
        sample.expressions_mut().for_each(|expr| self.remap_query(expr));
    }

    pub fn copy_variables(
        self,
        symbols: &SymbolTable,
        scope: ScopeId,
        instance: Option<InstanceId>,
        model: &mut Model,
    ) {
        let (declared, scope) = (&symbols.declared_ir, &symbols.scopes[scope]);
        for mut variable in declared.variables[scope.variables.clone()].iter().cloned() {
            variable.instance = instance;
            variable.initial.iter_mut().for_each(|initial| self.remap_query(initial));
            for part in
                variable.distribution.iter_mut().flat_map(|distribution| &mut distribution.parts)
            {
                let first_class = self.classes.apply(part.classes.range().start);
                part.classes = IdRange::new(first_class..first_class + part.classes.len());
            }
            model.variables.push(variable);
        }
        for mut class in declared.classes[scope.classes.clone()].iter().cloned() {
            class.variable = self.remap_variable(class.variable);
            self.remap_sample(&mut class.sample);
            model.classes.push(class);
        }
        let probabilities = &declared.default_profile.classes[scope.classes.clone()];
        model.default_profile.classes.extend(probabilities);
    }
}

//! Lowers the stimuli of an event: its delay, and its drawn, computed and observed arguments.

use super::class_reference::ReferencedInput;
use super::probability::distribute_probabilities;
use crate::check::Checker;
use crate::check::diagnostics;
use crate::check::diagnostics::{describe_role, format_snippet};
use crate::check::resolve::scope::{Namespace, Resolution};
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::typeck::collection::{make_int_constant, make_len_expr};
use crate::check::typeck::ir_builder::apply_operator;
use crate::diagnostic::Diagnostic;
use crate::graph::topological;
use crate::ir::{
    Choice, ClassId, Draw, EventId, Expr, ExprKind, Id, Operator, RequirementId, SampleSpec,
    Stimulus, Transition, Type, VariableId, VariableRole,
};
use crate::syntax::ast;
use rustc_hash::{FxHashMap, FxHashSet};

/// Returns `true` if `expr` reads a free local, which is another field of the same input.
fn reads_sibling_field(expr: &Expr) -> bool {
    let (mut bound_locals, mut has_free_local) = (FxHashSet::default(), false);
    expr.walk(&mut |subexpr| match subexpr.kind {
        ExprKind::Let(local, _) | ExprKind::ForEach(local, ..) | ExprKind::ForRange(local, ..) => {
            bound_locals.insert(local);
        }
        ExprKind::Local(local) => has_free_local |= !bound_locals.contains(&local),
        _ => {}
    });
    has_free_local
}

impl Checker {
    pub fn intern_event(&mut self, name: &ast::Name) -> EventId {
        if let Some((index, _, &first_span)) = self.symbols.events.get_full(&name.text) {
            self.index.record_reference(name.span, first_span);
            return EventId::from_index(index);
        }
        self.index.define(SymbolKind::Event, name, || format!("event {}", name.text));
        EventId::from_index(self.symbols.events.insert_full(name.text.clone(), name.span).0)
    }

    pub fn intern_requirements(&mut self, names: &[ast::Name]) -> Vec<RequirementId> {
        let intern =
            |name: &ast::Name| self.symbols.requirements.insert_full(name.text.clone(), ()).0;
        let mut seen = FxHashSet::default();
        let ids = names.iter().map(intern).filter(|&index| seen.insert(index));
        ids.map(RequirementId::from_index).collect()
    }

    /// Returns the stimuli in evaluation order. `receiver_inputs` are the inputs that the receiver
    /// of a collaboration message assigns from the arguments.
    pub fn lower_stimuli(
        &mut self,
        arguments: &[ast::Argument],
        after: Option<&ast::Sample>,
        receiver_inputs: &[VariableId],
    ) -> Vec<Stimulus> {
        let mut stimuli =
            Vec::from_iter(after.map(|delay| Stimulus::Wait(Box::new(self.lower_delay(delay)))));
        let mut seen = FxHashMap::default();
        for argument in arguments {
            let (ast::Argument::Named(name, _) | ast::Argument::Computed(name, _)) = argument;
            if let Some(first_span) = seen.insert(&name.text, name.span) {
                self.report(diagnostics::build_repeated_entry_error(
                    &format!("`{}`", name.text),
                    name.span,
                    first_span,
                ));
                continue;
            }
            stimuli.extend(match argument {
                ast::Argument::Computed(_, value) => {
                    Some(self.lower_computed_argument(name, value, receiver_inputs))
                }
                ast::Argument::Named(_, restriction) => self
                    .lower_draw(name, restriction.as_ref())
                    .map(|draw| match self.symbols.declared_ir[draw.variable].role {
                        VariableRole::Input => Stimulus::Draw(draw),
                        _ => Stimulus::Observe(draw),
                    }),
            });
        }
        self.sort_by_evaluation_order(stimuli)
    }

    /// Orders `stimuli`: the delay and the draws, then the computed values, then the observed ones.
    pub fn sort_by_evaluation_order(&self, mut stimuli: Vec<Stimulus>) -> Vec<Stimulus> {
        if stimuli.len() < 2 {
            return stimuli;
        }
        stimuli.sort_by_key(|stimulus| match stimulus {
            Stimulus::Wait(_) => 0,
            Stimulus::Draw(_) => 1,
            Stimulus::Compute(..) => 2,
            Stimulus::Observe(_) => 3,
        });
        let observed = stimuli.split_off(
            stimuli.partition_point(|stimulus| !matches!(stimulus, Stimulus::Observe(_))),
        );
        let computed = stimuli.split_off(
            stimuli.partition_point(|stimulus| !matches!(stimulus, Stimulus::Compute(..))),
        );
        let mut stimuli = self.sort_by_dependency(stimuli);
        stimuli.extend(computed);
        stimuli.extend(self.sort_by_dependency(observed));
        stimuli
    }

    fn lower_computed_argument(
        &mut self,
        name: &ast::Name,
        ast_expr: &ast::Expr,
        receiver_inputs: &[VariableId],
    ) -> Stimulus {
        let receiver_input = receiver_inputs
            .iter()
            .copied()
            .find(|&variable| self.symbols.declared_ir[variable].name == name.text);
        let same_name_variable = receiver_input.or_else(|| self.find_variable(&name.text));
        let hint = same_name_variable
            .map_or(Type::Unknown, |variable| self.symbols.declared_ir[variable].ty.clone());
        let value = self.check_expr(ast_expr, &hint);
        if value.ty.is_unit() {
            self.report(
                Diagnostic::error(format!("`{}` is given no value", name.text))
                    .label(ast_expr.span, "this expression has no value"),
            );
        }
        Stimulus::Compute(name.text.clone(), value)
    }

    fn lower_draw(
        &mut self,
        name: &ast::Name,
        restriction: Option<&ast::Distribution>,
    ) -> Option<Draw> {
        let text = &name.text;
        let Some(id) = self.find_declaration(Namespace::Value, text) else {
            let mut error = self.diagnostics.build_unknown_name_error(
                "input",
                name,
                self.visible_names(Namespace::Value),
            );
            error = self.add_scope_hint(error, Namespace::Value, text);
            if error.hints.is_empty() {
                error = error.hint(format!(
                    "declare it, as in `input {text}: int {{ 0..10 }}`, or send a value: `{text} = …`"
                ));
            }
            self.diagnostics.report_unknown(text, error);
            return None;
        };
        let variable = match self.resolve_reference(id, name.span) {
            Resolution::Variable(variable)
                if matches!(
                    self.symbols.declared_ir[variable].role,
                    VariableRole::Input | VariableRole::Observed
                ) =>
            {
                variable
            }
            _ => {
                let declaration = &self.symbols.declarations[id];
                let error = Diagnostic::error(format!(
                    "{} `{text}` cannot be drawn",
                    declaration.kind_name
                ))
                .label(name.span, "only inputs and observed values can be listed")
                .label(declaration.name.span, "declared here")
                .hint(format!("to send its value, write `{text} = {text}`"));
                self.diagnostics.report_unknown(text, error);
                return None;
            }
        };
        self.symbols.variable_usage[variable.index()].is_drawn = true;
        Some(Draw {
            variable,
            class_overrides: restriction.map_or(Vec::new(), |restriction| {
                self.lower_class_restriction(variable, name, restriction)
            }),
            span: name.span,
        })
    }

    /// Returns the classes that `x { low, high }` restricts a draw to, with their probabilities.
    /// The result is empty if `restriction` names no class or an invalid one.
    fn lower_class_restriction(
        &mut self,
        variable: VariableId,
        name: &ast::Name,
        restriction: &ast::Distribution,
    ) -> Vec<(ClassId, f64)> {
        if self.symbols.declared_ir[variable].distribution.is_none()
            || restriction.entries.is_empty()
        {
            self.report(
                Diagnostic::error(format!("no class of `{}` is named", name.text))
                    .label(restriction.span, "this leaves nothing to draw from")
                    .hint(format!("write `{}` alone", name.text)),
            );
            return Vec::new();
        }
        let input = ReferencedInput { variable, field_path: Vec::new() };
        let (checkpoint, mut references) = (self.diagnostics.create_checkpoint(), Vec::new());
        self.collect_class_references(&input, restriction, &mut references);
        self.check_unique_class_references(&references);
        if self.diagnostics.has_errors_since(checkpoint) {
            return Vec::new();
        }
        references.sort_by_key(|&(class, _)| class);
        let mut class_probabilities = Vec::new();
        for part in self.symbols.declared_ir[variable].parts().to_vec() {
            let part_references = references
                .iter()
                .filter(|(class, _)| part.classes.range().contains(&class.index()));
            let (classes, declared_probabilities): (Vec<ClassId>, Vec<_>) =
                part_references.copied().unzip();
            let probabilities =
                distribute_probabilities(&declared_probabilities, &mut self.diagnostics, || {
                    format!("these classes of `{}`", part.name)
                });
            class_probabilities.extend(classes.into_iter().zip(probabilities));
        }
        class_probabilities
    }

    /// Moves each stimulus after the draws that it reads. Mutually dependent ones keep their order.
    pub fn sort_by_dependency(&self, stimuli: Vec<Stimulus>) -> Vec<Stimulus> {
        if stimuli.len() < 2 {
            return stimuli;
        }
        let draw_indices: FxHashMap<VariableId, usize> = stimuli
            .iter()
            .enumerate()
            .filter_map(|(index, stimulus)| Some((stimulus.draw()?.variable, index)))
            .collect();
        let find_dependencies = |(index, stimulus): (usize, &Stimulus)| {
            let reads = stimulus
                .expressions(&self.symbols.declared_ir)
                .into_iter()
                .flat_map(Expr::read_variables);
            let draw_dependencies =
                reads.filter_map(|variable| draw_indices.get(&variable).copied());
            draw_dependencies.filter(|&other| other != index).collect()
        };
        let dependencies: Vec<Vec<usize>> =
            stimuli.iter().enumerate().map(find_dependencies).collect();
        topological::permute_items(stimuli, &topological::sort_condensation(&dependencies))
    }

    /// Builds a guard `len(members) > 0` for each `one_of` whose collection can be evaluated before
    /// the draws and is not a literal or constant.
    pub fn build_nonempty_guards(&self, stimuli: &[Stimulus]) -> Vec<Expr> {
        let (mut guards, mut drawn_variables) = (Vec::new(), FxHashSet::default());
        for stimulus in stimuli {
            let samples: Vec<&SampleSpec> = match stimulus {
                Stimulus::Wait(sample) => vec![sample],
                Stimulus::Compute(..) => continue,
                Stimulus::Draw(draw) | Stimulus::Observe(draw) => draw
                    .possible_classes(&self.symbols.declared_ir)
                    .map(|class| &self.symbols.declared_ir[class].sample)
                    .collect(),
            };
            for sample in samples {
                if let SampleSpec::OneOf(members) = sample
                    && members.as_constant().is_none()
                    && !matches!(members.kind, ExprKind::Apply(Operator::MakeList, _))
                    && !reads_sibling_field(members)
                    && !members.read_variables().iter().any(|read| drawn_variables.contains(read))
                {
                    let operands =
                        vec![make_len_expr(members.clone()), make_int_constant(0, members.span)];
                    guards.push(apply_operator(
                        Operator::Greater,
                        operands,
                        Type::Bool,
                        members.span,
                    ));
                }
            }
            drawn_variables.extend(stimulus.draw().map(|draw| draw.variable));
        }
        guards
    }

    /// Warns about a step that sends a computed argument `x = …` and then reads the input `x`. The
    /// argument does not assign the input.
    pub fn warn_shadowed_input(&mut self, choice: &Choice, transitions: &[Transition]) {
        for stimulus in choice.stimuli() {
            let Stimulus::Compute(name, value) = stimulus else {
                continue;
            };
            let Some(input) = self.find_variable(name).filter(|&input| {
                self.symbols.declared_ir[input].role == VariableRole::Input
                    && !value.read_variables().contains(&input)
            }) else {
                continue;
            };
            let mut later_exprs = transitions
                .iter()
                .flat_map(|transition| transition.guard().into_iter().chain(transition.action()));
            if let Some(reader) = later_exprs.find(|expr| {
                expr.read_variables().contains(&input) && !expr.written_variables().contains(&input)
            }) {
                self.report(
                    Diagnostic::warning(format!(
                        "this reads the last `{name}` drawn, not the one sent"
                    ))
                    .label(reader.span, format!("`{name}` is read here"))
                    .label(value.span, "this is sent, but does not change the input")
                    .hint(format!(
                        "use the value itself, or make it a class and draw `{name} {{ … }}`"
                    )),
                );
            }
        }
    }

    fn find_variable(&self, name: &str) -> Option<VariableId> {
        match self.symbols.declarations[self.find_declaration(Namespace::Value, name)?].resolution {
            Resolution::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// Reports a guard that reads a variable that its own event sets, and returns `true` if it
    /// does. `format_fork_hint` builds the hint from the text of the guard.
    pub fn reject_early_read(
        &mut self,
        (guard, ast_expr): (&Expr, &ast::Expr),
        stimuli: &[Stimulus],
        format_fork_hint: impl FnOnce(String) -> String,
    ) -> bool {
        let reads = guard.read_variables();
        let mut draws = stimuli.iter().filter_map(Stimulus::draw);
        let Some(draw) = draws.find(|draw| reads.binary_search(&draw.variable).is_ok()) else {
            return false;
        };
        let input = &self.symbols.declared_ir[draw.variable];
        let (role_name, name) = (describe_role(input.role), &input.name);
        self.report(
            Diagnostic::error(format!(
                "this guard reads {role_name} `{name}`, which its own event sets"
            ))
            .label(guard.span, "this is evaluated before the event")
            .label(draw.span, format!("`{name}` gets its value only here"))
            .hint(format_fork_hint(format_snippet(ast_expr))),
        );
        true
    }
}

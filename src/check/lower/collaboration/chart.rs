//! Lowers a `class`, which is a flat state chart, and checks the restrictions on it.

use crate::check::lower::items::FileItem;
use crate::check::lower::template::{INVOKE, ModelTable, Template};
use crate::check::resolve::scope::{NameMap, TOP_LEVEL_SCOPE};
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::{Checker, diagnostics};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::syntax::ast::ItemKind;
use std::sync::Arc;

pub type ChartMap = NameMap<StateChart>;

pub struct StateChart {
    pub template: Template,
    /// An enum whose variants are the template's states.
    pub state_type: Type,
    /// The record that tests set up and compare: the state, followed by the `var`s.
    pub snapshot_type: Type,
    /// The variables of the class that are declared with `var`.
    pub variables: Vec<VariableId>,
    /// 1 − Σp over the asynchronous transitions `* -> … @ p`.
    synchronous_probability: f64,
}

impl Checker {
    pub fn lower_classes(&mut self, items: &[FileItem], models: &ModelTable) -> ChartMap {
        let mut charts = ChartMap::default();
        for FileItem { file, item } in items {
            let ItemKind::Class(class) = &item.kind else {
                continue;
            };
            let name = &class.name;
            self.index
                .define_item(SymbolKind::Model, name, item, || format!("class {}", name.text));
            let mut template = self.lower_model_declarations(class, item.span, *file, models);
            template.is_class = true;
            self.lower_transitions(&mut template, class.items.clone());
            let chart = self.build_state_chart(template);
            self.enter_scope(TOP_LEVEL_SCOPE);
            match charts.get(&name.text) {
                Some(first_chart) => self.report(diagnostics::build_duplicate_declaration_error(
                    "class",
                    name,
                    first_chart.template.name.span,
                )),
                None => drop(charts.insert(name.text.clone(), chart)),
            }
        }
        charts
    }

    fn build_state_chart(&mut self, template: Template) -> StateChart {
        self.check_chart_structure(&template);
        self.reject_reserved_output_names(&template);
        let scope_variables =
            self.symbols.scopes[template.scope].variables.clone().map(VariableId::from_index);
        let variables: Vec<VariableId> = scope_variables
            .filter(|&id| self.symbols.declared_ir[id].role == VariableRole::Var)
            .collect();
        let name = template.name.text.clone();
        let state_type = Type::Enum(Arc::new(EnumType {
            name: format!("{name} state").into(),
            variants: template.states.keys().cloned().collect(),
        }));
        let mut fields = vec![("state".into(), state_type.clone())];
        let mut field_spans = NameMap::from_iter([("state".into(), crate::source::Span::DUMMY)]);
        for &id in &variables {
            let Variable { name, ty, span, .. } = self.symbols.declared_ir[id].clone();
            // Tests compare the variable, so it counts as read even if the chart never reads it.
            self.symbols.variable_usage[id.index()].read_count += 1;
            if field_spans.insert(name.clone(), span).is_some() && name == "state" {
                self.report(
                    Diagnostic::error("a class cannot have a variable `state`")
                        .label(span, "this name is reserved for an object's state")
                        .hint("rename it"),
                );
            }
            fields.push((name, ty));
        }
        let snapshot_type = Type::Record(Arc::new(RecordType { name, fields }));
        self.add_members(
            &state_type,
            template.states.iter().map(|(name, state)| (name.clone(), state.span)).collect(),
        );
        self.add_members(&snapshot_type, field_spans);
        let choice_probabilities =
            template.table.choices.iter().zip(&template.table.choice_probabilities);
        let asynchronous = choice_probabilities.filter(|(choice, _)| choice.is_asynchronous());
        StateChart {
            synchronous_probability: (1.0
                - asynchronous.map(|(_, probability)| probability).sum::<f64>())
            .max(0.0),
            template,
            state_type,
            snapshot_type,
            variables,
        }
    }

    fn reject_reserved_output_names(&mut self, template: &Template) {
        for id in self.symbols.scopes[template.scope].variables.clone() {
            let Variable { name, role, span, .. } = &self.symbols.declared_ir.variables[id];
            if *role == VariableRole::Output && matches!(name.as_str(), "before" | "after") {
                let error = Diagnostic::error(format!("a class cannot have an output `{name}`"))
                    .label(
                        *span,
                        format!("this name is reserved for an object's state {name} a message"),
                    )
                    .hint("rename it");
                self.report(error);
            }
        }
    }

    /// Rejects composite states, transitions that no message triggers, and a class without states.
    fn check_chart_structure(&mut self, template: &Template) {
        for composite in &template.composites {
            self.report(
                Diagnostic::error("a class's state chart must be flat")
                    .label(
                        template.states[composite.state.index()].span,
                        "this has states inside it",
                    )
                    .hint("declare the inner states in the class itself"),
            );
        }
        for choice in
            template.table.choices.iter().filter(|choice| {
                choice.event.is_none() && choice.source != ChoiceSource::State(INVOKE)
            })
        {
            self.report(
                Diagnostic::error("a transition of a class needs an event")
                    .label(choice.span, "no message can cause this")
                    .hint("name the message with `on …`"),
            );
        }
        if template.states.len() == 2 && !template.is_incomplete {
            let name = &template.name;
            self.report(
                Diagnostic::error(format!("class `{}` has no states", name.text))
                    .label(name.span, "an object of it could not be set up")
                    .hint(
                        "declare them; an object without states needs no class, as in `object log`",
                    ),
            );
        }
    }
}

impl StateChart {
    pub fn guards(&self) -> impl Iterator<Item = &Expr> {
        let branch_guards = self.template.table.transitions.iter().filter_map(Transition::guard);
        self.template.table.choices.iter().flat_map(Choice::conditions).chain(branch_guards)
    }

    /// Returns the actions of the transitions, and the `entry` and `exit` actions of the states.
    pub fn actions(&self) -> impl Iterator<Item = &Expr> {
        let hook_actions = self.hooks().flat_map(|hooks| hooks.entry.iter().chain(&hooks.exit));
        self.template.table.transitions.iter().filter_map(Transition::action).chain(hook_actions)
    }

    /// Returns the expressions of the `after` clauses.
    pub fn delay_exprs(&self) -> impl Iterator<Item = &Expr> {
        let stimuli = self.template.table.choices.iter().flat_map(Choice::stimuli);
        let samples = stimuli.filter_map(|stimulus| match stimulus {
            Stimulus::Wait(sample) => Some(sample),
            _ => None,
        });
        samples.flat_map(|sample| sample.expressions())
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hooks> {
        self.template.states.values().filter_map(|state| state.hooks.as_deref())
    }

    /// Returns the states in which an object can be set up: the declared states, and `Invoke` if it
    /// has a transition with an event.
    pub fn start_states(&self) -> impl Iterator<Item = StateId> + use<> {
        let has_constructor =
            self.template.table.choices.iter().any(|choice| {
                choice.source == ChoiceSource::State(INVOKE) && choice.event.is_some()
            });
        (usize::from(!has_constructor)..self.template.states.len() - 1).map(StateId::from_index)
    }

    /// Returns the probability of a choice in one step. A state's own choices are scaled to the
    /// remainder that the asynchronous ones leave.
    pub fn compute_step_probability(&self, choice_index: usize) -> f64 {
        let table = &self.template.table;
        let declared_probability = table.choice_probabilities[choice_index];
        if table.choices[choice_index].is_asynchronous() {
            declared_probability
        } else {
            declared_probability * self.synchronous_probability
        }
    }

    /// Returns the choices of `state` on `event` with their indices, including asynchronous ones
    /// unless `state` is `Invoke` or `End`. The result is empty if `event` is `None`.
    pub fn find_choices(
        &self,
        event: Option<EventId>,
        state: StateId,
    ) -> impl Iterator<Item = (usize, &Choice)> {
        let is_inner_state = state != INVOKE && state != self.template.end();
        let applies = move |choice: &Choice| {
            choice.source == ChoiceSource::State(state)
                || (choice.is_asynchronous() && is_inner_state)
        };
        self.template
            .table
            .choices
            .iter()
            .enumerate()
            .filter(move |(_, choice)| event.is_some() && choice.event == event && applies(choice))
    }
}

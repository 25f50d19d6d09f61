//! Lowers a collaboration's objects: their variables, their setup steps and the final inspection.

use super::chart::{ChartMap, StateChart};
use super::initial_snapshots::{SnapshotFinder, StateSnapshots, list_consulted_variables};
use super::top_level_values::InitialValues;
use super::{CollaborationBuilder, PLACEHOLDER_END, PendingChoice, make_assignment};
use crate::check::diagnostics;
use crate::check::lower::id_remapping::IdRemapping;
use crate::check::resolve::scope::{NameMap, Namespace, Resolution, TOP_LEVEL_SCOPE};
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::resolve::symbol_table::VariableUsage;
use crate::check::typeck::collection::make_field_access;
use crate::check::typeck::ir_builder::{apply_operator, make_constant, make_statement};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::source::Span;
use crate::syntax::ast::{self, Member, MemberKind};
use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashSet;

pub type ObjectMap<'a> = NameMap<CollaborationObject<'a>>;

#[derive(Clone)]
pub struct CollaborationObject<'a> {
    pub name: ast::Name,
    /// `None` if the object has no state chart.
    pub modal: Option<ModalObject<'a>>,
}

/// An object with a state chart. Its *snapshot* is a record of its state and its `var`s.
#[derive(Clone, Copy)]
pub struct ModalObject<'a> {
    pub chart: &'a StateChart,
    /// Maps the variables of the class to those of the object.
    pub remapping: IdRemapping,
    pub state: VariableId,
    /// The input from which the initial snapshot is drawn.
    setup_input: VariableId,
    /// The outputs that hold the snapshot before and after a message.
    pub before: VariableId,
    pub after: VariableId,
}

impl<'a> CollaborationBuilder<'a> {
    pub(super) fn add_objects(&mut self, members: &[Member], charts: &'a ChartMap) {
        for member in members {
            let MemberKind::Object(name, class) = &member.kind else {
                continue;
            };
            let detail = || {
                format!(
                    "object {}{}",
                    name.text,
                    class.as_ref().map_or(String::new(), |class| format!(": {}", class.text))
                )
            };
            if let Some(symbol) =
                self.checker.index.define(SymbolKind::Variable(VariableRole::Var), name, detail)
            {
                (symbol.doc, symbol.full_span) = (member.doc.clone(), member.span);
            }
            if let Some(first_object) = self.objects.get(&name.text) {
                self.checker.report(diagnostics::build_duplicate_declaration_error(
                    "object",
                    name,
                    first_object.name.span,
                ));
                continue;
            }
            let chart = class.as_ref().and_then(|class| self.resolve_class(class, charts));
            let modal = chart.map(|chart| self.add_modal_object(name, chart));
            self.objects
                .insert(name.text.clone(), CollaborationObject { name: name.clone(), modal });
        }
    }

    /// Lets conditions and arguments read `object.state` and `object.variable`.
    pub(super) fn bind_object_names(&mut self) {
        for CollaborationObject { name, modal } in self.objects.values() {
            if let Some(modal) = modal {
                let snapshot = self.make_snapshot_expr(modal, name.span);
                self.checker.context.locals.bind_alias(name.clone(), snapshot);
            }
        }
    }

    /// Adds a setup step for each modal object, and returns the state after these steps.
    /// `message_exprs` are the expressions that the collaboration's messages depend on.
    pub(super) fn set_up_objects(
        &mut self,
        mut current_state: StateId,
        message_exprs: &[Expr],
    ) -> StateId {
        let mut snapshots_by_class: NameMap<Vec<StateSnapshots>> = NameMap::default();
        for CollaborationObject { name, modal } in self.objects.clone().into_values() {
            let (Some(modal), span) = (modal, name.span) else {
                continue;
            };
            let class_entry = snapshots_by_class.entry(modal.chart.template.name.text.clone());
            let initial_snapshots = class_entry
                .or_insert_with(|| self.find_initial_snapshots(modal.chart, message_exprs));
            self.add_setup_classes(&modal, initial_snapshots);
            let fields = self.list_snapshot_variables(&modal).into_iter().enumerate();
            let assignments = fields.map(|(field, variable)| {
                make_assignment(
                    variable,
                    make_field_access(self.make_variable_read(modal.setup_input, span), field),
                )
            });
            let action = make_statement(ExprKind::Block(assignments.collect()), span);
            let draw = Stimulus::Draw(Draw {
                variable: modal.setup_input,
                class_overrides: Vec::new(),
                span,
            });
            current_state =
                self.add_setup_step(current_state, &name.text, draw, Some(action), span);
        }
        current_state
    }

    /// Adds the final step, which compares the snapshots of all modal objects with the system's,
    /// because a message must modify only its receiver.
    pub(super) fn add_inspection_step(&mut self, current_state: StateId, span: Span) {
        let modal_objects = self.objects.values().filter_map(|object| object.modal.as_ref());
        let expected: Vec<Expr> = modal_objects
            .map(|modal| make_assignment(modal.after, self.make_snapshot_expr(modal, span)))
            .collect();
        self.set_state_name(current_state, "done");
        let mut pending =
            PendingChoice::new(current_state, PLACEHOLDER_END, TransitionRole::Continue, span)
                .with_action(Some(make_statement(ExprKind::Block(expected), span)));
        pending.event = Some(self.intern_implicit_event("inspect"));
        self.add_choice(pending);
    }

    pub(super) fn make_snapshot_expr(&self, modal: &ModalObject, span: Span) -> Expr {
        let fields = self
            .list_snapshot_variables(modal)
            .into_iter()
            .map(|variable| self.make_variable_read(variable, span));
        apply_operator(
            Operator::MakeTuple,
            fields.collect(),
            modal.chart.snapshot_type.clone(),
            span,
        )
    }

    /// Adds a variable to the collaboration's scope. A `var` is initialized to the default value of
    /// its type.
    pub(super) fn add_variable(
        &mut self,
        name: CompactString,
        role: VariableRole,
        ty: Type,
        span: Span,
    ) -> VariableId {
        let initial = (role == VariableRole::Var)
            .then(|| make_constant(ty.default_value(), ty.clone(), span));
        self.push_generated_variable(Variable {
            name,
            role,
            ty,
            instance: None,
            initial,
            distribution: None,
            tolerance: None,
            is_held: false,
            span,
        })
    }

    fn list_snapshot_variables(&self, modal: &ModalObject) -> Vec<VariableId> {
        let object_variables =
            modal.chart.variables.iter().map(|&variable| modal.remapping.remap_variable(variable));
        [modal.state].into_iter().chain(object_variables).collect()
    }

    fn resolve_class(&mut self, class: &ast::Name, charts: &'a ChartMap) -> Option<&'a StateChart> {
        let chart = charts.get(&class.text);
        match chart {
            Some(chart) => {
                self.checker.index.record_reference(class.span, chart.template.name.span)
            }
            None => {
                let error = self.checker.diagnostics.build_unknown_name_error(
                    "class",
                    class,
                    charts.keys(),
                );
                self.checker.diagnostics.report_unknown(&class.text, error);
            }
        }
        self.template.is_incomplete |= chart.is_none_or(|chart| chart.template.is_incomplete);
        chart
    }

    fn add_modal_object(&mut self, name: &ast::Name, chart: &'a StateChart) -> ModalObject<'a> {
        let remapping = self.copy_variables(name, chart);
        let mut add_variable = |suffix: &str, role, ty: &Type| {
            self.add_variable(format_compact!("{}{suffix}", name.text), role, ty.clone(), name.span)
        };
        ModalObject {
            chart,
            remapping,
            state: add_variable(".state", VariableRole::Var, &chart.state_type),
            setup_input: add_variable("", VariableRole::Input, &chart.snapshot_type),
            before: add_variable(".before", VariableRole::Output, &chart.snapshot_type),
            after: add_variable(".after", VariableRole::Output, &chart.snapshot_type),
        }
    }

    /// Returns each state in which an object can be set up, with snapshots that satisfy its
    /// invariant. A state for which none is found is omitted. It is also reported, unless its
    /// invariant reads a top-level `var` and another state has snapshots. The result is empty after
    /// an earlier error.
    fn find_initial_snapshots(
        &mut self,
        chart: &StateChart,
        message_exprs: &[Expr],
    ) -> Vec<StateSnapshots> {
        let (template, mut initial_snapshots) = (&chart.template, Vec::new());
        if !self.checker.diagnostics.has_errors() {
            let input_classes = &self.checker.symbols.declared_ir.classes
                [self.checker.symbols.scopes[template.scope].classes.clone()];
            let external_exprs: Vec<&Expr> = message_exprs
                .iter()
                .chain(input_classes.iter().flat_map(|class| class.sample.expressions()))
                .collect();
            let externally_relevant = self.find_externally_relevant_variables(chart, message_exprs);
            let variables = self.checker.symbols.scopes[TOP_LEVEL_SCOPE].variables.clone();
            let top_level = InitialValues::new(
                &self.checker.symbols.declared_ir,
                variables.map(VariableId::from_index),
            );
            let finder = SnapshotFinder::new(
                &self.checker.symbols.declared_ir,
                chart,
                &top_level,
                &external_exprs,
                externally_relevant,
            );
            for state in chart.start_states() {
                let entry = finder.find_snapshots(state);
                self.collaboration.has_sampled_initial_values |= !entry.is_exhaustive;
                initial_snapshots.push(entry);
            }
            if initial_snapshots.iter().any(|entry| !entry.snapshots.is_empty()) {
                initial_snapshots.retain(|StateSnapshots { state, snapshots, .. }| {
                    !snapshots.is_empty() || !finder.depends_on_top_level(*state)
                });
            }
        }
        for StateSnapshots { state, .. } in
            initial_snapshots.extract_if(.., |entry| entry.snapshots.is_empty())
        {
            let invariants =
                template.states[state.index()].hooks.iter().flat_map(|hooks| &hooks.invariants);
            let error = Diagnostic::error(format!(
                "no values were found that meet the invariant of `{}`",
                template.state_name(state)
            ));
            self.checker.report(
                invariants
                    .fold(error, |error, invariant| {
                        error.label(invariant.span, "no initial snapshot satisfies this")
                    })
                    .hint("if it can be met, give the variables initial values that meet it"),
            );
        }
        self.template.is_incomplete |= initial_snapshots.is_empty();
        initial_snapshots
    }

    /// Returns the variables through which `chart` may affect control flow outside it: those that
    /// messages read from any of its objects, the top-level ones that are read for more than their
    /// own update, and those that determine delays.
    fn find_externally_relevant_variables(
        &self,
        chart: &StateChart,
        message_exprs: &[Expr],
    ) -> Vec<VariableId> {
        let modal_objects = || self.objects.values().filter_map(|object| object.modal);
        let bounds = self
            .checker
            .symbols
            .declared_ir
            .classes
            .iter()
            .flat_map(|class| class.sample.expressions());
        let read_variables: FxHashSet<VariableId> = message_exprs
            .iter()
            .chain(bounds)
            .flat_map(Expr::read_variables)
            .chain(modal_objects().flat_map(|modal| list_consulted_variables(modal.chart)))
            .collect();
        let is_read = |id: &VariableId| {
            modal_objects()
                .filter(|modal| std::ptr::eq(modal.chart, chart))
                .any(|modal| read_variables.contains(&modal.remapping.remap_variable(*id)))
        };
        let top_level = self.checker.symbols.scopes[TOP_LEVEL_SCOPE].variables.clone();
        chart
            .variables
            .iter()
            .copied()
            .filter(is_read)
            .chain(top_level.map(VariableId::from_index).filter(|id| read_variables.contains(id)))
            .chain(self.find_delay_variables(message_exprs))
            .collect()
    }

    /// Returns the variables that the classes' delays read; empty if no expression reads the clock.
    fn find_delay_variables(&self, message_exprs: &[Expr]) -> Vec<VariableId> {
        let charts = || self.objects.values().filter_map(|object| Some(object.modal?.chart));
        let bounds = self
            .checker
            .symbols
            .declared_ir
            .classes
            .iter()
            .flat_map(|class| class.sample.expressions());
        let mut readers = message_exprs
            .iter()
            .chain(bounds)
            .chain(charts().flat_map(|chart| chart.guards().chain(chart.actions())));
        let is_timed = readers.any(Expr::reads_clock);
        let delay_exprs = charts().filter(|_| is_timed).flat_map(StateChart::delay_exprs);
        delay_exprs.flat_map(Expr::read_variables).collect()
    }

    /// Gives the setup input one equivalence class for each state in `initial_snapshots`, so that a
    /// profile can set the probability of starting in that state.
    fn add_setup_classes(&mut self, modal: &ModalObject, initial_snapshots: &[StateSnapshots]) {
        let (chart, first_class) = (modal.chart, self.checker.symbols.declared_ir.classes.len());
        for StateSnapshots { state, snapshots, .. } in initial_snapshots {
            let span = chart.template.states[state.index()].span;
            let list = make_constant(
                Value::list(snapshots.iter().cloned()),
                crate::check::typeck::types::make_list(chart.snapshot_type.clone()),
                span,
            );
            let name = chart.template.state_name(*state).into();
            self.push_class(
                Class {
                    name,
                    is_named: true,
                    variable: modal.setup_input,
                    part: 0,
                    sample: SampleSpec::OneOf(list),
                    span,
                },
                1.0 / initial_snapshots.len() as f64,
            );
        }
        let classes = IdRange::new(first_class..self.checker.symbols.declared_ir.classes.len());
        let setup_input = &mut self.checker.symbols.declared_ir[modal.setup_input];
        let parts = vec![InputPart {
            name: setup_input.name.clone(),
            field_path: Vec::new(),
            local: None,
            classes,
        }];
        setup_input.distribution = Some(Distribution { parts, constructor: None });
        self.declare_input(modal.setup_input);
    }

    fn copy_variables(&mut self, object: &ast::Name, chart: &StateChart) -> IdRemapping {
        let remapping = IdRemapping::for_appending(
            &self.checker.symbols.declared_ir,
            &self.checker.symbols.scopes[chart.template.scope],
        );
        let mut copies = Model::default();
        remapping.copy_variables(&self.checker.symbols, chart.template.scope, None, &mut copies);
        for mut variable in copies.variables {
            let parts =
                variable.distribution.iter_mut().flat_map(|distribution| &mut distribution.parts);
            for name in parts.map(|part| &mut part.name).chain([&mut variable.name]) {
                *name = format_compact!("{}.{name}", object.text);
            }
            if variable.role == VariableRole::Var {
                variable.initial = Some(make_constant(
                    variable.ty.default_value(),
                    variable.ty.clone(),
                    variable.span,
                ));
            }
            let (is_drawn, id) =
                (variable.distribution.is_some(), self.push_generated_variable(variable));
            if is_drawn {
                self.declare_input(id);
            }
        }
        copies
            .classes
            .into_iter()
            .zip(copies.default_profile.classes)
            .for_each(|(class, probability)| self.push_class(class, probability));
        remapping
    }

    /// Declares `input` in the current scope, so that a profile can refer to it.
    fn declare_input(&mut self, input: VariableId) {
        let Variable { name, span, .. } = &self.checker.symbols.declared_ir[input];
        self.checker.add_declaration(
            Namespace::Value,
            "object",
            &ast::Name { text: name.clone(), span: *span },
        );
        self.checker
            .symbols
            .declarations
            .last_mut()
            .into_iter()
            .for_each(|declaration| declaration.resolution = Resolution::Variable(input));
    }

    /// Adds a variable that the source does not declare, and that is therefore never reported as
    /// unused.
    fn push_generated_variable(&mut self, variable: Variable) -> VariableId {
        let usage =
            VariableUsage { read_count: 1, first_write: Some(variable.span), is_drawn: true };
        self.checker.symbols.push_variable(self.checker.context.scope, variable, usage)
    }

    fn push_class(&mut self, class: Class, probability: f64) {
        let checker = &mut *self.checker;
        checker.symbols.class_definitions.push(class.span);
        checker.symbols.declared_ir.classes.push(class);
        checker.symbols.declared_ir.default_profile.classes.push(probability);
        checker.symbols.scopes[checker.context.scope].classes.end =
            checker.symbols.declared_ir.classes.len();
    }
}

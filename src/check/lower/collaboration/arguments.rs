//! Binds a message's arguments to the inputs that the receiving transition lists.
//!
//! Such an input is not drawn. It is assigned at the start of the action, and expressions that are
//! evaluated earlier have the argument substituted for it.

use super::chart::StateChart;
use super::{CollaborationBuilder, make_assignment};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::syntax::ast;
use crate::text::find_closest_name;

/// The message being lowered.
pub struct MessageContext<'a> {
    pub index: usize,
    pub event: EventId,
    pub stimuli: Vec<Stimulus>,
    pub ast_message: &'a ast::Message,
    pub next_state: StateId,
}

pub struct ArgumentBindings {
    /// Each input with its argument.
    arguments: Vec<(VariableId, Expr)>,
    /// The statements that assign the arguments to the inputs.
    pub assignments: Vec<Expr>,
}

impl ArgumentBindings {
    /// Replaces each read of a bound input in `expr` with its argument.
    pub fn substitute(&self, expr: &mut Expr) {
        let argument = match expr.kind {
            ExprKind::Variable(variable) => {
                self.arguments.iter().find(|(input, _)| *input == variable)
            }
            _ => None,
        };
        match argument {
            Some((_, argument)) => expr.kind = argument.kind.clone(),
            None => expr.for_each_child_mut(&mut |child| self.substitute(child)),
        }
    }
}

impl CollaborationBuilder<'_> {
    /// Returns the inputs that are listed by the transitions of `chart` on `event`.
    pub(super) fn list_event_inputs(
        &self,
        chart: &StateChart,
        event: &ast::Name,
    ) -> Vec<VariableId> {
        let event = self.checker.symbols.events.get_index_of(&event.text).map(EventId::from_index);
        let choices = chart.template.table.choices.iter();
        let draws = choices.filter(|choice| choice.event == event).flat_map(Choice::draws);
        let listed_variables = draws.map(|draw| draw.variable);
        listed_variables
            .filter(|&id| self.checker.symbols.declared_ir[id].role == VariableRole::Input)
            .collect()
    }

    /// Merges the message's stimuli into `stimuli`, those of the receiving transition, and removes
    /// the draws that arguments replace. Returns the bindings of those arguments to their inputs.
    pub(super) fn bind_arguments(
        &mut self,
        context: &MessageContext,
        stimuli: &mut Vec<Stimulus>,
    ) -> ArgumentBindings {
        self.reject_duplicate_arguments(context, stimuli);
        let mut arguments = Vec::new();
        stimuli.retain(|stimulus| {
            let Some(draw) = stimulus.draw() else {
                return true;
            };
            // The message and the transition may both list a top-level input.
            let mut draws = context.stimuli.iter().filter_map(Stimulus::draw);
            if let Some(sent) = draws.find(|sent| sent.variable == draw.variable) {
                self.reject_unlisted_classes(draw, sent);
                return false;
            }
            let Some(argument) = self.coerce_argument(context, draw.variable) else {
                return true;
            };
            let unrestricted_draw =
                Draw { variable: draw.variable, class_overrides: Vec::new(), span: argument.span };
            self.reject_unlisted_classes(draw, &unrestricted_draw);
            arguments.push((draw.variable, argument));
            false
        });
        let bindings =
            ArgumentBindings { assignments: self.build_assignments(&arguments), arguments };
        for stimulus in stimuli.iter_mut() {
            match stimulus {
                Stimulus::Wait(sample) => {
                    sample.expressions_mut().for_each(|expr| bindings.substitute(expr))
                }
                Stimulus::Compute(_, value) => bindings.substitute(value),
                Stimulus::Draw(_) | Stimulus::Observe(_) => {}
            }
        }
        *stimuli = self.checker.sort_by_evaluation_order([&context.stimuli[..], stimuli].concat());
        for (input, argument) in &bindings.arguments {
            self.reject_stale_reads(*input, argument, stimuli);
        }
        bindings
    }

    fn coerce_argument(&mut self, context: &MessageContext, input: VariableId) -> Option<Expr> {
        let Variable { name, role, ty, span, .. } = self.checker.symbols.declared_ir[input].clone();
        if role != VariableRole::Input {
            return None;
        }
        // The name of an object's input is prefixed with the object's name.
        let name = name.rsplit('.').next()?;
        let Some(argument) = self.find_argument(context, name) else {
            self.warn_misspelled_argument(context, name);
            return None;
        };
        let argument = match argument.as_constant() {
            Some(&Value::Int(integer)) => {
                self.checker.check_integer_literal(integer.into(), &ty, argument.span)
            }
            _ => argument,
        };
        Some(self.checker.coerce_expr(argument, None, &ty, span))
    }

    fn find_argument(&self, context: &MessageContext, name: &str) -> Option<Expr> {
        context.stimuli.iter().find_map(|sent| match sent {
            Stimulus::Compute(argument_name, value) if argument_name == name => Some(value.clone()),
            Stimulus::Draw(draw)
                if self.checker.symbols.declared_ir[draw.variable].name == name =>
            {
                Some(self.make_variable_read(draw.variable, draw.span))
            }
            _ => None,
        })
    }

    /// Rejects a name that both the message and the receiving transition give a value, because the
    /// system receives one value for each name.
    fn reject_duplicate_arguments(&mut self, context: &MessageContext, stimuli: &[Stimulus]) {
        for stimulus in stimuli {
            if let Stimulus::Compute(name, value) = stimulus
                && let Some(argument) = self.find_argument(context, name)
                && self.reported.insert("duplicate argument", argument.span)
            {
                self.checker.report(
                    Diagnostic::error(format!("this message would send `{name}` twice"))
                        .label(argument.span, "the message gives this value")
                        .label(value.span, "the receiving transition gives this one")
                        .hint("remove one of them"),
                );
            }
        }
    }

    /// Builds a parallel assignment: an argument that reads the input of an earlier argument is
    /// first spilled to a local.
    fn build_assignments(&mut self, arguments: &[(VariableId, Expr)]) -> Vec<Expr> {
        let (mut statements, mut assignments) = (Vec::new(), Vec::new());
        for (index, (input, argument)) in arguments.iter().enumerate() {
            let reads = argument.read_variables();
            let value = if arguments[..index].iter().any(|(earlier, _)| reads.contains(earlier)) {
                self.checker.spill_to_local(argument.clone(), &mut statements)
            } else {
                argument.clone()
            };
            assignments.push(make_assignment(*input, value));
        }
        statements.extend(assignments);
        statements
    }

    /// Rejects the argument `sent` if it may be outside the equivalence classes that the receiver's
    /// draw `listed` allows. `on m(x { low })` restricts only draws, so the transition would accept
    /// any `x` that it is sent.
    fn reject_unlisted_classes(&mut self, listed: &Draw, sent: &Draw) {
        let declared = &self.checker.symbols.declared_ir;
        let allowed = Vec::from_iter(listed.possible_classes(declared));
        let input = &declared[listed.variable];
        if input.role == VariableRole::Input
            && !sent.possible_classes(declared).all(|class| allowed.contains(&class))
            && self.reported.insert("classes", sent.span)
        {
            let error = Diagnostic::error(format!("`{}` cannot take this argument", input.name))
                .label(sent.span, "this may be of another class")
                .label(listed.span, "the receiver lists only some classes")
                .hint("send no value and let the receiver draw one, or distinguish the values with a fork");
            self.checker.report(error);
        }
    }

    /// Rejects an `argument` that reads a value observed in the same step, and a draw that reads
    /// `input`. The input is assigned only after all draws and observations.
    fn reject_stale_reads(&mut self, input: VariableId, argument: &Expr, stimuli: &[Stimulus]) {
        let (declared, reads) = (&self.checker.symbols.declared_ir, argument.read_variables());
        let find_error = |stimulus: &Stimulus| {
            let draw = stimulus.draw()?;
            let (name, drawn_name) = (&declared[input].name, &declared[draw.variable].name);
            let error = Diagnostic::error(format!("`{name}` cannot take this argument"));
            if matches!(stimulus, Stimulus::Observe(_)) && reads.contains(&draw.variable) {
                return Some(
                    error
                        .label(argument.span, format!("this reads the last `{drawn_name}`"))
                        .label(draw.span, "the same message replaces that")
                        .hint("keep the last value in a variable of the class, and send that"),
                );
            }
            let bounds = stimulus.expressions(declared);
            let bound = bounds.into_iter().find(|bound| bound.read_variables().contains(&input))?;
            Some(
                error
                    .label(argument.span, "this is assigned after the draws")
                    .label(bound.span, format!("`{drawn_name}` is drawn from it"))
                    .hint("send both values as arguments, or neither"),
            )
        };
        if let Some(error) = stimuli.iter().find_map(find_error)
            && self.reported.insert("stale", argument.span)
        {
            self.checker.report(error);
        }
    }

    fn warn_misspelled_argument(&mut self, context: &MessageContext, input: &str) {
        for ast::Argument::Named(name, _) | ast::Argument::Computed(name, _) in
            &context.ast_message.event.arguments
        {
            if find_closest_name(&name.text, [input]).is_some()
                && self.reported.insert("misspelled argument", name.span)
            {
                self.checker.report(
                    Diagnostic::warning(format!(
                        "the receiver has no input `{}`, and draws its own `{input}`",
                        name.text
                    ))
                    .label(name.span, "this is sent, and the model makes no use of it")
                    .hint(format!("did you mean `{input}`?")),
                );
            }
        }
    }
}

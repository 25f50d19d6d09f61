//! Applies the stimuli of a step: advances the clock, draws the inputs and binds observed values.

use super::program::{StimulusCode, find_max_number};
use super::step_choice::Firing;
use super::{
    DecisionSource, InputRequest, Machine, Program, Step, StepDetail, SystemUnderTest, Trace,
    Weighted,
};
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::ir::*;

/// The accumulated effect of the stimuli that the current step has applied.
struct StimulusState {
    /// The clock before the step.
    start_time: i64,
    has_waited: bool,
    /// The observed variables that the system under test must report.
    requested_variables: Vec<VariableId>,
}

impl Machine<'_> {
    pub(super) fn apply_stimuli(
        &mut self,
        firings: &[Firing],
        decisions: &mut dyn DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let (model, program) = (self.model, self.program);
        let mut stimulus_state = StimulusState {
            start_time: self.frame.now,
            has_waited: false,
            requested_variables: std::mem::take(&mut self.scratch.observed),
        };
        stimulus_state.requested_variables.clear();
        if program.stimulus_order.has_dependencies(firings) {
            for stimulus in program.stimulus_order.sort_stimuli(model, firings) {
                self.apply_stimulus(stimulus, true, &mut stimulus_state, decisions, trace)?;
            }
        } else {
            for (firing_index, &Firing { choice, .. }) in firings.iter().enumerate() {
                for stimulus_index in 0..program.choices[choice.index()].stimuli.len() {
                    self.apply_stimulus(
                        (choice, stimulus_index),
                        firing_index > 0,
                        &mut stimulus_state,
                        decisions,
                        trace,
                    )?;
                }
            }
        }
        if stimulus_state.has_waited {
            trace.details.push(StepDetail::Wait(self.frame.now - stimulus_state.start_time));
        }
        if !stimulus_state.requested_variables.is_empty() {
            self.bind_observed_values(
                firings,
                &stimulus_state.requested_variables,
                decisions,
                system,
                trace,
            )?;
        }
        self.scratch.observed = stimulus_state.requested_variables;
        Ok(())
    }

    /// Applies one stimulus of `choice`. `may_be_shared` is `true` if another region may already
    /// have sent a value under the same name.
    #[inline(always)]
    fn apply_stimulus(
        &mut self,
        (choice, stimulus_index): (ChoiceId, usize),
        may_be_shared: bool,
        stimulus_state: &mut StimulusState,
        decisions: &mut dyn DecisionSource,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let (model, program) = (self.model, self.program);
        let code = &program.choices[choice.index()].stimuli[stimulus_index];
        match (&model[choice].stimuli()[stimulus_index], code) {
            (_, StimulusCode::Wait(sampler)) => {
                // The delay of every region is measured from the start of the step.
                let latest_time = std::mem::replace(&mut self.frame.now, stimulus_state.start_time);
                let delay =
                    decisions.draw_delay(&sampler.evaluate_delay_domain(&mut self.frame)?)?;
                self.advance_clock(latest_time, &delay, choice)?;
                stimulus_state.has_waited = true;
            }
            (Stimulus::Compute(name, expr), StimulusCode::Compute(code)) => {
                let value = code(&mut self.frame)?;
                if !may_be_shared
                    || !self.check_shared_argument(
                        name,
                        value.display(&expr.ty),
                        expr.span,
                        trace,
                    )?
                {
                    self.account_for_value(&value, trace)?;
                    trace.details.push(StepDetail::Computed(choice, stimulus_index as u32, value));
                }
            }
            (Stimulus::Draw(draw), _)
                if may_be_shared && self.bind_shared_input(draw, trace)? => {}
            (Stimulus::Draw(draw), _) => {
                let value = self.draw_variable(draw, decisions, trace)?;
                self.bind_variable(draw.variable, value, StepDetail::Input, trace)?;
            }
            (Stimulus::Observe(draw), _)
                if !stimulus_state.requested_variables.contains(&draw.variable) =>
            {
                stimulus_state.requested_variables.push(draw.variable)
            }
            _ => {}
        }
        Ok(())
    }

    /// Sets the clock to the later of `now + delay` and `latest_time`: if several regions wait, the
    /// event occurs after the longest delay.
    fn advance_clock(
        &mut self,
        latest_time: i64,
        delay: &Value,
        choice: ChoiceId,
    ) -> EvalResult<()> {
        let Some(end_time) = self.frame.now.checked_add(delay.as_i64().unwrap_or(0)) else {
            let overflow = Diagnostic::error("the test's clock overflows");
            return Err(overflow
                .label(self.model[choice].span, "during the delay of this transition")
                .into());
        };
        self.frame.now = latest_time.max(end_time);
        Ok(())
    }

    fn bind_observed_values(
        &mut self,
        firings: &[Firing],
        requested_variables: &[VariableId],
        decisions: &mut dyn DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let step = Step { transition: firings[0].transition, details: trace.pending_details() };
        let Some(values) = system.observe(step, requested_variables)? else {
            return self.generate_placeholders(firings, requested_variables, decisions, trace);
        };
        if decisions.always_draws_placeholders() {
            let checkpoint = (trace.details.len(), trace.value_size, self.next_placeholder);
            drop(self.generate_placeholders(firings, requested_variables, decisions, trace));
            trace.details.truncate(checkpoint.0);
            (_, trace.value_size, self.next_placeholder) = checkpoint;
        }
        let mut reported = requested_variables.iter().zip(values);
        reported.try_for_each(|(&variable, value)| {
            self.bind_variable(variable, value, StepDetail::Observed, trace)
        })
    }

    fn generate_placeholders(
        &mut self,
        firings: &[Firing],
        requested_variables: &[VariableId],
        decisions: &mut dyn DecisionSource,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let model = self.model;
        let draws = firings
            .iter()
            .flat_map(|firing| model[firing.choice].stimuli())
            .filter_map(Stimulus::draw);
        for &variable in requested_variables {
            let draw = draws.clone().find(|draw| draw.variable == variable);
            if let Some(draw) = draw.filter(|_| firings.len() > 1)
                && self.bind_shared_input(draw, trace)?
            {
                continue;
            }
            let value = match draw {
                Some(draw) if model[variable].distribution.is_some() => {
                    self.draw_variable(draw, decisions, trace)?
                }
                _ => self.create_placeholder(&model[variable].name, &model[variable].ty),
            };
            self.bind_variable(variable, value, StepDetail::Observed, trace)?;
        }
        Ok(())
    }

    fn draw_variable(
        &mut self,
        draw: &Draw,
        decisions: &mut dyn DecisionSource,
        trace: &mut Trace,
    ) -> EvalResult<Value> {
        let (program, variable) = (self.program, draw.variable);
        let code = &program.variables[variable.index()];
        let mut value = Value::None;
        for (part, slot) in self.model[variable].parts().iter().zip(&code.parts) {
            let classes = &mut self.scratch.classes;
            classes.clear();
            let allowed_classes = draw.classes(part, self.profile);
            classes.extend(allowed_classes.map(|(id, probability)| Weighted { id, probability }));
            let frame = &mut self.frame;
            let drawn = decisions.draw_input(&mut InputRequest {
                variable,
                part,
                classes,
                program,
                frame,
            })?;
            trace.details.push(StepDetail::Class(drawn.class, drawn.boundary_flags));
            match slot {
                Some(slot) if code.assemble.is_some() => self.frame.set(*slot, drawn.value),
                _ => value = drawn.value,
            }
        }
        code.assemble.as_ref().map_or(Ok(value), |assemble| assemble(&mut self.frame))
    }

    fn bind_variable(
        &mut self,
        variable: VariableId,
        value: Value,
        make_detail: fn(VariableId, Value) -> StepDetail,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        self.account_for_value(&value, trace)?;
        self.set(variable, value.clone());
        trace.details.push(make_detail(variable, value));
        Ok(())
    }

    /// Moves the next placeholder past the numbers in `value`, and charges its size to `trace`.
    fn account_for_value(&mut self, value: &Value, trace: &mut Trace) -> EvalResult<()> {
        if self.program.first_placeholder.is_some() {
            self.next_placeholder = self.next_placeholder.max(find_max_number(value) + 1);
        }
        self.charge_value_size(value, trace)
    }

    /// Returns a value of type `ty` whose numbers and strings the test has not used before.
    fn create_placeholder(&mut self, name: &str, ty: &Type) -> Value {
        let number = self.next_placeholder;
        self.next_placeholder += i64::from(ty.is_number() || *ty == Type::String);
        match ty {
            Type::Int | Type::Float | Type::Duration => make_numeric_placeholder(ty, number),
            Type::String => Value::string(format!("{name}-{number}")),
            Type::Record(record) => Value::tuple(
                record.fields.iter().map(|(name, ty)| self.create_placeholder(name, ty)),
            ),
            Type::Tuple(fields) => {
                Value::tuple(fields.iter().map(|ty| self.create_placeholder(name, ty)))
            }
            Type::List(item) => Value::list([self.create_placeholder(name, item)]),
            Type::Map(entry) => Value::map([(
                self.create_placeholder(name, &entry.0),
                self.create_placeholder(name, &entry.1),
            )]),
            Type::Optional(inner) => self.create_placeholder(name, inner),
            Type::Bool | Type::Enum(_) | Type::Unknown => ty.default_value(),
        }
    }
}

impl Program<'_> {
    /// Returns a lower bound on the placeholders of type `ty`. `None` if `ty` is not numeric, or
    /// the model needs no placeholders.
    pub fn compute_min_placeholder(&self, ty: &Type) -> Option<Value> {
        let first_number = self.first_placeholder.filter(|_| ty.is_number())?;
        Some(make_numeric_placeholder(ty, first_number))
    }
}

fn make_numeric_placeholder(ty: &Type, number: i64) -> Value {
    match ty {
        Type::Float => Value::Float(number as f64),
        Type::Duration => Value::Duration(number.saturating_mul(1000)),
        _ => Value::Int(number),
    }
}

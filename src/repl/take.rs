//! The `take` command: fires a choice that the user selects. Unspecified inputs are drawn at
//! random.

use super::stepping::StepHistory;
use super::transitions::OutgoingChoice;
use super::{CommandResult, Session, transitions};
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Step, SystemUnderTest, Weighted,
};
use crate::ir::*;
use crate::random::SeededRng;
use crate::source::Sources;
use crate::text::{format_name_list, is_same_name, pluralize};

/// The parsed form of `selector[(name = value, …)] [-> target]`.
struct TakeCommand<'a> {
    /// An event name, or the 1-based number of an outgoing choice. May be empty if `target` is
    /// given.
    selector: &'a str,
    arguments: Vec<&'a str>,
    target: Option<&'a str>,
}

/// The decisions that the arguments and the target of `take` fix.
#[derive(Default)]
struct InputOverrides {
    values: Vec<(VariableId, Value)>,
    classes: Vec<ClassId>,
    delay: Option<Value>,
    target: Option<StateId>,
}

impl Session {
    pub(super) fn take_transition(&mut self, text: &str, out: &mut String) -> CommandResult {
        let command = TakeCommand::parse(text)?;
        let outgoing_choices =
            self.with_machine(|machine, _| transitions::list_outgoing_choices(machine))?;
        let target = command.target.map(|name| self.find_state(name)).transpose()?;
        let outgoing =
            select_choice(self.project.model(), &outgoing_choices, command.selector, target)?;
        let mut overrides = InputOverrides { target, ..InputOverrides::default() };
        command.arguments.iter().try_for_each(|argument| {
            self.parse_override(outgoing.choice, argument, &mut overrides)
        })?;
        self.with_machine(|machine, mut parts| {
            let Some(enabled_move) = outgoing.enabled_move else {
                let reason =
                    transitions::explain_disabled_choice(machine, outgoing.choice, parts.sources)?;
                return Err(Diagnostic::error("the selected transition is disabled")
                    .label(machine.model()[outgoing.choice].span, reason)
                    .into());
            };
            let (model, mut history) = (machine.model(), StepHistory::new(parts.walk));
            history.record_step(machine, &mut parts, |machine, parts| {
                let mut decisions = UserDecisions {
                    model,
                    sources: parts.sources,
                    overrides: &overrides,
                    rng: parts.rng,
                };
                let mut observations = UserObservations { model, overrides: &overrides };
                parts.walk.take_new_step(machine, |machine, test| {
                    machine.fire(enabled_move, &mut decisions, &mut observations, test)
                })
            })?;
            history.print(model, parts.walk, out);
            Ok(())
        })
    }

    /// Parses `name = value`, `name = class` or `after = time` into `overrides`.
    fn parse_override(
        &mut self,
        choice: ChoiceId,
        argument: &str,
        overrides: &mut InputOverrides,
    ) -> CommandResult {
        let model = self.project.model();
        let (name, value) = argument
            .split_once('=')
            .map_or((argument, ""), |(name, value)| (name.trim(), value.trim()));
        let (instance, stimuli) = (model[choice].instance, model[choice].stimuli());
        let drawn_variables =
            || stimuli.iter().filter_map(Stimulus::draw).map(|draw| draw.variable);
        let parts = drawn_variables()
            .flat_map(|variable| model[variable].parts())
            .filter(|part| is_same_name(&part.name, name));
        if let Some(class) = parts
            .flat_map(|part| part.classes.iter())
            .find(|&class| model[class].is_named && is_same_name(&model[class].name, value))
        {
            overrides.classes.push(class);
            return Ok(());
        }
        let has_delay = stimuli.iter().any(|stimulus| matches!(stimulus, Stimulus::Wait(_)));
        match drawn_variables().find(|&variable| is_same_name(&model[variable].name, name)) {
            _ if value.is_empty() => Err(Diagnostic::error(format!("`{name}` has no value"))
                .hint("write `take EVENT(input = value)`")
                .into()),
            Some(variable) => {
                let ty = model[variable].ty.clone();
                overrides.values.push((variable, self.evaluate_text(value, instance, &ty)?));
                Ok(())
            }
            None if name == "after" && has_delay => self
                .evaluate_text(value, instance, &Type::Duration)
                .map(|delay| overrides.delay = Some(delay)),
            None => {
                let names: Vec<&str> = drawn_variables()
                    .map(|variable| model[variable].name.as_str())
                    .chain(has_delay.then_some("after"))
                    .collect();
                let note = if names.is_empty() {
                    "the transition has no inputs".into()
                } else {
                    format!("the transition takes {}", format_name_list(&names, "and"))
                };
                Err(Diagnostic::error(format!("the selected transition has no input `{name}`"))
                    .note(note)
                    .suggest(name, &names)
                    .into())
            }
        }
    }
}

impl<'a> TakeCommand<'a> {
    fn parse(text: &'a str) -> CommandResult<TakeCommand<'a>> {
        let (head, target) = match split_at_top_level(text, "->")[..] {
            [head, target] => (head, Some(target)),
            _ => (text, None),
        };
        let selector_end = match head.strip_prefix('"') {
            Some(after_quote) => {
                after_quote.find('"').map_or(head.len(), |quote_index| quote_index + 2)
            }
            None => head
                .find(|character: char| character == '(' || character.is_whitespace())
                .unwrap_or(head.len()),
        };
        let (selector, rest) =
            (head[..selector_end].trim_matches('"'), head[selector_end..].trim());
        if selector.is_empty() && target.is_none() {
            return Err(Diagnostic::error("`take` requires a transition number or an event")
                .hint("`transitions` lists them")
                .into());
        }
        let rest = rest.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(rest);
        let mut arguments = split_at_top_level(rest, ",");
        arguments.retain(|argument| !argument.is_empty());
        Ok(TakeCommand { selector, arguments, target })
    }
}

/// Splits `text` at each `separator` outside brackets and string literals, and trims the pieces.
fn split_at_top_level<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start, mut depth, mut is_quoted, mut is_escaped) =
        (Vec::new(), 0, 0, false, false);
    for (index, character) in text.char_indices() {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ if depth == 0 && text[index..].starts_with(separator) => {
                pieces.push(text[start..index].trim());
                start = index + separator.len();
            }
            _ => {}
        }
    }
    pieces.push(text[start..].trim());
    pieces
}

/// Returns the first choice that matches `name` (an event, a number, or empty for any) and
/// `target`, preferring enabled choices. Fails if there is no match, or if several enabled choices
/// match that do not synchronize on the event.
fn select_choice(
    model: &Model,
    outgoing_choices: &[OutgoingChoice],
    name: &str,
    target: Option<StateId>,
) -> CommandResult<OutgoingChoice> {
    let number = name.parse::<usize>().ok();
    let is_match = |&(index, outgoing): &(usize, &OutgoingChoice)| {
        let is_named = name.is_empty()
            || number == Some(index + 1)
            || number.is_none() && model.has_event(outgoing.choice, name);
        is_named
            && model[outgoing.choice]
                .transitions
                .iter()
                .any(|id| target.is_none_or(|target| model[id].target == target))
    };
    let mut candidates: Vec<(usize, &OutgoingChoice)> =
        outgoing_choices.iter().enumerate().filter(is_match).collect();
    if candidates.iter().any(|(_, outgoing)| outgoing.enabled_move.is_some()) {
        candidates.retain(|(_, outgoing)| outgoing.enabled_move.is_some());
    }
    // Regions synchronize on an event, so any of their choices can initiate the step.
    let region = |outgoing: &OutgoingChoice| model[model[outgoing.choice].instance].region;
    let is_synchronized = !name.is_empty()
        && candidates.windows(2).all(|pair| region(pair[0].1) != region(pair[1].1));
    match candidates[..] {
        [(_, outgoing), ..]
            if candidates.len() == 1 || is_synchronized || outgoing.enabled_move.is_none() =>
        {
            Ok(*outgoing)
        }
        [] => Err(Diagnostic::error("no outgoing transition of the current state matches")
            .note(format!(
                "`transitions` lists the {}",
                pluralize(outgoing_choices.len(), "outgoing transition")
            ))
            .suggest(
                name,
                outgoing_choices.iter().filter_map(|outgoing| model.event_name(outgoing.choice)),
            )
            .into()),
        _ => {
            let commands = format_name_list(
                candidates.iter().map(|(index, _)| format!("take {}", index + 1)),
                "or",
            );
            Err(Diagnostic::error("several outgoing transitions match")
                .hint(format!("write {commands}"))
                .into())
        }
    }
}

impl InputOverrides {
    fn find_value(&self, variable: VariableId) -> Option<&Value> {
        self.values.iter().find(|(id, _)| *id == variable).map(|(_, value)| value)
    }
}

/// Acts as the system under test, if the user supplies every observed value of the step.
struct UserObservations<'a> {
    model: &'a Model,
    overrides: &'a InputOverrides,
}

impl SystemUnderTest for UserObservations<'_> {
    fn observe(
        &mut self,
        _: Step,
        requested_variables: &[VariableId],
    ) -> EvalResult<Option<Vec<Value>>> {
        let (model, find_override) = (self.model, |id| self.overrides.find_value(id).cloned());
        let missing = requested_variables.iter().find(|&&id| find_override(id).is_none());
        // A value that has a distribution may be supplied alone, because it is then applied as a
        // draw.
        let overrides_placeholder =
            |&id: &VariableId| model[id].needs_placeholder() && find_override(id).is_some();
        match missing {
            Some(&id) if requested_variables.iter().any(overrides_placeholder) => {
                let error = Diagnostic::error(format!("`{}` has no value", model[id].name));
                Err(error.hint("specify all the observed values of this step, or none").into())
            }
            _ => Ok(requested_variables.iter().map(|&id| find_override(id)).collect()),
        }
    }
}

/// Applies `overrides`, and makes all other decisions at random.
struct UserDecisions<'a> {
    model: &'a Model,
    sources: &'a Sources,
    overrides: &'a InputOverrides,
    rng: &'a mut SeededRng,
}

impl DecisionSource for UserDecisions<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let (part, classes) = (request.part, request.classes);
        let requested_class = self
            .overrides
            .classes
            .iter()
            .find(|class| part.classes.range().contains(&class.index()));
        let requested_value = self
            .overrides
            .find_value(request.variable)
            .and_then(|input_value| part.project(input_value));
        if requested_class.is_none() && requested_value.is_none() {
            return self.rng.draw_input(request);
        }
        for class in classes.iter().map(|class| class.id) {
            match (requested_value, request.evaluate_domain(class)) {
                (Some(value), Ok(domain)) if domain.contains(value) => {
                    return Ok(DrawnInput::new(class, &domain, value.clone()));
                }
                (None, _) if requested_class == Some(&class) => {
                    return request.draw_from_class(class, |domain| domain.sample(self.rng));
                }
                _ => {}
            }
        }
        let allowed = format_name_list(
            classes.iter().map(|class| self.sources.text(self.model[class.id].span)),
            "or",
        );
        Err(Diagnostic::error(format!("`{}` cannot have that value here", part.name))
            .note(format!("it is drawn from {allowed}"))
            .into())
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        match &self.overrides.delay {
            Some(delay) if domain.contains(delay) => Ok(delay.clone()),
            Some(delay) => {
                let (min_delay, max_delay) =
                    domain.bounds().unwrap_or_else(|| (domain.nth(0), domain.nth(0)));
                let [delay, min_delay, max_delay] =
                    [delay, &min_delay, &max_delay].map(|time| time.display(&Type::Duration));
                Err(Diagnostic::error(format!(
                    "the delay {delay} is out of range for this transition"
                ))
                .note(format!("the delay must be at least {min_delay} and at most {max_delay}"))
                .into())
            }
            None => self.rng.draw_delay(domain),
        }
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let leads_to_target =
            |id: TransitionId| Some(self.model[id].target) == self.overrides.target;
        let fork = &self.model[self.model[branches[0].id].choice];
        match (
            branches.iter().position(|branch| leads_to_target(branch.id)),
            fork.transitions.iter().find(|&id| leads_to_target(id)),
        ) {
            (Some(index), _) => Ok(index),
            (None, Some(disabled_branch)) => Err(Diagnostic::error("that branch is disabled")
                .label(self.model[disabled_branch].span, "with these inputs")
                .hint("give inputs that enable it: `take EVENT(input = value)`")
                .into()),
            (None, None) => self.rng.select_branch(branches),
        }
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        self.rng.select_synchronized_choice(choices)
    }
}

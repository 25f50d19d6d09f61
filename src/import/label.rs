//! Translates UML labels, `event [guard] / action`, which in diagrams mix code and natural
//! language.
//!
//! An assignment or a guard is translated as code if it reads only variables that some action
//! assigns. Any other action becomes an expected result. Any other guard becomes a manual
//! condition, which the tester must make true.

use super::chart::{Chart, StateId, TransitionKind};
use super::names::to_identifier;
use super::probability;
use super::scan::text::{SpannedText, collapse_whitespace, strip_prefix_ignore_case};
use super::script::{
    Expr, ExprKind, ScriptDialect, ScriptParser, Statement, VariableId, VariableScope,
};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};

/// Collects actions and guards. They can be classified as code or prose only after all are known.
#[derive(Default)]
pub struct LabelTranslator {
    actions: Vec<(ActionOwner, LabelPart<Vec<Statement>>)>,
    /// Each guard with the index of its transition.
    guards: Vec<(usize, LabelPart<Expr>)>,
}

#[derive(Clone, Copy)]
enum ActionOwner {
    Transition(usize),
    Entry(StateId),
    Exit(StateId),
}

/// A guard or an action.
struct LabelPart<T> {
    text: CompactString,
    span: Span,
    /// The parsed form of `text`, or `None` if it is prose.
    code: Option<T>,
}

impl LabelTranslator {
    /// Adds a transition with `label` to `chart` and returns its index.
    pub fn add_transition(
        &mut self,
        chart: &mut Chart,
        from: StateId,
        to: StateId,
        label: &SpannedText,
        span: Span,
    ) -> usize {
        let (event, guard, action) = split_label(label);
        probability::warn_if_unparsed(event, guard, span, &mut chart.diagnostics);
        let index = chart.transitions.len();
        chart.add_transition(from, to, span).event =
            Some(collapse_whitespace(event)).filter(|event| !event.is_empty());
        if !guard.is_empty() {
            let guard = label.subslice(guard);
            let code = create_parser(&guard, chart).parse_value().ok();
            self.guards.push((index, LabelPart::new(&guard, code)));
        }
        self.add_action(chart, ActionOwner::Transition(index), &label.subslice(action));
        index
    }

    /// Adds `line` to `state` as an entry or exit action, an internal transition, or documentation.
    pub fn add_description(&mut self, chart: &mut Chart, state: StateId, line: &SpannedText) {
        let text = line.trim();
        let strip_keyword = |keyword| {
            let rest = strip_prefix_ignore_case(text, keyword)?.trim_start();
            Some(line.subslice(rest.strip_prefix([':', '/'])?))
        };
        let mut is_code = |text| {
            let code = create_parser(&line.subslice(text), chart).parse_script();
            code.is_ok_and(|statements| !statements.is_empty())
        };
        let is_internal_transition = split_action(text).is_some_and(|(trigger, action)| {
            let event = split_guard(trigger).0.trim();
            !event.is_empty() && (!event.contains(' ') || is_code(action))
        });
        let is_assignment = is_code(text);
        if let Some(action) =
            ["entry", "onentry", "on entry", "do"].into_iter().find_map(strip_keyword)
        {
            self.add_action(chart, ActionOwner::Entry(state), &action);
        } else if let Some(action) =
            ["exit", "onexit", "on exit"].into_iter().find_map(strip_keyword)
        {
            self.add_action(chart, ActionOwner::Exit(state), &action);
        } else if let Some(label) = strip_keyword("internal")
            .or_else(|| is_internal_transition.then(|| line.subslice(text)))
        {
            let index = self.add_transition(chart, state, state, &label, label.span);
            chart.transitions[index].kind = TransitionKind::Internal;
        } else {
            if is_assignment {
                let warning = Diagnostic::warning("an assignment in a description is not run");
                let hint = "if it is an action, write `entry /` before it";
                chart.diagnostics.report(warning.label(line.span, "").hint(hint));
            }
            chart[state].doc.push(text.into());
        }
    }

    fn add_action(&mut self, chart: &mut Chart, owner: ActionOwner, text: &SpannedText) {
        if text.is_blank() {
            return;
        }
        if let Ok(code) = create_parser(text, chart).parse_script() {
            return self.actions.push((owner, LabelPart::new(text, Some(code))));
        }
        let mut depth = 0;
        let parts = text.split(|character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            depth <= 0 && matches!(character, ';' | ',' | '\n')
        });
        for part in parts.map(|part| text.subslice(part.trim())).filter(|part| !part.is_empty()) {
            let code = create_parser(&part, chart).parse_script().ok();
            self.actions.push((owner, LabelPart::new(&part, code)));
        }
    }

    /// Classifies the collected actions and guards, and stores them in `chart`.
    pub fn finish(mut self, chart: &mut Chart) {
        let assigned = self.resolve_assigned_variables();
        for (owner, label_part) in self.actions {
            let statements = label_part.code.unwrap_or_else(|| {
                let message = "an action that is not an assignment becomes an expected result";
                let warning = Diagnostic::warning(message).label(label_part.span, "");
                chart
                    .diagnostics
                    .report(warning.note("the system must report the action as a `bool` output"));
                vec![chart.variables.build_expected_output(
                    &prose_to_identifier(&label_part.text),
                    ExprKind::Bool(true),
                )]
            });
            match owner {
                ActionOwner::Transition(index) => {
                    chart.transitions[index].action.extend(statements)
                }
                ActionOwner::Entry(state) => chart[state].entry.extend(statements),
                ActionOwner::Exit(state) => chart[state].exit.extend(statements),
            }
        }
        let mut else_guards = Vec::new();
        for (index, mut label_part) in self.guards {
            match label_part
                .code
                .take_if(|code| code.read_variables().all(|read| assigned.contains(&read)))
            {
                Some(code) => chart.transitions[index].guard = Some(code),
                None if label_part.text.eq_ignore_ascii_case("else") => {
                    else_guards.push((index, label_part))
                }
                None => convert_to_manual_condition(chart, index, &label_part),
            }
        }
        resolve_else_guards(chart, &else_guards);
    }

    /// Returns the variables that actions assign, after reclassifying as prose the actions that
    /// read an unassigned variable. Iterates to a fixed point, at most `MAX_ITERATIONS` times:
    /// `motor = ON` is prose if nothing assigns `ON`, and then `motor` may not be a variable
    /// either.
    fn resolve_assigned_variables(&mut self) -> FxHashSet<VariableId> {
        const MAX_ITERATIONS: usize = 16;
        let mut assigned = FxHashSet::default();
        for _ in 0..MAX_ITERATIONS {
            assigned.clear();
            for statement in
                self.actions.iter().filter_map(|(_, label_part)| label_part.code.as_ref()).flatten()
            {
                statement.visit_expressions(&mut |variable, _| assigned.extend(variable));
            }
            let mut changed = false;
            for (_, label_part) in &mut self.actions {
                let mut is_prose = false;
                for statement in label_part.code.iter().flatten() {
                    statement.visit_expressions(&mut |_, value| {
                        is_prose |= value.read_variables().any(|read| !assigned.contains(&read))
                    });
                }
                changed |= label_part.code.take_if(|_| is_prose).is_some();
            }
            if !changed {
                break;
            }
        }
        assigned
    }
}

impl<T> LabelPart<T> {
    fn new(text: &SpannedText, code: Option<T>) -> LabelPart<T> {
        let (text, span) = (collapse_whitespace(text), text.subslice(text.trim()).span);
        LabelPart { text, span, code }
    }
}

fn create_parser<'a>(text: &'a SpannedText, chart: &'a mut Chart) -> ScriptParser<'a> {
    ScriptParser::new(text, ScriptDialect::Diagram, VariableScope::Shared, &mut chart.variables)
}

/// Makes `guard` the manual condition of the transition at `index`, or its event if it has none.
fn convert_to_manual_condition(chart: &mut Chart, index: usize, guard: &LabelPart<Expr>) {
    let message = match guard.code {
        Some(_) => "a guard on a variable that the chart never assigns becomes part of the event",
        None => "a guard outside the supported subset of JavaScript becomes part of the event",
    };
    let warning = Diagnostic::warning(message).label(guard.span, "");
    chart.diagnostics.report(warning.note("the tester or the adapter must make the guard true"));
    let transition = &mut chart.transitions[index];
    if transition.event.is_none() {
        transition.event = Some(guard.text.clone());
        return;
    }
    let operator_words = [
        ("!=", " is not "),
        ("!", " not "),
        ("<=", " at most "),
        (">=", " at least "),
        ("<", " below "),
        (">", " above "),
        ("==", " is "),
        ("&&", " and "),
        ("||", " or "),
    ];
    let words = operator_words
        .iter()
        .fold(guard.text.to_string(), |text, (operator, word)| text.replace(operator, word));
    transition.manual_condition = Some(prose_to_identifier(&words));
}

/// Converts `prose` to an identifier with its signs spelled out, so that `move(+1)` differs from
/// `move(-1)`.
fn prose_to_identifier(prose: &str) -> CompactString {
    let mut words = String::new();
    for (offset, character) in prose.char_indices() {
        let (before, after) = (&prose[..offset], &prose[offset + character.len_utf8()..]);
        let is_dash = || {
            after.starts_with(|character: char| {
                character.is_alphabetic() || " >".contains(character)
            }) || before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_numeric)
        };
        match character {
            '+' => words += " plus ",
            '-' if !is_dash() => words += " minus ",
            _ => words.push(character),
        }
    }
    to_identifier(&words)
}

/// Translates each `[else]`, which is true when no other guard with the same source and event is.
fn resolve_else_guards(chart: &mut Chart, else_guards: &[(usize, LabelPart<Expr>)]) {
    let key = |chart: &Chart, index: usize| {
        (chart.transitions[index].from, chart.transitions[index].event.clone())
    };
    let mut guards: FxHashMap<_, Vec<Expr>> =
        else_guards.iter().map(|&(index, _)| (key(chart, index), Vec::new())).collect();
    for index in (0..chart.transitions.len()).filter(|_| !else_guards.is_empty()) {
        if let Some(negated_guards) = guards.get_mut(&key(chart, index)) {
            negated_guards.extend(chart.transitions[index].guard.clone().map(Expr::negate));
        }
    }
    for (index, label_part) in else_guards {
        let (from, event) = key(chart, *index);
        let is_choice = chart[from].is_transient() && event.is_none();
        match guards.remove(&(from, event)).and_then(Expr::conjoin) {
            None => convert_to_manual_condition(chart, *index, label_part),
            Some(_) if is_choice => chart.transitions[*index].is_else = true,
            else_guard => chart.transitions[*index].guard = else_guard,
        }
    }
}

/// Splits `label` into its event, guard and action. Missing parts are empty.
pub fn split_label(label: &str) -> (&str, &str, &str) {
    let (trigger, action) = split_action(label).unwrap_or((label, ""));
    let (event, guard) = split_guard(trigger);
    (event, guard, action)
}

/// Splits `label` into its trigger and action at the first slash outside brackets. Returns `None`
/// if it has no action. A slash between two words, as in `TCP/IP is up`, or before a path, as in
/// `GET /items`, starts an action only if code follows it, or if `label` has no space and no later
/// slash.
fn split_action(label: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let slash = label.find(|character| {
        depth += i32::from("[(".contains(character)) - i32::from("])".contains(character));
        character == '/' && depth <= 0
    })?;
    let (trigger, action) = (&label[..slash], &label[slash + 1..]);
    let is_in_word =
        trigger.ends_with(char::is_alphanumeric) && action.starts_with(char::is_alphanumeric);
    let is_code =
        action.contains(['(', '=', ';']) || action.contains("++") || action.contains("--");
    let is_compact = !label.trim().contains(' ') && !action.contains('/');
    let is_path = trigger.ends_with(' ')
        && action.starts_with(char::is_alphanumeric)
        && trigger.trim().chars().all(|character| character.is_ascii_uppercase())
        && !trigger.trim().is_empty();
    (is_code || is_compact || !(is_in_word || is_path)).then_some((trigger, action))
}

/// Splits `trigger` into its event and guard. The guard may follow or precede the event.
fn split_guard(trigger: &str) -> (&str, &str) {
    let trailing_guard = trigger.trim_end().strip_suffix(']').and_then(|rest| rest.split_once('['));
    let leading_guard = || {
        let (guard, event) = trigger.trim_start().strip_prefix('[')?.rsplit_once(']')?;
        Some((event, guard))
    };
    trailing_guard
        .or_else(leading_guard)
        .map_or((trigger, ""), |(event, guard)| (event, guard.trim()))
}

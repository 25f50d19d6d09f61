//! Parses the goal of `--until`. The shunting-yard algorithm converts it to postfix order, so that
//! deep nesting causes no recursion.

use super::combinations::MAX_STRENGTH;
use super::goal_arguments::{find_requirement, find_transitions, suggest_goal};
use super::goal_condition::{GoalCondition, Term};
use super::item::{CoverageItem, CoverageKind};
use crate::diagnostic::Diagnostic;
use crate::ir::Model;
use indexmap::IndexSet;
use logos::Logos;
use std::time::Duration;

pub(super) struct ParsedGoal {
    /// In postfix order. They are valid only if nothing is `missing`.
    pub terms: Vec<Term>,
    pub missing: MissingInstrumentation,
}

/// The [`Instrumentation`](crate::ir::Instrumentation) that a goal needs and its model lacks.
#[derive(Default, PartialEq)]
pub(crate) struct MissingInstrumentation {
    /// The argument of each `holds`.
    pub holds_conditions: IndexSet<String>,
    pub needs_mcdc: bool,
    pub combination_strength: Option<usize>,
}

/// The goals that take a percentage or a count, other than `combinations(T)`.
const COUNTED_GOALS: [(&str, CoverageKind); 8] = [
    ("states", CoverageKind::States),
    ("transitions", CoverageKind::Transitions),
    ("requirements", CoverageKind::Requirements),
    ("classes", CoverageKind::Classes),
    ("boundaries", CoverageKind::Boundaries),
    ("pairs", CoverageKind::Pairs),
    ("mcdc", CoverageKind::Mcdc),
    ("pairwise", CoverageKind::Combinations),
];

/// The goals that take an argument, each with an example of it.
const GOALS_WITH_ARGUMENT: [(&str, &str); 5] = [
    ("reached", "State"),
    ("taken", "event"),
    ("covered", "\"REQ-1\""),
    ("holds", "count == 3"),
    ("combinations", "3"),
];

/// The units of `time`, each with its length in seconds.
const TIME_UNITS: [(&str, f64); 4] = [("ms", 0.001), ("s", 1.0), ("min", 60.0), ("h", 3600.0)];

pub(super) fn parse_terms(text: &str, model: &Model) -> Result<ParsedGoal, Diagnostic> {
    let mut parser = GoalParser {
        model,
        tokens: GoalToken::lexer(text),
        missing: MissingInstrumentation::default(),
        combination_strength: None,
    };
    let terms = parser.parse_terms().map_err(|error| {
        let forms = "`transitions`, `states >= 95%`, `mcdc`, `pairwise`, `steps >= 1000`, `time >= 10min`, `reached(State)`, `taken(event)`, `holds(count == 3)`";
        error.note(format!("goals look like {forms}, joined by `and`, `or` and parentheses"))
    })?;
    Ok(ParsedGoal { terms, missing: parser.missing })
}

/// Returns the name of the probe of `holds(condition)`.
pub(crate) fn format_holds_name(condition: &str) -> String {
    format!("holds({condition})")
}

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"\s+")]
enum GoalToken {
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("and")]
    #[token("&&")]
    And,
    #[token("or")]
    #[token("||")]
    Or,
    #[token(">=")]
    #[token("≥")]
    AtLeast,
    #[regex(r"[0-9][0-9_]*(\.[0-9]+)?(e[0-9]+)?( ?%)?")]
    Number,
    #[regex(r#"reached\s*\(("[^"]*"|[^")])*\)"#)]
    Reached,
    #[regex(r"\p{XID_Start}\p{XID_Continue}*")]
    Word,
}

struct GoalParser<'a> {
    model: &'a Model,
    tokens: logos::Lexer<'a, GoalToken>,
    missing: MissingInstrumentation,
    /// The strength of the goal's first `pairwise` or `combinations`.
    combination_strength: Option<usize>,
}

impl<'a> GoalParser<'a> {
    /// Returns the terms in postfix order. `None` on the operator stack is an open parenthesis.
    fn parse_terms(&mut self) -> Result<Vec<Term>, Diagnostic> {
        let (mut terms, mut stack) = (Vec::new(), Vec::new());
        loop {
            let mut token = self.tokens.next();
            while token == Some(Ok(GoalToken::OpenParen)) {
                stack.push(None);
                token = self.tokens.next();
            }
            terms.push(Term::Condition(self.parse_condition(token)?));
            loop {
                let token = self.tokens.next();
                let has_precedence = |top: &mut Option<Term>| {
                    *top == Some(Term::And) || (top.is_some() && token != Some(Ok(GoalToken::And)))
                };
                while let Some(operator) = stack.pop_if(has_precedence) {
                    terms.extend(operator);
                }
                match token {
                    Some(Ok(GoalToken::And)) => stack.push(Some(Term::And)),
                    Some(Ok(GoalToken::Or)) => stack.push(Some(Term::Or)),
                    Some(Ok(GoalToken::CloseParen)) if stack.pop().is_some() => continue,
                    None if stack.is_empty() => return Ok(terms),
                    None => return Err(self.build_syntax_error("`)`")),
                    _ => return Err(self.build_syntax_error("`and` or `or`")),
                }
                break;
            }
        }
    }

    fn parse_condition(
        &mut self,
        token: Option<Result<GoalToken, ()>>,
    ) -> Result<GoalCondition, Diagnostic> {
        let word = self.tokens.slice();
        match (token, word) {
            (Some(Ok(GoalToken::Reached)), _) => self.parse_reached(word),
            (Some(Ok(GoalToken::Word)), "steps" | "tests") => match self.parse_threshold()? {
                Some((count, false)) if word == "steps" => Ok(GoalCondition::Steps(count as u64)),
                Some((count, false)) => Ok(GoalCondition::Tests(count as u64)),
                _ => Err(Diagnostic::error(format!("the goal `{word}` needs a number"))
                    .hint(format!("write `{word} >= 1000`, in quotes"))),
            },
            (Some(Ok(GoalToken::Word)), "reliability") => self.parse_reliability(),
            (Some(Ok(GoalToken::Word)), "time") => self.parse_time(),
            (Some(Ok(GoalToken::Word)), "taken") => {
                let argument = self.parse_argument(word)?;
                self.build_any_of(argument, find_transitions(self.model, argument))
            }
            (Some(Ok(GoalToken::Word)), "covered") => {
                let argument = self.parse_argument(word)?;
                let requirement = find_requirement(self.model, argument);
                self.build_any_of(argument, requirement.map(|item| vec![item]))
            }
            (Some(Ok(GoalToken::Word)), "holds") => self.parse_holds(),
            (Some(Ok(GoalToken::Word)), "combinations") => self.parse_combinations(),
            (Some(Ok(GoalToken::Word)), "reached") => Err(build_argument_error(word)),
            (Some(Ok(GoalToken::Word)), _) => {
                let Some(&(_, kind)) = COUNTED_GOALS.iter().find(|(name, _)| *name == word) else {
                    return Err(self.build_unknown_goal_error(word));
                };
                match kind {
                    CoverageKind::Combinations => self.require_combinations(2)?,
                    CoverageKind::Mcdc => {
                        self.missing.needs_mcdc = !self.model.instrumentation.measures_mcdc
                    }
                    _ => {}
                }
                self.parse_counted(kind)
            }
            _ => {
                let mut error = self.build_syntax_error("a goal");
                error.hints.extend(suggest_goal(self.model, self.peek_operand()));
                Err(error)
            }
        }
    }

    /// Parses the optional percentage or count of a goal on items of `kind`.
    fn parse_counted(&mut self, kind: CoverageKind) -> Result<GoalCondition, Diagnostic> {
        Ok(match self.parse_threshold()? {
            Some((count, false)) => GoalCondition::Count(kind, count as u64),
            percentage => {
                GoalCondition::Percent(kind, percentage.map_or(100.0, |(percent, _)| percent))
            }
        })
    }

    /// Parses the parenthesized argument of the goal `name`, and returns its trimmed text.
    fn parse_argument(&mut self, name: &str) -> Result<&'a str, Diagnostic> {
        if self.tokens.next() != Some(Ok(GoalToken::OpenParen)) {
            return Err(build_argument_error(name));
        }
        let remainder = self.tokens.remainder();
        let length = measure_balanced_prefix(remainder, &[]);
        self.tokens.bump(length);
        if self.tokens.next() != Some(Ok(GoalToken::CloseParen)) {
            return Err(self.build_syntax_error("`)`"));
        }
        let argument = remainder[..length].trim();
        if argument.is_empty() { Err(build_argument_error(name)) } else { Ok(argument) }
    }

    /// Builds the condition on `items`. If `argument` names none, the error suggests another goal.
    fn build_any_of(
        &self,
        argument: &str,
        items: Result<Vec<CoverageItem>, Diagnostic>,
    ) -> Result<GoalCondition, Diagnostic> {
        items.map(|items| GoalCondition::AnyOf(items.into())).map_err(|mut error| {
            error.hints.extend(suggest_goal(self.model, argument.trim()));
            error
        })
    }

    fn parse_holds(&mut self) -> Result<GoalCondition, Diagnostic> {
        let condition = self.parse_argument("holds")?;
        let name = format_holds_name(condition);
        let mut probes = self.model.instrumentation.list_probes();
        let item =
            probes.find(|(_, probe)| probe.name == name).map(|(id, _)| CoverageItem::Holds(id));
        if item.is_none() {
            self.missing.holds_conditions.insert(condition.to_owned());
        }
        Ok(GoalCondition::AnyOf(item.into_iter().collect()))
    }

    fn parse_combinations(&mut self) -> Result<GoalCondition, Diagnostic> {
        let argument = self.parse_argument("combinations")?;
        let Ok(strength @ 1..=MAX_STRENGTH) = argument.parse() else {
            return Err(Diagnostic::error(format!(
                "`combinations` takes a number of classes from 1 to {MAX_STRENGTH}, not `{argument}`"
            )));
        };
        self.require_combinations(strength)?;
        self.parse_counted(CoverageKind::Combinations)
    }

    fn require_combinations(&mut self, strength: usize) -> Result<(), Diagnostic> {
        let first_strength = *self.combination_strength.get_or_insert(strength);
        if first_strength != strength {
            return Err(Diagnostic::error(format!(
                "a goal cannot count both the combinations of {first_strength} and of {strength} classes"
            ))
            .hint("keep the larger number, whose combinations contain the smaller ones"));
        }
        let combinations = self.model.instrumentation.combinations.as_ref();
        if combinations.is_none_or(|combinations| combinations.strength != strength) {
            self.missing.combination_strength = Some(strength);
        }
        Ok(())
    }

    fn parse_time(&mut self) -> Result<GoalCondition, Diagnostic> {
        let number = self.parse_lower_bound()?.filter(|&(_, is_percentage)| !is_percentage);
        self.tokens.next();
        let unit = TIME_UNITS.iter().find(|(name, _)| *name == self.tokens.slice());
        let seconds =
            number.zip(unit).map(|((number, _), (_, unit_seconds))| number * unit_seconds);
        match seconds.map(Duration::try_from_secs_f64) {
            Some(Ok(Duration::ZERO)) => {
                Err(Diagnostic::error("a `time` of 0 is met before any test"))
            }
            Some(Ok(duration)) => Ok(GoalCondition::Time(duration)),
            _ => Err(Diagnostic::error(
                "the goal `time` needs a duration in `ms`, `s`, `min` or `h`",
            )
            .hint("write `time >= 10min`, in quotes")),
        }
    }

    fn parse_reliability(&mut self) -> Result<GoalCondition, Diagnostic> {
        let target = self
            .parse_lower_bound()?
            .map(|(number, is_percentage)| if is_percentage { number / 100.0 } else { number });
        match target {
            Some(target) if 0.0 < target && target < 1.0 => Ok(GoalCondition::Reliability(target)),
            _ => Err(Diagnostic::error("the goal `reliability` needs a number between 0 and 1")
                .hint("write `reliability >= 0.99` or `reliability >= 99%`, in quotes")),
        }
    }

    /// Parses `>= NUMBER`, and returns the number and whether it is a percentage. Returns `None` if
    /// the next token is not `>=`.
    fn parse_lower_bound(&mut self) -> Result<Option<(f64, bool)>, Diagnostic> {
        if self.tokens.clone().next() != Some(Ok(GoalToken::AtLeast)) {
            return Ok(None);
        }
        if self.tokens.nth(1) != Some(Ok(GoalToken::Number)) {
            return Err(self.build_syntax_error("a number"));
        }
        let literal = self.tokens.slice();
        let number: f64 = literal
            .replace(['_', '%', ' '], "")
            .parse()
            .map_err(|_| self.build_syntax_error("a number"))?;
        Ok(Some((number, literal.ends_with('%'))))
    }

    /// Like [`GoalParser::parse_lower_bound`], but requires a positive integer or a percentage in
    /// (0, 100].
    fn parse_threshold(&mut self) -> Result<Option<(f64, bool)>, Diagnostic> {
        let Some((number, is_percentage)) = self.parse_lower_bound()? else {
            return Ok(None);
        };
        let literal = self.tokens.slice();
        match is_percentage {
            _ if number == 0.0 => {
                Err(Diagnostic::error(format!("a goal of {literal} is met before any test")))
            }
            true if number > 100.0 => {
                Err(Diagnostic::error(format!("a goal of {literal} exceeds 100%")))
            }
            false if number.fract() != 0.0 => {
                Err(Diagnostic::error(format!("{literal} is not an integer"))
                    .hint("write a fraction as a percentage, like `95%`"))
            }
            is_percentage => Ok(Some((number, is_percentage))),
        }
    }

    fn parse_reached(&self, call: &str) -> Result<GoalCondition, Diagnostic> {
        let state_name = call.split_once('(').map_or("", |(_, rest)| &rest[..rest.len() - 1]);
        let state = self.model.find_state(state_name);
        self.build_any_of(state_name, state.map(|state| vec![CoverageItem::State(state)]))
    }

    /// Returns the text from the current token to the next `and`, `or` or closing parenthesis.
    fn peek_operand(&self) -> &'a str {
        let text = &self.tokens.source()[self.tokens.span().start..];
        text[..measure_balanced_prefix(text, &[" and ", " or "])].trim()
    }

    /// Builds the error for `word`, which is the current token. It may start a name or an
    /// expression, or be another tool's goal with an argument, such as `reached_edge(event)`.
    fn build_unknown_goal_error(&self, word: &str) -> Diagnostic {
        let error = Diagnostic::error(format!("`{word}` is not a goal"));
        let operand = self.peek_operand();
        let argument = || operand[word.len()..].strip_prefix('(')?.strip_suffix(')');
        let hint =
            suggest_goal(self.model, operand).or_else(|| suggest_goal(self.model, argument()?));
        if let Some(hint) = hint {
            return error.hint(hint);
        }
        let names = (COUNTED_GOALS.map(|(name, _)| name).into_iter())
            .chain(GOALS_WITH_ARGUMENT.map(|(name, _)| name))
            .chain(["steps", "tests", "time", "reliability"]);
        error.suggest(word, names)
    }

    fn build_syntax_error(&self, expected: &str) -> Diagnostic {
        Diagnostic::error(match self.tokens.slice() {
            "" => format!("the goal ends where {expected} should be"),
            token_text => format!("the goal has `{token_text}` where {expected} should be"),
        })
    }
}

fn build_argument_error(name: &str) -> Diagnostic {
    let mut error =
        Diagnostic::error(format!("the goal `{name}` needs an argument in parentheses"));
    let example = GOALS_WITH_ARGUMENT.iter().find(|(goal_name, _)| *goal_name == name);
    error.hints.extend(example.map(|(_, argument)| format!("write `{name}({argument})`")));
    error
}

/// Returns the length of the prefix of `text` that ends before the first unmatched `)`, or before
/// the first of `terminators` outside parentheses. String literals are skipped.
fn measure_balanced_prefix(text: &str, terminators: &[&str]) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0usize, false, false);
    for (index, character) in text.char_indices() {
        let is_terminator = |terminator: &&str| text[index..].starts_with(terminator);
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if character == ')' || depth == 0 && terminators.iter().any(is_terminator) => {
                return index;
            }
            _ => {}
        }
    }
    text.len()
}

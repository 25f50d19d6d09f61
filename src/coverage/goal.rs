//! The goal of `--until`: its validation, and its distance from a suite.

use super::goal_condition::{GoalCondition, Term};
use super::goal_parser::{MissingInstrumentation, parse_terms};
use super::item::{CoverageItem, CoverageKind};
use super::tracker::Coverage;
use crate::diagnostic::Diagnostic;
use crate::ir::Model;
use indexmap::IndexSet;
use std::sync::Arc;
use std::time::Duration;

/// The condition under which a suite is complete, as `--until` specifies it.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    text: String,
    /// In postfix order.
    terms: Vec<Term>,
    /// `Some` if the goal has a condition on `time`.
    clock: Option<Clock>,
}

/// Supplies the elapsed time for the goal `time >= T`. Generation reads no other clock.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Duration + Send + Sync>);

impl Clock {
    /// `read_elapsed_time` is called when a suite starts, and after each test. Its result must not
    /// decrease.
    pub fn new(read_elapsed_time: impl Fn() -> Duration + Send + Sync + 'static) -> Clock {
        Clock(Arc::new(read_elapsed_time))
    }
}

impl std::fmt::Debug for Clock {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Clock")
    }
}

impl PartialEq for Clock {
    fn eq(&self, other: &Clock) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Goal {
    pub fn all_transitions() -> Goal {
        Goal {
            text: "transitions".into(),
            terms: vec![Term::Condition(GoalCondition::Percent(CoverageKind::Transitions, 100.0))],
            clock: None,
        }
    }

    /// Parses a goal such as `transitions >= 95% and reached(Menu)`. The goals `holds`, `mcdc`,
    /// `pairwise`, `combinations` and `time` need
    /// [`Project::parse_goal`](crate::project::Project::parse_goal) instead.
    pub fn parse(text: &str, model: &Model) -> Result<Goal, Diagnostic> {
        Goal::build(text, model, None)
    }

    /// Like [`Goal::parse`], but also accepts `time >= T`, which `clock` measures.
    pub fn parse_with_clock(text: &str, model: &Model, clock: Clock) -> Result<Goal, Diagnostic> {
        Goal::build(text, model, Some(clock))
    }

    /// Returns what must be added to `model` before the goal `text` can be parsed.
    pub(crate) fn find_missing_instrumentation(
        text: &str,
        model: &Model,
    ) -> Result<MissingInstrumentation, Diagnostic> {
        parse_terms(text, model).map(|parsed| parsed.missing)
    }

    fn build(text: &str, model: &Model, clock: Option<Clock>) -> Result<Goal, Diagnostic> {
        let parsed = parse_terms(text, model)?;
        let mut goal = Goal { text: text.trim().into(), terms: parsed.terms, clock: None };
        let needs_clock =
            goal.conditions().any(|condition| matches!(condition, GoalCondition::Time(_)));
        if parsed.missing != MissingInstrumentation::default() || needs_clock && clock.is_none() {
            let message = format!("the goal `{}` needs the model's source or a clock", goal.text);
            return Err(Diagnostic::error(message).hint("parse it with `Project::parse_goal`"));
        }
        goal.clock = clock.filter(|_| needs_clock);
        goal.reject_vacuous_goal(model)?;
        let is_reliability =
            |condition: &&GoalCondition| matches!(condition, GoalCondition::Reliability(_));
        if goal.conditions().filter(is_reliability).count() > 1 {
            return Err(Diagnostic::error("a goal can name `reliability` only once"));
        }
        Ok(goal)
    }

    /// Rejects a goal on a kind of item that the model does not have, since a percentage of 0 items
    /// is met at once. Such a goal is accepted only if it has no `or`, and has some condition that
    /// is not a percentage of 0 items.
    fn reject_vacuous_goal(&self, model: &Model) -> Result<(), Diagnostic> {
        let has_no_items = |&kind: &CoverageKind| {
            !matches!(kind, CoverageKind::States | CoverageKind::Transitions)
                && Coverage::new(model, kind == CoverageKind::Pairs).total_count(kind) == 0
        };
        let empty_kinds: Vec<CoverageKind> = self.kinds().filter(has_no_items).collect();
        let is_vacuous = |condition: &GoalCondition| matches!(condition, GoalCondition::Percent(kind, _) if empty_kinds.contains(kind));
        let is_rejected = self.conditions().all(is_vacuous) || self.terms.contains(&Term::Or);
        let Some(&kind) = empty_kinds.first().filter(|_| is_rejected) else {
            return Ok(());
        };
        let message = format!("the goal asks for {}, and the model has none", kind.plural_noun());
        Err(Diagnostic::error(message).hint(match kind {
            CoverageKind::Requirements => "name them in the model, as in `A -> B covers \"REQ-1\"`",
            CoverageKind::Classes => "classes are those of the inputs that events draw",
            CoverageKind::Boundaries => {
                "boundaries are the ends of a drawn interval, such as `1..=9`"
            }
            CoverageKind::Mcdc => "`mcdc` covers the conditions of guards, which follow `when`",
            CoverageKind::Combinations => {
                "a combination needs an event that draws two inputs, or two fields of a record"
            }
            _ => "a pair is two transitions, one after the other",
        }))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the `R` of the condition `reliability >= R`, if the goal has one.
    pub fn reliability_target(&self) -> Option<f64> {
        self.conditions().find_map(|condition| match *condition {
            GoalCondition::Reliability(target) => Some(target),
            _ => None,
        })
    }

    /// Returns `true` if the goal has a condition `time >= T`.
    pub fn is_timed(&self) -> bool {
        self.clock.is_some()
    }

    /// Returns `None` unless the goal has a condition on `time`.
    #[inline]
    pub(crate) fn read_clock(&self) -> Option<Duration> {
        self.clock.as_ref().map(|clock| clock.0())
    }

    /// Returns the kinds of item of which the goal requires a percentage or a count.
    pub fn kinds(&self) -> impl Iterator<Item = CoverageKind> {
        let is_required = |kind| {
            self.conditions()
                .any(|condition| matches!(*condition, GoalCondition::Percent(of, _) | GoalCondition::Count(of, _) if of == kind))
        };
        CoverageKind::ALL.into_iter().filter(move |&kind| is_required(kind))
    }

    /// Returns `true` if the goal has `taken`, `covered`, `holds`, `mcdc` or combinations, which
    /// `postman` targets without covering the transitions first.
    pub(crate) fn skips_postman_tour(&self) -> bool {
        self.kinds().any(CoverageKind::needs_instrumentation)
            || self
                .conditions()
                .flat_map(GoalCondition::named_items)
                .any(|item| item.kind() != CoverageKind::States)
    }

    /// Returns the uncovered items whose coverage would reduce the distance to the goal.
    pub fn list_missing_items<'a>(
        &'a self,
        coverage: &'a Coverage,
    ) -> impl Iterator<Item = CoverageItem> {
        let has_missing_items = move |kind: &CoverageKind| {
            self.conditions().any(|condition| {
                condition.count_needed_by_kind(coverage).is_some_and(
                    |(condition_kind, needed_count)| condition_kind == *kind && needed_count > 0,
                )
            })
        };
        let kinds: Vec<_> = CoverageKind::ALL.into_iter().filter(has_missing_items).collect();
        let mut named_items = self.list_missing_named_items(coverage);
        named_items.retain(|item| !kinds.contains(&item.kind()));
        let counted_items = kinds.into_iter().flat_map(|kind| coverage.missing_items(kind));
        named_items.into_iter().chain(counted_items)
    }

    /// Returns the items of each unmet `reached`, `taken`, `covered` and `holds`.
    pub(crate) fn list_missing_named_items(&self, coverage: &Coverage) -> IndexSet<CoverageItem> {
        let unmet =
            self.conditions().filter(|condition| condition.count_missing_items(coverage) > 0);
        unmet.flat_map(GoalCondition::named_items).copied().collect()
    }

    /// Returns a predicate that rejects the transitions that the goal neither counts nor names in
    /// an unmet condition, and accepts all other items. It is needed because a summary lists all
    /// uncovered transitions, whatever its goal.
    pub(crate) fn build_item_filter(
        &self,
        coverage: &Coverage,
    ) -> impl Fn(CoverageItem) -> bool + use<> {
        let counts_transitions = self.kinds().any(|kind| kind == CoverageKind::Transitions);
        let named_items = self.list_missing_named_items(coverage);
        move |item| {
            counts_transitions
                || item.kind() != CoverageKind::Transitions
                || named_items.contains(&item)
        }
    }

    /// Returns the distance to the goal, which is 0 if it is met. `and` adds the distances of its
    /// operands, and `or` takes their minimum.
    pub(crate) fn compute_distance(&self, distance_of: impl Fn(&GoalCondition) -> u64) -> u64 {
        let mut stack: Vec<u64> = Vec::new();
        for term in &self.terms {
            let mut pop = || stack.pop().unwrap_or(0);
            let distance = match term {
                Term::Condition(condition) if self.terms.len() == 1 => {
                    return distance_of(condition);
                }
                Term::Condition(condition) => distance_of(condition),
                Term::And => pop().saturating_add(pop()),
                Term::Or => pop().min(pop()),
            };
            stack.push(distance);
        }
        stack.pop().unwrap_or(0)
    }

    /// Returns conditions that together meet the goal, taking the nearer operand of each `or`.
    pub(crate) fn select_nearest_conditions(
        &self,
        distance_of: impl Fn(&GoalCondition) -> u64,
    ) -> Vec<GoalCondition> {
        let mut stack: Vec<(u64, Vec<GoalCondition>)> = Vec::new();
        for term in &self.terms {
            let mut pop = || stack.pop().unwrap_or_default();
            let nearest = match term {
                Term::Condition(condition) => (distance_of(condition), vec![condition.clone()]),
                Term::Or => std::cmp::max_by_key(pop(), pop(), |side| std::cmp::Reverse(side.0)),
                Term::And => {
                    let (right, mut left) = (pop(), pop());
                    left.1.extend(right.1);
                    (left.0.saturating_add(right.0), left.1)
                }
            };
            stack.push(nearest);
        }
        stack.pop().unwrap_or_default().1
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &GoalCondition> {
        self.terms.iter().filter_map(|term| match term {
            Term::Condition(condition) => Some(condition),
            _ => None,
        })
    }
}

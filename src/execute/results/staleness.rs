//! Replays a result, and decides whether it is still evidence if the model has been edited since.

use super::regenerate::regenerate_prefix;
use super::{ResultRecord, Verdict, list_tolerances};
use crate::diagnostic::Diagnostic;
use crate::export::saved_test::{ExpectedReply, SavedStep, SavedTest};
use crate::generate::{Case, RandomWalk};
use crate::interp::{Machine, StepDetail};
use crate::ir::Model;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value as Json};
use std::cell::OnceCell;

/// How the checks that a result records relate to those of the current model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staleness {
    /// The current model makes exactly the same checks.
    Current,
    /// The current model adds or removes checks, so the verdict may differ.
    Changed,
    /// The current model expects a different value, or has a condition that a passed test violates,
    /// so the verdict is invalid.
    Contradicted,
}

/// What [`StalenessChecker::replay_record`] found out about a result.
pub struct ReplayedRecord {
    /// The logarithm of the test's probability under the profile of the machine.
    pub log_likelihood: f64,
    pub staleness: Staleness,
    pub has_ended: bool,
    /// Whether the random walk generates other steps for the test's id. `false` without a walk.
    pub differs_from_walk: bool,
}

pub struct StalenessChecker<'m> {
    model: &'m Model,
    model_hash: String,
    tolerances: Map<String, Json>,
    /// The full names of the states of `model`, collected on first use.
    state_names: OnceCell<FxHashSet<String>>,
}

impl<'m> StalenessChecker<'m> {
    pub fn new(model: &'m Model) -> StalenessChecker<'m> {
        StalenessChecker {
            model,
            model_hash: model.compute_fingerprint(),
            tolerances: list_tolerances(model),
            state_names: OnceCell::new(),
        }
    }

    pub fn model_hash(&self) -> &str {
        &self.model_hash
    }

    /// Returns `true` if the model hash of `record` differs from that of the current model.
    pub fn is_from_other_version(&self, record: &ResultRecord) -> bool {
        record.test.model.as_ref().is_some_and(|hash| *hash != self.model_hash)
    }

    /// Replays the test of `record` into `case`, and compares it with the recorded checks. If the
    /// test claims to be a random one, `walk` is the random walk of its profile and seed. Returns
    /// an error if the test is obsolete: the current model cannot replay it.
    pub fn replay_record(
        &self,
        record: &ResultRecord,
        machine: &mut Machine,
        walk: Option<&mut RandomWalk>,
        case: &mut Case,
    ) -> Result<ReplayedRecord, Diagnostic> {
        let log_likelihood =
            record.test.replay(machine, case).map_err(|error| *error.diagnostic)?;
        Ok(ReplayedRecord {
            log_likelihood,
            has_ended: machine.has_ended(),
            staleness: self.classify_record(record, case, machine),
            differs_from_walk: walk
                .is_some_and(|walk| regenerate_prefix(walk, case.id, &case.test).is_none()),
        })
    }

    /// Compares the checks of `record` with those of the current model. `replayed` is the test of
    /// `record`, which `machine` must have just replayed.
    fn classify_record(
        &self,
        record: &ResultRecord,
        replayed: &Case,
        machine: &mut Machine,
    ) -> Staleness {
        if !self.is_from_other_version(record) {
            return Staleness::Current;
        }
        let (recorded, current) =
            (&record.test, &SavedTest::from_trace(self.model, &replayed.test));
        let mut is_unchanged = recorded.group_steps_by_reply().count()
            == current.group_steps_by_reply().count()
            && (&recorded.given, &recorded.ensures, &recorded.within_ms)
                == (&current.given, &current.ensures, &current.within_ms);
        for (recorded_steps, current_steps) in
            recorded.group_steps_by_reply().zip(current.group_steps_by_reply())
        {
            let [recorded_reply, current_reply] =
                [recorded_steps, current_steps].map(ExpectedReply::from_steps);
            if has_conflicting_output(&recorded_reply, &current_reply) {
                return Staleness::Contradicted;
            }
            is_unchanged &= list_conditions(recorded_steps).eq(list_conditions(current_steps))
                && self.has_same_outputs_and_states(record, &recorded_reply, &current_reply);
        }
        if record.verdict == Some(Verdict::Pass) && violates_conditions(replayed, machine) {
            Staleness::Contradicted
        } else if is_unchanged {
            Staleness::Current
        } else {
            Staleness::Changed
        }
    }

    fn has_same_outputs_and_states(
        &self,
        record: &ResultRecord,
        recorded: &ExpectedReply,
        current: &ExpectedReply,
    ) -> bool {
        let has_same_tolerance = |name: &String| {
            let campaign = record.campaign.as_ref();
            campaign.and_then(|campaign| campaign.tolerances.get(name)) == self.tolerances.get(name)
        };
        let list_names = || self.model.state_ids().map(|id| self.model.state_name(id)).collect();
        // A recorded state that the model no longer has counts as renamed. A state that the model
        // still has, but no longer expects here, is a changed check.
        let is_kept = |name| {
            current.states.contains(name)
                || !self.state_names.get_or_init(list_names).contains(name)
        };
        let has_compared_states = record.compared.is_none_or(|counts| counts.states > 0);
        recorded.outputs == current.outputs
            && current.outputs.keys().all(has_same_tolerance)
            && (!has_compared_states || recorded.states.iter().all(is_kept))
    }
}

/// Returns `true` if both replies have an output of the same name, with different values.
fn has_conflicting_output(recorded: &ExpectedReply, current: &ExpectedReply) -> bool {
    let differs = |(name, value)| current.outputs.get(name).is_some_and(|other| other != value);
    recorded.outputs.iter().any(differs)
}

fn list_conditions(steps: &[SavedStep]) -> impl Iterator<Item = &String> {
    steps.iter().flat_map(|step| &step.expect)
}

/// Returns `true` if an `expect` or an `ensures` is false for the recorded observed values, or an
/// `ensures` has a runtime error.
fn violates_conditions(replayed: &Case, machine: &mut Machine) -> bool {
    let mut details = replayed.test.details().iter();
    details.any(|detail| matches!(detail, StepDetail::Expect(_, false)))
        || machine.has_ended()
            && !machine
                .find_violated_postconditions(replayed.test.root())
                .is_ok_and(|violated| violated.is_empty())
}

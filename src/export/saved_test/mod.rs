//! Reads and replays the tests that `run --format jsonl` printed, or that were written in that
//! format.
//!
//! A saved test is identified by the messages that it sends: events, inputs and waits. The model
//! may have been edited since, so expected results, state names, class names and transition
//! numbers only break ties.

mod event_list;
mod matcher;
mod print;
mod reply;
mod search;

pub(crate) use reply::ExpectedReply;

use super::Provenance;
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::generate::{Case, GenerationError};
use crate::interp::{Machine, NamedValue, Step, Trace};
use crate::ir::*;
use crate::text::{normalize_name, truncate_text};
use matcher::{StepMatcher, describe_changed_value, is_same_value};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

/// A test as it is stored. Unknown keys are ignored, so that later releases can add keys.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct SavedTest {
    pub id: Option<u64>,
    pub seed: Option<u64>,
    pub model: Option<String>,
    pub profile: Option<String>,
    pub profile_hash: Option<String>,
    pub strategy: Option<String>,
    pub until: Option<String>,
    pub usecase: Option<String>,
    #[serde(default)]
    pub given: Vec<String>,
    /// The values that `given` assigns. Empty if its text shows the values.
    #[serde(default)]
    pub variables: Map<String, Json>,
    /// The texts of the use case's postconditions.
    #[serde(default)]
    pub ensures: Vec<String>,
    pub within_ms: Option<Json>,
    #[serde(default)]
    pub cut: bool,
    #[serde(deserialize_with = "event_list::deserialize_steps")]
    pub steps: Vec<SavedStep>,
}

/// `event`, `after_ms` and `inputs` are the message. The other fields may be omitted, or be stale
/// after an edit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SavedStep {
    pub transition: Option<u32>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub event: Option<String>,
    pub after_ms: Option<Json>,
    pub inputs: Map<String, Json>,
    pub observed: Map<String, Json>,
    pub classes: Map<String, Json>,
    pub outputs: Map<String, Json>,
    /// The texts of the evaluated `expect` statements.
    pub expect: Vec<String>,
    /// The synchronized transitions of other regions.
    pub also: Vec<SavedStep>,
}

/// How much a transition differs from a saved step with the same event. The lowest is tried first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    name_mismatch_count: u8,
    number_distance: u32,
}

impl SavedTest {
    /// Parses one line of a JSON Lines file: a test, or only the list of its steps.
    pub fn parse(line: &str) -> Result<SavedTest, Diagnostic> {
        let test = if line.trim_start().starts_with('[') {
            event_list::parse_messages(line)
                .map(|steps| SavedTest { steps, ..SavedTest::default() })
        } else {
            serde_json::from_str(line)
        };
        test.map_err(|error| {
            Diagnostic::error(format!("this is not a saved test: {error}"))
                .hint("`mtl run --format jsonl` writes one test per line")
        })
    }

    /// Converts a test of `model`, so that it can be replayed on another version of the model. The
    /// result has no id, provenance or `variables`; since its field `model` is `None`,
    /// [`SavedTest::replay`] accepts a changed `given`, and an input or wait that the other version
    /// adds and determines.
    pub fn from_trace(model: &Model, test: &Trace) -> SavedTest {
        let steps = test.steps().map(|step| SavedStep::from_step(model, step)).collect();
        let Some(use_case) = &model[test.root()].use_case else {
            return SavedTest { steps, ..SavedTest::default() };
        };
        SavedTest {
            usecase: Some(use_case.name.to_string()),
            given: use_case.given.clone(),
            ensures: use_case.ensures.iter().map(|ensures| ensures.text.to_string()).collect(),
            within_ms: use_case.within.map(convert_duration),
            steps,
            ..SavedTest::default()
        }
    }

    /// Returns the steps of each reply. The first is the reply to `start`, and may have no steps.
    pub(crate) fn group_steps_by_reply(&self) -> impl Iterator<Item = &[SavedStep]> {
        let start_step_count = self.steps.iter().take_while(|step| !step.is_message()).count();
        let (start_steps, later_steps) = self.steps.split_at(start_step_count);
        std::iter::once(start_steps).chain(later_steps.chunk_by(|_, next| !next.is_message()))
    }

    pub fn provenance(&self) -> Provenance {
        Provenance {
            seed: self.seed,
            model: self.model.clone(),
            profile: self.profile.clone(),
            profile_hash: self.profile_hash.clone(),
            strategy: self.strategy.clone(),
            until: self.until.clone(),
        }
    }

    /// Replays the steps into `case`, and returns the logarithm of their probability: that of the
    /// use case, the transitions and the input classes. The path must reach `End` only if the saved
    /// steps did.
    ///
    /// The error says that the test is obsolete: no path of the model sends the saved messages.
    /// `case` then holds the longest prefix that matches. After an edit of the model, `case` may
    /// have more or fewer silent steps than `self.steps`.
    pub fn replay(&self, machine: &mut Machine, case: &mut Case) -> Result<f64, GenerationError> {
        (case.id, case.is_truncated) = (self.id.unwrap_or(1), self.cut);
        let id = case.id;
        let root = self.start_use_case(machine, &mut case.test);
        let root =
            root.map_err(|error| build_obsolete_error(id, "its start", error.to_diagnostic()))?;
        let log_probability = match self.replay_by_transition_number(machine, &mut case.test) {
            Some(log_probability) => log_probability,
            None => search::find_path(self, root, machine, &mut case.test).map_err(|mismatch| {
                let mut diagnostic = *mismatch.diagnostic;
                let step = self.steps.get(mismatch.step_index);
                diagnostic.hints.extend(step.and_then(SavedStep::build_normalization_hint));
                let number = self.steps.len().min(mismatch.step_index + 1);
                build_obsolete_error(id, &format!("step {number}"), diagnostic)
            })?,
        };
        Ok(libm::log(machine.profile().roots[root.index()]) + log_probability)
    }

    /// Returns `true` if `mtl` wrote the test, so that it lists every value that was sent. A
    /// manually written test may omit a value that the model determines.
    fn is_recorded(&self) -> bool {
        self.model.is_some()
    }

    /// Starts the test's use case, and checks that the `start` message is the saved one.
    fn start_use_case(&self, machine: &mut Machine, test: &mut Trace) -> EvalResult<RootId> {
        let model = machine.model();
        let is_implied = model.roots.len() == 1 && !self.is_recorded();
        let root = match &self.usecase {
            Some(name) => model.find_use_case(name)?,
            None if is_implied || model[RootId(0)].use_case.is_none() => RootId(0),
            None => {
                let message = "the model has use cases, and the test names none";
                return Err(Diagnostic::error(message).into());
            }
        };
        machine.start(root, test)?;
        let Some(use_case) = model[root].use_case.as_ref().filter(|_| self.is_recorded()) else {
            return Ok(root);
        };
        let reject = |message| Diagnostic::error(message).label(use_case.span, "this use case");
        if sort_texts(&self.given) != sort_texts(&use_case.given) {
            let (name, given) =
                (&use_case.name, truncate_text(&json!(self.given).to_string(), 200));
            return Err(reject(format!("`given` of `{name}` is no longer {given}")).into());
        }
        for (variable, value) in list_given_variables(machine, root) {
            let (name, value) = (&variable.name, value.display(&variable.ty));
            if let Some(saved) = find_member(&self.variables, name)
                && !is_same_value(saved, value)
            {
                return Err(reject(describe_changed_value(name, saved, value)).into());
            }
        }
        Ok(root)
    }

    /// The fast path for an unedited model, with no backtracking. Returns the log probability of
    /// the steps, or `None` unless each step's `transition` has the saved state names, sends the
    /// saved message and makes the saved checks.
    fn replay_by_transition_number(&self, machine: &mut Machine, test: &mut Trace) -> Option<f64> {
        let model = machine.model();
        let mut log_probability = 0.0;
        for (index, step) in self.steps.iter().enumerate() {
            let transition = TransitionId(step.transition?);
            let choice = model.transitions.get(transition.index())?.choice;
            if !step.has_event_of(model, choice) {
                return None;
            }
            let chosen = machine.find_move(choice).ok()??;
            let mut matcher = StepMatcher::new(model, self, index, &[]);
            log_probability += libm::log(matcher.fire_saved_step(machine, chosen, test).ok()?);
            let fired = test.last()?;
            if fired.transition != transition
                || !step.has_checks_of(model, fired)
                || step.rank_transition(model, transition) != Rank::default()
            {
                return None;
            }
        }
        Some(log_probability)
    }
}

impl SavedStep {
    /// Returns what [`JsonlPrinter`](super::JsonlPrinter) writes for `step`, with the name of every
    /// class.
    fn from_step(model: &Model, step: Step) -> SavedStep {
        let convert_transition = |(transition, source): (TransitionId, StateId)| SavedStep {
            transition: Some(transition.0),
            from: Some(model.state_name(source)),
            to: Some(model.state_name(model[transition].target)),
            event: model.event_name(model[transition].choice).map(str::to_owned),
            ..SavedStep::default()
        };
        let convert_class =
            |class| (model.part_of(class).name.to_string(), json!(model[class].name.as_str()));
        SavedStep {
            after_ms: step.wait().map(convert_duration),
            inputs: convert_values(step.inputs(model)),
            observed: convert_values(step.observed(model)),
            classes: step.classes().map(convert_class).collect(),
            outputs: convert_values(step.outputs(model)),
            expect: step.expectations().map(|(id, _)| model[id].text.to_string()).collect(),
            also: step.synchronized_transitions().map(convert_transition).collect(),
            ..convert_transition((step.transition, step.source_state(model)))
        }
    }

    /// Returns the target names of the leading transition and of the synchronized ones.
    fn list_targets(&self) -> impl Iterator<Item = &String> {
        std::iter::once(self).chain(&self.also).filter_map(|step| step.to.as_ref())
    }

    /// Returns `true` if `fired` has exactly the saved outputs, observed values and `expect` texts.
    fn has_checks_of(&self, model: &Model, fired: Step) -> bool {
        let conditions = fired.expectations().map(|(id, _)| &*model[id].text);
        has_same_values(&self.outputs, fired.outputs(model))
            && has_same_values(&self.observed, fired.observed(model))
            && conditions.eq(&self.expect)
    }

    /// Returns `true` if the step sends a message. Any other step is silent.
    fn is_message(&self) -> bool {
        self.event.is_some() || self.after_ms.is_some()
    }

    /// Returns the transition number of a manually written step that has no event and no target.
    fn sole_transition_number(&self) -> Option<u32> {
        self.transition.filter(|_| self.event.is_none() && self.to.is_none())
    }

    fn has_event_of(&self, model: &Model, choice: ChoiceId) -> bool {
        match (self.sole_transition_number(), &self.event) {
            (Some(number), _) => model[choice].transitions.range().contains(&(number as usize)),
            (None, Some(name)) => model.has_event(choice, name),
            (None, None) => model[choice].event.is_none(),
        }
    }

    fn rank_transition(&self, model: &Model, transition: TransitionId) -> Rank {
        let differs = |state: StateId, name: &Option<String>| {
            name.as_ref().is_some_and(|name| !model.has_full_name(state, name))
        };
        let Transition { choice, target, .. } = model[transition];
        let has_other_source = matches!(model[choice].source, ChoiceSource::State(source) if differs(source, &self.from));
        Rank {
            name_mismatch_count: u8::from(has_other_source) + u8::from(differs(target, &self.to)),
            number_distance: self.transition.map_or(0, |number| number.abs_diff(transition.0)),
        }
    }

    /// Returns the best rank among the transitions of `choice`.
    fn rank_choice(&self, model: &Model, choice: ChoiceId) -> Option<Rank> {
        let transitions = model[choice].transitions.iter();
        transitions.map(|transition| self.rank_transition(model, transition)).min()
    }

    /// Returns a hint if a saved value is not in NFC. Strings are data, so unlike names they are
    /// not normalized.
    fn build_normalization_hint(&self) -> Option<String> {
        let mut values = self.inputs.values().chain(self.observed.values());
        let value = values.find(|value| !unicode_normalization::is_nfc(&value.to_string()))?;
        Some(format!(
            "the accents in {} are decomposed, which makes it another string; save the file in the Unicode form NFC",
            truncate_text(&value.to_string(), 40)
        ))
    }
}

/// Returns the variables that the `start` message sends for `root`, which `machine` has just
/// started.
pub(crate) fn list_given_variables<'m>(
    machine: &Machine<'m>,
    root: RootId,
) -> Vec<(&'m Variable, Value)> {
    let model = machine.model();
    let setup = model[root].use_case.iter().flat_map(|use_case| &use_case.setup);
    let assigned = setup.flat_map(Expr::written_variables);
    assigned
        .filter(|&id| model[id].role != VariableRole::Output)
        .map(|id| (&model[id], machine.get(id)))
        .collect()
}

fn has_same_values<'a>(
    saved: &Map<String, Json>,
    mut values: impl Iterator<Item = NamedValue<'a>>,
) -> bool {
    let matched_count = values.try_fold(0, |count, (name, value)| {
        is_same_value(saved.get(name)?, value).then_some(count + 1)
    });
    matched_count == Some(saved.len())
}

fn convert_values<'a>(values: impl Iterator<Item = NamedValue<'a>>) -> Map<String, Json> {
    let convert_value = |value| serde_json::to_value(value).unwrap_or_default();
    values.map(|(name, value)| (name.to_owned(), convert_value(value))).collect()
}

fn convert_duration(micros: i64) -> Json {
    json!(Value::Duration(micros).display(&Type::Duration))
}

fn sort_texts(texts: &[String]) -> Vec<String> {
    let mut sorted: Vec<String> =
        texts.iter().map(|text| normalize_name(text).to_string()).collect();
    sorted.sort();
    sorted
}

fn build_obsolete_error(id: u64, location: &str, mut diagnostic: Diagnostic) -> GenerationError {
    diagnostic.message = format!("test {id} is obsolete at {location}: {}", diagnostic.message);
    GenerationError { id, diagnostic: Box::new(diagnostic) }
}

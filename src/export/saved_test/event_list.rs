//! Reads the short forms of a manually written test: a step that is only the name of its event, and
//! a line that is only a list of steps.

use super::SavedStep;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt;

struct StepOrEvent(SavedStep);

struct StepVisitor;

impl<'de> Deserialize<'de> for StepOrEvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<StepOrEvent, D::Error> {
        deserializer.deserialize_any(StepVisitor).map(StepOrEvent)
    }
}

impl<'de> Visitor<'de> for StepVisitor {
    type Value = SavedStep;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a step, or the name of an event")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<SavedStep, E> {
        Ok(SavedStep { event: Some(name.to_owned()), ..SavedStep::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<SavedStep, A::Error> {
        SavedStep::deserialize(MapAccessDeserializer::new(entries))
    }
}

pub(super) fn deserialize_steps<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<SavedStep>, D::Error> {
    let steps = Vec::<StepOrEvent>::deserialize(deserializer)?;
    Ok(steps.into_iter().map(|StepOrEvent(step)| step).collect())
}

/// Parses a non-empty list of steps, each of which must send a message. Unknown keys are ignored,
/// so without that requirement a JSON array of whole tests would be read as one test that sends
/// nothing.
pub(super) fn parse_messages(line: &str) -> serde_json::Result<Vec<SavedStep>> {
    let mut deserializer = serde_json::Deserializer::from_str(line);
    let steps = deserialize_steps(&mut deserializer)?;
    deserializer.end()?;
    match steps.iter().position(|step| !step.is_message()) {
        Some(index) => Err(Error::custom(format!(
            "item {} of the list has no `event` or `after_ms`",
            index + 1
        ))),
        None if steps.is_empty() => Err(Error::custom("the list has no events")),
        None => Ok(steps),
    }
}

//! The adapter protocol: serializes messages and parses replies. Expected results are never sent.

use super::AdapterError;
use crate::export::saved_test::list_given_variables;
use crate::interp::{Machine, Step};
use crate::ir::*;
use crate::text::{find_closest_name, format_thousands};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value as Json};

#[derive(Clone, Copy)]
pub(super) enum ProtocolMessage<'a> {
    /// `machine` must have just started the test.
    Start {
        test_id: u64,
        root: RootId,
        machine: &'a Machine<'a>,
    },
    /// The message for a step that [is sent](Step::is_sent).
    Step(&'a Model, Step<'a>),
    End,
}

#[derive(Default)]
pub(super) struct Reply {
    pub outputs: Map<String, Json>,
    pub observed: Map<String, Json>,
    pub state: Option<Json>,
    pub error: Option<Json>,
    pub abort: Option<Json>,
    /// The unparsed reply line.
    pub line: String,
}

impl Serialize for ProtocolMessage<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        match *self {
            ProtocolMessage::Start { test_id, root, machine } => {
                object.serialize_entry("type", "start")?;
                object.serialize_entry("test", &test_id)?;
                if let Some(use_case) = &machine.model()[root].use_case {
                    write_use_case(root, use_case, machine, &mut object)?;
                }
            }
            ProtocolMessage::Step(model, step) => write_step(model, step, &mut object)?,
            ProtocolMessage::End => object.serialize_entry("type", "end")?,
        }
        object.end()
    }
}

fn write_use_case<M: SerializeMap>(
    root: RootId,
    use_case: &UseCase,
    machine: &Machine,
    object: &mut M,
) -> Result<(), M::Error> {
    object.serialize_entry("usecase", use_case.name.as_str())?;
    if !use_case.given.is_empty() {
        object.serialize_entry("given", &use_case.given)?;
    }
    if use_case.setup.is_none() {
        return Ok(());
    }
    let values = list_given_variables(machine, root);
    let entries =
        values.iter().map(|(variable, value)| (&*variable.name, value.display(&variable.ty)));
    object.serialize_entry("variables", &LazyObject(|| entries.clone()))
}

fn write_step<M: SerializeMap>(model: &Model, step: Step, object: &mut M) -> Result<(), M::Error> {
    let wait = step.wait().map(Value::Duration);
    let wait = wait.as_ref().map(|wait| wait.display(&Type::Duration));
    let Some(event) = step.event(model) else {
        object.serialize_entry("type", "wait")?;
        return object.serialize_entry("ms", &wait);
    };
    object.serialize_entry("type", "step")?;
    object.serialize_entry("event", event)?;
    let collaboration = model.collaboration.as_ref();
    let message = collaboration.and_then(|collaboration| collaboration.message(step.transition));
    if let Some(message) = message {
        object.serialize_entry("object", message.receiver.as_str())?;
        object.serialize_entry("message", message.name.as_str())?;
        object.serialize_entry("sender", &message.sender.as_deref())?;
        object.serialize_entry("signal", &message.is_signal)?;
    }
    let inputs = || {
        step.inputs(model)
            .map(|(name, value)| (model.strip_object_prefix(step.transition, name), value))
    };
    object.serialize_entry("inputs", &LazyObject(inputs))?;
    wait.map_or(Ok(()), |wait| object.serialize_entry("after_ms", &wait))
}

/// Serializes the entries that a closure yields as a JSON object.
struct LazyObject<F>(F);

impl<'a, I: Iterator<Item = (&'a str, ValueDisplay<'a>)>, F: Fn() -> I> Serialize
    for LazyObject<F>
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0())
    }
}

/// The maximum number of keys and values in a reply. Each may take two bytes in the line, but a
/// hundred times that once parsed.
const MAX_REPLY_ELEMENTS: usize = 4_000_000;

const REPLY_KEYS: [&str; 5] = ["outputs", "observed", "state", "error", "abort"];
/// Words that are one edit from a reply key, and have a meaning of their own.
const UNRELATED_WORDS: [&str; 10] =
    ["stats", "stat", "stage", "stale", "stake", "slate", "skate", "statue", "estate", "observer"];

impl Reply {
    /// A key whose value is null counts as absent, and unknown keys are ignored unless they are
    /// misspellings of known ones.
    pub fn parse(line: String) -> Result<Reply, AdapterError> {
        let build_error = |reason: &str| {
            AdapterError::InvalidReply(format!("{reason}: {}", truncate_for_message(&line)))
        };
        if line.len() > MAX_REPLY_ELEMENTS && count_json_elements(&line) > MAX_REPLY_ELEMENTS {
            return Err(build_error(&format!(
                "the reply has more than {} keys and values",
                format_thousands(MAX_REPLY_ELEMENTS)
            )));
        }
        let parsed = serde_json::from_str(&line).or_else(|error| match line.trim_start() {
            object if object.starts_with('{') => serde_json::from_str(&wrap_non_finite(object)),
            _ => Err(error),
        });
        let object = match parsed {
            Ok(Json::Object(object)) => object,
            Ok(_) => return Err(build_error("the reply is not a JSON object")),
            Err(_) => return Err(build_error("the reply is not JSON")),
        };
        if is_echo(&object) {
            return Err(build_error("the reply is an echo of the message that was sent"));
        }
        if let Some((key, expected)) = find_misspelled_key(&object) {
            return Err(build_error(&format!("the reply's key `{key}` should be `{expected}`")));
        }
        let mut reply = Reply::default();
        for (key, value) in object {
            match (key.as_str(), value) {
                (_, Json::Null) => {}
                ("outputs", Json::Object(values)) => reply.outputs = values,
                ("observed", Json::Object(values)) => reply.observed = values,
                ("outputs" | "observed", _) => {
                    return Err(build_error(&format!("the reply's `{key}` is not an object")));
                }
                ("state", state) => reply.state = Some(state),
                ("error", reason) => reply.error = Some(reason),
                ("abort", reason) => reply.abort = Some(reason),
                _ => {}
            }
        }
        Ok(Reply { line, ..reply })
    }
}

/// Returns `true` if `reply` is a `step` or `wait` message with nothing added. The other messages
/// request no result, so an adapter may acknowledge them by echoing them.
fn is_echo(reply: &Map<String, Json>) -> bool {
    let (required, optional): (&[&str], &[&str]) = match reply.get("type").and_then(Json::as_str) {
        Some("step") => {
            (&["type", "event", "inputs"], &["after_ms", "object", "message", "sender", "signal"])
        }
        Some("wait") => (&["type", "ms"], &[]),
        _ => return false,
    };
    let is_message_key = |key: &str| required.contains(&key) || optional.contains(&key);
    required.iter().all(|key| reply.contains_key(*key))
        && reply.keys().all(|key| is_message_key(key))
}

/// Returns a misspelled key and its correct spelling. Ignoring such a key would turn a failure into
/// a pass.
fn find_misspelled_key(reply: &Map<String, Json>) -> Option<(&str, &'static str)> {
    let has_key = |key: &str| reply.get(key).is_some_and(|value| !value.is_null());
    let keys = reply.keys().filter(|key| !REPLY_KEYS.contains(&key.as_str()));
    keys.filter(|key| has_key(key)).find_map(|key| {
        // If `outputs` is present too, a key `output` holds something else, such as a log.
        let result_key = || find_similar_result_key(key).filter(|expected| !has_key(expected));
        Some((key.as_str(), find_closest_name(key, ["error", "abort"]).or_else(result_key)?))
    })
}

/// Returns the key among `outputs`, `observed` and `state` that is at most one edit from `key`,
/// ignoring case.
fn find_similar_result_key(key: &str) -> Option<&'static str> {
    let word = key.trim().to_lowercase();
    let is_word = word.len() < 10 && word.chars().all(char::is_alphabetic);
    if !is_word || UNRELATED_WORDS.contains(&word.as_str()) {
        return None;
    }
    let spellings = [
        ("outputs", "outputs"),
        ("output", "outputs"),
        ("observed", "observed"),
        ("state", "state"),
    ];
    let mut similar =
        spellings.into_iter().filter(|(spelling, _)| strsim::osa_distance(&word, spelling) <= 1);
    similar.next().map(|(_, expected)| expected)
}

/// Returns the approximate number of keys and values in the JSON text `line`.
fn count_json_elements(line: &str) -> usize {
    let (mut in_string, mut is_escaped) = (false, false);
    let starts_element = |byte: &u8| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !in_string && b"[{,:".contains(byte)
    };
    line.bytes().filter(starts_element).count()
}

/// Replaces each non-finite number in `line` with an object, which equals no number or string. JSON
/// has no `NaN` or `Infinity`, but many libraries write them. They are wrong outputs of the system,
/// and not errors of the test harness.
fn wrap_non_finite(line: &str) -> String {
    let is_delimiter =
        |character: char| !character.is_alphanumeric() && !matches!(character, '+' | '-' | '.');
    let (mut wrapped, mut in_string, mut is_escaped) = (String::new(), false, false);
    for token in line.split_inclusive(is_delimiter) {
        let (word, delimiter) = token.split_at(token.trim_end_matches(is_delimiter).len());
        if !in_string && word.parse().is_ok_and(|number: f64| !number.is_finite()) {
            wrapped += &format!(r#"{{"non-finite":"{word}"}}{delimiter}"#);
        } else {
            wrapped += token;
        }
        let is_literal = is_escaped && word.is_empty();
        in_string ^= delimiter == "\"" && !is_literal;
        is_escaped = delimiter == "\\" && !is_literal;
    }
    wrapped
}

/// Trims and truncates an adapter's output for use in an error message.
pub(super) fn truncate_for_message(text: &str) -> String {
    crate::text::truncate_text(text.trim(), 500)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn parse_too_many_elements_is_rejected() {
        assert_eq!(count_json_elements(r#"{"a,\\":[1,"\",:{"]}"#), 4);
        let oversized_reply =
            format!(r#"{{"outputs":{{"a":[{}0]}}}}"#, "0,".repeat(MAX_REPLY_ELEMENTS));
        let error = Reply::parse(oversized_reply).err();
        assert!(
            matches!(error, Some(AdapterError::InvalidReply(reason)) if reason.contains("4,000,000"))
        );
    }

    #[test]
    fn parse_non_finite_numbers_wraps_them_outside_strings() {
        let line = r#"{"outputs":{"NaN":"a\" NaN \\","b":[-Infinity, 1e999,1.5],"c":NaN}}"#;
        let non_finite = |word: &str| json!({ "non-finite": word });
        assert_eq!(
            Json::Object(Reply::parse(line.into()).unwrap().outputs),
            json!({"NaN": "a\" NaN \\", "b": [non_finite("-Infinity"), non_finite("1e999"), 1.5], "c": non_finite("NaN")})
        );
        assert!(Reply::parse("NaN".into()).is_err());
    }
}

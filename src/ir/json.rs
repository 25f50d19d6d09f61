//! Converts values to and from JSON. An enum is its variant's name, a record an object, a tuple an
//! array, a duration a number of milliseconds, and `none` null. A map is an object if its keys are
//! scalars or strings, and an array of `[key, value]` pairs otherwise.
//! A duration that a float cannot hold is a string of the exact milliseconds.

use super::{Model, TransitionId, Type, Value, ValueDisplay};
use crate::text::is_same_name;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json};

/// The fields that identify a transition in JSON output.
#[derive(Serialize)]
pub struct TransitionKeys<'a> {
    transition: u32,
    from: String,
    to: String,
    event: Option<&'a str>,
}

impl Model {
    pub fn transition_keys(&self, id: TransitionId) -> TransitionKeys<'_> {
        TransitionKeys {
            transition: id.0,
            from: self.source_name(self[self[id].choice].source),
            to: self.state_name(self[id].target),
            event: self.event_name(self[id].choice),
        }
    }
}

impl Serialize for ValueDisplay<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (key_type, item_type) = self.ty.key_and_item_types();
        match (self.value, self.ty) {
            (Value::None, _) => serializer.serialize_none(),
            (Value::Bool(boolean), _) => serializer.serialize_bool(*boolean),
            (Value::Int(integer), _) => serializer.serialize_i64(*integer),
            (Value::Float(number), _) => serializer.serialize_f64(*number),
            (Value::Duration(micros), _) if micros % 1000 == 0 => {
                serializer.serialize_i64(micros / 1000)
            }
            (Value::Duration(micros), _) => match format_long_duration(*micros) {
                Some(text) => serializer.serialize_str(&text),
                None => serializer.serialize_f64(*micros as f64 / 1000.0),
            },
            (Value::Variant(_), _) => self.variant_name().serialize(serializer),
            (Value::String(text), _) => serializer.serialize_str(text),
            (Value::List(items), _) => {
                serializer.collect_seq(items.iter().map(|item| item.display(item_type)))
            }
            (Value::Map(map), _) => {
                let entries =
                    map.iter().map(|(key, item)| (key.display(key_type), item.display(item_type)));
                if is_object_key(key_type) {
                    serializer.collect_map(entries)
                } else {
                    serializer.collect_seq(entries)
                }
            }
            (Value::Tuple(fields), Type::Record(record)) => serializer.collect_map(
                record
                    .fields
                    .iter()
                    .zip(fields.iter())
                    .map(|((name, ty), field)| (name.as_str(), field.display(ty))),
            ),
            (Value::Tuple(fields), ty) => serializer.collect_seq(
                fields.iter().enumerate().map(|(index, field)| field.display(ty.field_type(index))),
            ),
        }
    }
}

impl Value {
    /// Converts `json` to a value of type `ty`; `None` on a type mismatch. `3.0` is accepted as an
    /// `int` and `3` as a `float`, since many languages do not distinguish them. Object members
    /// that are not fields of the record are ignored.
    pub fn from_json(json: &Json, ty: &Type) -> Option<Value> {
        Some(match (ty, json) {
            (Type::Optional(_), Json::Null) => Value::None,
            (Type::Optional(inner), _) => Value::from_json(json, inner)?,
            (Type::Bool, _) => Value::Bool(json.as_bool()?),
            (Type::Int, _) => Value::Int(parse_integer(json)?),
            (Type::Float, _) => Value::Float(json.as_f64()? + 0.0),
            (Type::Duration, _) => Value::Duration(parse_duration(json)?),
            (Type::String, Json::String(text)) => Value::string(text),
            (Type::Enum(enum_type), Json::String(name)) => Value::Variant(
                enum_type.variants.iter().position(|variant| is_same_name(variant, name))? as u32,
            ),
            (Type::Record(record), Json::Object(object)) => Value::tuple(parse_values(
                record
                    .fields
                    .iter()
                    .map(|(name, ty)| (find_member(object, name).unwrap_or(&Json::Null), ty)),
            )?),
            (Type::Tuple(types), Json::Array(fields)) if types.len() == fields.len() => {
                Value::tuple(parse_values(fields.iter().zip(types.iter()))?)
            }
            (Type::List(ty), Json::Array(items)) => {
                Value::list(parse_values(items.iter().map(|item| (item, &**ty)))?)
            }
            (Type::Map(entry), _) => Value::map(parse_map_entries(json, &entry.0, &entry.1)?),
            _ => return None,
        })
    }
}

/// Returns the member of `object` whose key equals `name` after Unicode normalization.
pub fn find_member<'a>(object: &'a Map<String, Json>, name: &str) -> Option<&'a Json> {
    match object.get(name) {
        None if !name.is_ascii() => {
            object.iter().find_map(|(key, value)| is_same_name(name, key).then_some(value))
        }
        value => value,
    }
}

fn is_object_key(ty: &Type) -> bool {
    ty.is_scalar() || matches!(ty, Type::String | Type::Unknown)
}

fn parse_values<'a>(
    typed_values: impl Iterator<Item = (&'a Json, &'a Type)>,
) -> Option<Vec<Value>> {
    typed_values.map(|(json, ty)| Value::from_json(json, ty)).collect()
}

fn parse_map_entries(
    json: &Json,
    key_type: &Type,
    item_type: &Type,
) -> Option<Vec<(Value, Value)>> {
    let parse_entry = |key: &Json, item: &Json| {
        Value::from_json(key, key_type).zip(Value::from_json(item, item_type))
    };
    let parse_member = |(key, item): (&String, &Json)| match key_type {
        Type::String | Type::Enum(_) => parse_entry(&Json::from(key.as_str()), item),
        Type::Duration if parse_long_duration(key).is_some() => {
            parse_entry(&Json::from(key.as_str()), item)
        }
        _ => parse_entry(&serde_json::from_str(key).ok()?, item),
    };
    let parse_pair = |pair: &Json| match &pair.as_array()?[..] {
        [key, item] => parse_entry(key, item),
        _ => None,
    };
    match json {
        Json::Object(object) => object.iter().map(parse_member).collect(),
        _ => json.as_array()?.iter().map(parse_pair).collect(),
    }
}

/// Formats `micros` as decimal milliseconds if a JSON number would lose precision, and returns
/// `None` otherwise. Floats from 2^43 (278 years in milliseconds) are more than 0.001 apart.
fn format_long_duration(micros: i64) -> Option<String> {
    let (millis, fraction) = (micros / 1000, micros.unsigned_abs() % 1000);
    (fraction != 0 && millis.unsigned_abs() >= 1 << 43).then(|| format!("{millis}.{fraction:03}"))
}

/// The inverse of [`format_long_duration`]. No other string is a duration.
fn parse_long_duration(text: &str) -> Option<i64> {
    let micros = text.replace('.', "").parse().ok()?;
    (format_long_duration(micros)? == text).then_some(micros)
}

/// Converts the milliseconds in `json` to the nearest number of microseconds.
fn parse_duration(json: &Json) -> Option<i64> {
    if let Some(text) = json.as_str() {
        return parse_long_duration(text);
    }
    if let Some(millis) = json.as_i64() {
        return millis.checked_mul(1000);
    }
    // The float nearest to an `i64` limit lies just beyond that limit, so the conversion saturates.
    let limit = i64::MAX as f64 / 1000.0;
    let millis = json.as_f64().filter(|millis| millis.abs() <= limit)?;
    let fraction = libm::round(millis.fract() * 1000.0) as i64;
    Some((millis as i64).saturating_mul(1000).saturating_add(fraction))
}

fn parse_integer(json: &Json) -> Option<i64> {
    json.as_i64().or_else(|| to_exact_integer(json.as_f64()?))
}

/// Converts `number` if it is integral and at most 2^53 in magnitude, so that it is exact.
fn to_exact_integer(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() <= (1u64 << 53) as f64).then_some(number as i64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::sync::Arc;

    #[test]
    fn json_round_trip_preserves_values() {
        let map = |key, item| Type::Map(Arc::new((key, item)));
        let pair = Type::Tuple([Type::Int, Type::Bool].into());
        for (json, ty) in [
            (json!({"7": "a", "-1": "b"}), map(Type::Int, Type::String)),
            (json!([[[1, true], 0.5]]), map(pair, Type::Float)),
            (
                json!([20, 0.25, null]),
                Type::List(Arc::new(Type::Optional(Arc::new(Type::Duration)))),
            ),
        ] {
            assert_eq!(json!(Value::from_json(&json, &ty).unwrap().display(&ty)), json);
        }
    }

    #[test]
    fn duration_of_any_magnitude_round_trips_through_text() {
        let ty = Type::Map(Arc::new((Type::Duration, Type::Duration)));
        let powers = (0..63).flat_map(|bits| [1i64 << bits, (1i64 << bits).saturating_mul(1000)]);
        for base in powers.flat_map(|power| [power, -power]) {
            for micros in (-1001..=1001).step_by(11).map(|offset| base.saturating_add(offset)) {
                let value = Value::map([(Value::Duration(micros), Value::Duration(micros))]);
                let text = serde_json::to_string(&value.display(&ty)).unwrap();
                let read = Value::from_json(&serde_json::from_str(&text).unwrap(), &ty);
                assert_eq!(read, Some(value), "{text}");
            }
        }
        assert_eq!(Value::from_json(&json!("1.500"), &Type::Duration), None);
        assert_eq!(Value::from_json(&json!(1e16), &Type::Duration), None);
    }

    #[test]
    fn int_from_json_rejects_fraction_and_overflow() {
        assert_eq!(Value::from_json(&json!(3.0), &Type::Int), Some(Value::Int(3)));
        assert_eq!(Value::from_json(&json!(3.5), &Type::Int), None);
        assert_eq!(Value::from_json(&json!(u64::MAX), &Type::Int), None);
    }
}

//! Formats values in the syntax of the language.

use super::{Type, Value};
use crate::text::quote::write_quoted;
use std::fmt::{self, Write};

/// A value paired with its type, which supplies the names of variants and fields. It displays in
/// the language's syntax, and serializes as JSON.
#[derive(Clone, Copy, Debug)]
pub struct ValueDisplay<'a> {
    pub value: &'a Value,
    pub ty: &'a Type,
}

impl Value {
    pub fn display<'a>(&'a self, ty: &'a Type) -> ValueDisplay<'a> {
        let ty = ty.strip_optional();
        ValueDisplay { value: self, ty }
    }
}

impl<'a> ValueDisplay<'a> {
    /// Returns the variant name of an enum value; `None` for any other value.
    pub fn variant_name(self) -> Option<&'a str> {
        match (self.value, self.ty) {
            (Value::Variant(index), Type::Enum(enum_type)) => {
                Some(enum_type.variants.get(*index as usize)?)
            }
            _ => None,
        }
    }

    /// Formats like `Display`, except that a top-level string is not quoted.
    pub fn to_unquoted_string(self) -> String {
        match self.value {
            Value::String(text) => text.to_string(),
            _ => self.to_string(),
        }
    }

    /// Formats like `Display`, truncated to about 120 bytes for use in a message.
    pub fn to_truncated_string(self) -> String {
        struct TruncatingWriter(String);
        impl Write for TruncatingWriter {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.chars().try_for_each(|character| {
                    self.0.push(character);
                    if self.0.len() < 120 { Ok(()) } else { Err(fmt::Error) }
                })
            }
        }
        let mut writer = TruncatingWriter(String::new());
        if self.write(&mut writer).is_err() {
            writer.0.push('…');
        }
        writer.0
    }

    /// Writes the same text as `Display`, without the overhead of a `Formatter`.
    pub fn write(self, out: &mut impl Write) -> fmt::Result {
        match self.value {
            Value::None => out.write_str("none"),
            Value::Bool(boolean) => out.write_str(if *boolean { "true" } else { "false" }),
            Value::Int(integer) => out.write_str(itoa::Buffer::new().format(*integer)),
            Value::Float(number) => out.write_str(ryu::Buffer::new().format(*number)),
            Value::Duration(micros) => write_duration(*micros, out),
            Value::Variant(_) => out.write_str(self.variant_name().unwrap_or("?")),
            Value::String(text) => write_quoted(text, r"\u{0}", out),
            Value::List(items) => write_delimited(out, "[", items.iter(), "]", |out, item| {
                item.display(self.ty.key_and_item_types().1).write(out)
            }),
            Value::Map(map) => write_delimited(out, "{", map.iter(), "}", |out, (key, value)| {
                key.display(self.ty.key_and_item_types().0).write(out)?;
                out.write_str(": ")?;
                value.display(self.ty.key_and_item_types().1).write(out)
            }),
            Value::Tuple(fields) => self.write_fields(fields, out),
        }
    }

    fn write_fields(self, fields: &[Value], out: &mut impl Write) -> fmt::Result {
        let Type::Record(record) = self.ty else {
            return write_delimited(
                out,
                "(",
                fields.iter().enumerate(),
                ")",
                |out, (index, field)| field.display(self.ty.field_type(index)).write(out),
            );
        };
        out.write_str(&record.name)?;
        let fields = record.fields.iter().zip(fields);
        write_delimited(out, " { ", fields, " }", |out, ((name, ty), field)| {
            out.write_str(name)?;
            out.write_str(": ")?;
            field.display(ty).write(out)
        })
    }
}

impl fmt::Display for ValueDisplay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f)
    }
}

fn write_delimited<W: Write, T>(
    out: &mut W,
    open: &str,
    items: impl Iterator<Item = T>,
    close: &str,
    mut write_item: impl FnMut(&mut W, T) -> fmt::Result,
) -> fmt::Result {
    out.write_str(open)?;
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.write_str(", ")?;
        }
        write_item(out, item)?;
    }
    out.write_str(close)
}

fn write_duration(micros: i64, out: &mut impl Write) -> fmt::Result {
    let (unit, unit_micros) = match micros.unsigned_abs() {
        0 => ("s", 1_000_000),
        1..1000 => ("us", 1),
        1000..1_000_000 => ("ms", 1000),
        magnitude if magnitude % 3_600_000_000 == 0 => ("h", 3_600_000_000),
        magnitude if magnitude % 60_000_000 == 0 => ("min", 60_000_000),
        _ => ("s", 1_000_000),
    };
    if micros < 0 {
        out.write_char('-')?;
    }
    let (integer, mut remainder) =
        (micros.unsigned_abs() / unit_micros, micros.unsigned_abs() % unit_micros);
    out.write_str(itoa::Buffer::new().format(integer))?;
    if remainder > 0 {
        out.write_char('.')?;
    }
    while remainder > 0 {
        out.write_char(char::from(b'0' + (remainder * 10 / unit_micros) as u8))?;
        remainder = remainder * 10 % unit_micros;
    }
    out.write_str(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duration_unit_depends_on_magnitude() {
        let formatted = [0, 999, 1500, 20_000, 1_020_000, -90_000_000, 600_000_000]
            .map(|micros| Value::Duration(micros).display(&Type::Duration).to_string());
        assert_eq!(formatted, ["0s", "999us", "1.5ms", "20ms", "1.02s", "-90s", "10min"]);
    }
}

//! Parses a logged value as a value of one of the model's types.

use super::Observation;
use super::number::{DecimalSeparator, parse_number};
use super::rows::to_comparable_name;
use crate::explore::InputEvidence;
use crate::interp::InputRequest;
use crate::ir::*;
use crate::text::normalize_name;
use serde_json::Value as Json;

impl Observation<'_> {
    /// Returns the logged value of the requested input if one of its classes contains that value,
    /// else the class that the cell names, else `Impossible`. Returns `None` if the cell is absent,
    /// or is blank and matches no value.
    pub fn get_input_evidence(&self, request: &mut InputRequest) -> Option<InputEvidence> {
        let (model, part) = (request.model(), request.part);
        let variable = &model[request.variable];
        let ty = variable.ty.field_type_at(&part.field_path);
        let cell = self.find_cell(&part.name).or_else(|| self.find_field(variable, part))?;
        let classes = request.classes;
        let mut is_offered = |value: &Value| {
            classes.iter().any(|class| {
                request.evaluate_domain(class.id).is_ok_and(|domain| domain.contains(value))
            })
        };
        if let Some(value) =
            self.parse_candidates(&part.name, &cell, ty).into_iter().find(&mut is_offered)
        {
            return Some(InputEvidence::Value(value));
        }
        let name = to_comparable_name(cell.as_str().unwrap_or_default());
        let named_class = part
            .classes
            .iter()
            .find(|&class| model[class].is_named && to_comparable_name(&model[class].name) == name);
        (!is_blank(&cell))
            .then(|| named_class.map_or(InputEvidence::Impossible, InputEvidence::Class))
    }

    /// Returns the possible interpretations of the value `name`, or `None` if the line has no such
    /// value.
    pub fn parse_logged_value(&self, name: &str, ty: &Type) -> Option<Vec<Value>> {
        Some(self.parse_candidates(name, &self.find_cell(name).filter(|cell| !is_blank(cell))?, ty))
    }

    fn find_cell(&self, name: &str) -> Option<Json> {
        let entry = self.values.iter().find(|(other, _)| *other == name);
        entry.map(|(_, cell)| cell.clone())
    }

    /// Extracts `part` from the JSON object that holds the whole record `variable`.
    fn find_field(&self, variable: &Variable, part: &InputPart) -> Option<Json> {
        let record = match self.find_cell(&variable.name)? {
            Json::String(text) => serde_json::from_str(&text).ok()?,
            other => other,
        };
        part.name.split('.').skip(1).try_fold(&record, |object, field| object.get(field)).cloned()
    }

    /// Returns the possible interpretations of `cell` as a `ty`, in order of preference.
    fn parse_candidates(&self, name: &str, cell: &Json, ty: &Type) -> Vec<Value> {
        let separator = if cell.is_string() && self.decimal_comma_columns.contains(&name) {
            DecimalSeparator::Comma
        } else {
            DecimalSeparator::Point
        };
        let mut forms = vec![cell.clone()];
        match cell {
            Json::String(text) => {
                forms.extend(self.list_json_forms(text.trim(), ty.strip_optional(), separator))
            }
            Json::Null => {}
            other => forms.extend(self.list_json_forms(
                &other.to_string(),
                ty.strip_optional(),
                separator,
            )),
        }
        if is_blank(cell) {
            forms.push(Json::Null);
        }
        forms.iter().filter_map(|json| Value::from_json(json, ty)).collect()
    }

    fn list_json_forms(&self, text: &str, ty: &Type, separator: DecimalSeparator) -> Vec<Json> {
        // A leading apostrophe prevents a spreadsheet from interpreting text as a formula.
        let unescaped = text.strip_prefix('\'').unwrap_or(text);
        let mut forms: Vec<Json> = match ty {
            Type::String => vec![
                text.into(),
                unescaped.into(),
                normalize_name(text).as_str().into(),
                // A conversion of the file's line endings also changes those within quotes.
                text.replace("\r\n", "\n").replace('\r', "\n").into(),
            ],
            Type::Enum(enum_type) => {
                let name = to_comparable_name(unescaped.rsplit("::").next().unwrap_or(unescaped));
                let matching =
                    enum_type.variants.iter().filter(|variant| to_comparable_name(variant) == name);
                matching.map(|variant| variant.as_str().into()).collect()
            }
            Type::Bool => match &*unescaped.to_lowercase() {
                "true" | "yes" | "1" => vec![true.into()],
                "false" | "no" | "0" => vec![false.into()],
                _ => Vec::new(),
            },
            _ if ty.is_number() => {
                return parse_number(unescaped, separator)
                    .or_else(|| (unescaped == "null").then_some(Json::Null))
                    .into_iter()
                    .collect();
            }
            _ => Vec::new(),
        };
        forms.extend(serde_json::from_str(unescaped));
        forms
    }
}

pub fn is_blank(cell: &Json) -> bool {
    cell.is_null() || cell.as_str().is_some_and(|text| text.trim().is_empty())
}

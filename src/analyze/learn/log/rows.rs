//! Reads the rows of a log, from CSV or from JSON lines.

use super::number::DecimalSeparator;
use super::time_column::TimeUnit;
use crate::analyze::learn::ColumnNames;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::{CASE_OPTION, EVENT_OPTION};
use crate::text::pluralize;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use serde_json::{Map, Value as Json};
use unicode_normalization::UnicodeNormalization;

#[derive(Default)]
pub struct Row<'m> {
    pub case: String,
    pub event: String,
    pub time: String,
    /// Keyed by the name in the model. A CSV cell is a JSON string.
    pub values: Vec<(&'m str, Json)>,
    /// The unit that the name of the time's column or key states.
    pub time_unit: Option<TimeUnit>,
}

/// The properties of a file other than its rows.
pub struct FileInfo {
    /// The names of the columns that are not used.
    pub unused_columns: IndexSet<String>,
    /// The decimal separator that is conventional with the file's delimiter.
    pub default_separator: DecimalSeparator,
    /// Whether `mtl run` wrote the times, which then count from the start of each case.
    pub starts_at_zero: bool,
}

/// Receives each line number, with its row or the reason why the line is invalid.
pub type RowSink<'a, 'm> = &'a mut dyn FnMut(usize, Result<Row<'m>, String>);

/// The default column names in the form of [`to_comparable_name`], in order of preference.
const CASE_COLUMN_NAMES: &[&str] =
    &["case", "caseid", "caseconceptname", "session", "sessionid", "trace", "traceid", "test"];
const EVENT_COLUMN_NAMES: &[&str] = &["event", "eventname", "activity", "conceptname", "action"];
const TIME_COLUMN_NAMES: &[&str] =
    &["time", "timestamp", "timetimestamp", "datetime", "timems", "ts"];
/// The number of rows that are searched for the header, which may follow a title.
const MAX_ROWS_TO_HEADER: usize = 30;

pub fn read_rows<'m>(
    text: &str,
    columns: &ColumnNames,
    inputs: &IndexSet<&'m str>,
    sink: RowSink<'_, 'm>,
) -> Result<FileInfo, Diagnostic> {
    // Concatenated files have a byte order mark at the start of each part.
    let text = text.trim_start_matches('\u{FEFF}').replace("\n\u{FEFF}", "\n");
    let mut reader = RowReader {
        columns,
        inputs,
        info: FileInfo {
            unused_columns: IndexSet::new(),
            default_separator: DecimalSeparator::Point,
            starts_at_zero: false,
        },
    };
    match text.trim_start().chars().next() {
        None => return Err(Diagnostic::error("the log is empty")),
        Some('{') => reader.read_json_lines(&text, sink)?,
        Some('[') => {
            return Err(Diagnostic::error("the log is one JSON array")
                .hint("write one object a line, as `jq -c '.[]'` does"));
        }
        Some(_) => reader.read_csv(&text, sink)?,
    }
    Ok(reader.info)
}

/// Returns `name` in NFC and lower case, without spaces and punctuation.
pub fn to_comparable_name(name: &str) -> String {
    name.nfc()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

struct RowReader<'a, 'm> {
    columns: &'a ColumnNames,
    inputs: &'a IndexSet<&'m str>,
    info: FileInfo,
}

#[derive(Clone, Copy, PartialEq)]
enum ColumnRole<'m> {
    Case,
    Event,
    Date,
    Time(Option<TimeUnit>),
    Input(&'m str),
    /// A JSON object that holds several inputs.
    InputObject,
    Unused,
}

impl<'m> RowReader<'_, 'm> {
    fn read_csv(&mut self, text: &str, sink: RowSink<'_, 'm>) -> Result<(), Diagnostic> {
        let header = b",;\t|".iter().copied().find_map(|delimiter| {
            let mut rows = read_csv_records(text, delimiter);
            let (header, roles) = rows.by_ref().take(MAX_ROWS_TO_HEADER).find_map(|(_, row)| {
                let roles = self.assign_roles(row.iter());
                (roles.contains(&ColumnRole::Case) && roles.contains(&ColumnRole::Event))
                    .then_some((row, roles))
            })?;
            Some((delimiter, header, roles, rows))
        });
        let (delimiter, header, roles, rows) =
            header.ok_or_else(|| self.build_missing_header_error(text))?;
        self.validate_header(&roles, header.iter())?;
        if delimiter == b';' {
            self.info.default_separator = DecimalSeparator::Comma;
        }
        self.info.starts_at_zero = header.iter().any(|name| name == "transition")
            && header
                .iter()
                .zip(&roles)
                .any(|(name, role)| name == "time_ms" && matches!(role, ColumnRole::Time(_)));
        let mut last_record = None;
        for (line, row) in rows {
            last_record = row.position().map(|position| (line, position.byte() as usize));
            let is_blank = |cell: &str| cell.trim().is_empty();
            if row.iter().all(is_blank) || row == header {
                continue;
            }
            if row.iter().skip(roles.len()).all(is_blank) {
                let cells = roles.iter().copied().zip(row.iter().map(Json::from));
                sink(line, self.build_row(cells));
            } else {
                sink(
                    line,
                    Err(format!(
                        "the row has {}, but the header has {}",
                        pluralize(row.len(), "cell"),
                        roles.len()
                    )),
                );
            }
        }
        match last_record.map(|(line, start)| (line, text[start..].trim())) {
            Some((line, rest))
                if rest.contains(['\n', '\r']) && rest.matches('"').count() % 2 == 1 =>
            {
                Err(Diagnostic::error(format!("a quote on line {line} is never closed")))
            }
            _ => Ok(()),
        }
    }

    fn read_json_lines(&mut self, text: &str, sink: RowSink<'_, 'm>) -> Result<(), Diagnostic> {
        let mut layouts = IndexMap::<_, _, FxBuildHasher>::default();
        let mut has_saved_tests = false;
        for (line, text) in (1..).zip(split_lines(text)).filter(|(_, text)| !text.trim().is_empty())
        {
            let Ok(object) = serde_json::from_str::<Map<String, Json>>(text) else {
                sink(line, Err("the line is not a JSON object".into()));
                continue;
            };
            let keys: Vec<String> = object.keys().cloned().collect();
            let roles: &Vec<ColumnRole> = layouts
                .entry(keys)
                .or_insert_with_key(|keys| self.assign_roles(keys.iter().map(String::as_str)));
            if roles.contains(&ColumnRole::Event) {
                sink(line, self.build_row(roles.iter().copied().zip(object.into_values())));
            } else if let Some(Json::Array(steps)) = object.get("steps") {
                has_saved_tests = true;
                self.read_saved_test(&object, steps, line, sink);
            } else {
                sink(line, Err("the line has no event".into()));
            }
        }
        let is_saved_test = |keys: &[String], roles: &[ColumnRole]| {
            !roles.contains(&ColumnRole::Event) && keys.iter().any(|key| key == "steps")
        };
        layouts.retain(|keys, roles| !is_saved_test(keys, roles));
        let is_row = |roles: &Vec<ColumnRole>| {
            roles.contains(&ColumnRole::Case) && roles.contains(&ColumnRole::Event)
        };
        if !layouts.values().any(is_row) {
            self.info.starts_at_zero = true;
            return has_saved_tests
                .then_some(())
                .ok_or_else(|| self.build_missing_header_error(text));
        }
        let keys = layouts.iter().flat_map(|(keys, roles)| keys.iter().zip(roles));
        let (keys, roles): (Vec<&str>, Vec<ColumnRole>) =
            keys.map(|(key, role)| (key.as_str(), *role)).unzip();
        self.require_time(&roles)?;
        self.record_unused_columns(&roles, keys.iter().copied());
        self.reject_conflicting_keys(&roles, &keys)
    }

    /// Rejects a key that gives the time on some lines and is superseded by another key on others,
    /// because values of two kinds would be sorted together. The same applies to the case and the
    /// event.
    fn reject_conflicting_keys(
        &self,
        roles: &[ColumnRole],
        keys: &[&str],
    ) -> Result<(), Diagnostic> {
        for (role, key) in roles.iter().zip(keys) {
            let role_name = match role {
                ColumnRole::Case => "case",
                ColumnRole::Event => "event",
                ColumnRole::Time(_) => "time",
                _ => continue,
            };
            if self.info.unused_columns.contains(key.trim()) {
                let message = format!(
                    "`{key}` gives the {role_name} of some lines, and others have a second key for it"
                );
                return Err(Diagnostic::error(message)
                    .hint(format!("select the key with `--{role_name} NAME`")));
            }
        }
        Ok(())
    }

    /// Reads a line of `mtl run --format jsonl`, which holds a complete case.
    fn read_saved_test(
        &self,
        test: &Map<String, Json>,
        steps: &[Json],
        line: usize,
        sink: RowSink<'_, 'm>,
    ) {
        let case = format!("{:?} {:?} {line}", test.get("seed"), test.get("id"));
        for step in steps {
            let keys = [
                (ColumnRole::Event, "event"),
                (ColumnRole::Time(TimeUnit::from_name("ms")), "time_ms"),
                (ColumnRole::InputObject, "inputs"),
                (ColumnRole::InputObject, "observed"),
            ];
            let cells = keys.into_iter().map(|(role, key)| (role, step[key].clone()));
            sink(line, self.build_row(cells.chain([(ColumnRole::Case, case.as_str().into())])));
        }
    }

    fn assign_roles<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<ColumnRole<'m>> {
        let names: Vec<&str> = names.collect();
        let (mut roles, comparable_names): (Vec<_>, Vec<_>) =
            names.iter().map(|name| (self.find_input_role(name), to_comparable_name(name))).unzip();
        let ColumnNames { case, event, time } = self.columns;
        for (role, requested, default_names) in [
            (ColumnRole::Case, case, CASE_COLUMN_NAMES),
            (ColumnRole::Event, event, EVENT_COLUMN_NAMES),
            (ColumnRole::Time(None), time, TIME_COLUMN_NAMES),
            (ColumnRole::Date, &None, if time.is_none() { &["date"] } else { &[] }),
        ] {
            let is_unassigned = |name: &&&str| {
                comparable_names.iter().zip(&roles).any(|(other, assigned_role)| {
                    other == *name && *assigned_role == ColumnRole::Unused
                })
            };
            let selected_name = requested
                .as_deref()
                .map(to_comparable_name)
                .or_else(|| default_names.iter().find(is_unassigned).map(|name| name.to_string()));
            for (column_role, _) in roles
                .iter_mut()
                .zip(&comparable_names)
                .filter(|(_, name)| Some(*name) == selected_name.as_ref())
            {
                *column_role = role;
            }
        }
        let mut has_time = time.is_some() || roles.contains(&ColumnRole::Time(None));
        for (role, name) in roles.iter_mut().zip(names) {
            if let Some((stem, unit)) = TimeUnit::split_column_name(name)
                && (*role == ColumnRole::Time(None)
                    || !has_time
                        && *role == ColumnRole::Unused
                        && TIME_COLUMN_NAMES.contains(&&*to_comparable_name(stem)))
            {
                (*role, has_time) = (ColumnRole::Time(Some(unit)), true);
            }
        }
        roles
    }

    fn find_input_role(&self, name: &str) -> ColumnRole<'m> {
        let name = name.trim();
        let input_name = match name.split_once('.') {
            Some((group, rest))
                if ["inputs", "input", "observed"].contains(&&*to_comparable_name(group)) =>
            {
                rest
            }
            _ => name,
        };
        let find_normalized = || {
            self.inputs
                .iter()
                .find(|input| to_comparable_name(input) == to_comparable_name(input_name))
        };
        match self.inputs.get(input_name).or_else(find_normalized) {
            Some(input) => ColumnRole::Input(input),
            None if ["inputs", "observed"].contains(&&*to_comparable_name(name)) => {
                ColumnRole::InputObject
            }
            None => ColumnRole::Unused,
        }
    }

    fn build_row(
        &self,
        cells: impl Iterator<Item = (ColumnRole<'m>, Json)>,
    ) -> Result<Row<'m>, String> {
        let mut row = Row::default();
        for (role, cell) in cells {
            match role {
                ColumnRole::Case => row.case = cell_to_text(&cell),
                ColumnRole::Event => row.event = cell_to_text(&cell),
                ColumnRole::Date => row.time = format!("{} {}", cell_to_text(&cell), row.time),
                ColumnRole::Time(unit) => {
                    row.time = format!("{} {}", row.time, cell_to_text(&cell));
                    row.time_unit = unit;
                }
                ColumnRole::Input(name) => row.values.push((name, cell)),
                ColumnRole::InputObject => row.values.extend(self.parse_input_object(cell)?),
                ColumnRole::Unused => {}
            }
        }
        row.time = row.time.trim().into();
        if row.case.is_empty() { Err("the line has no case".into()) } else { Ok(row) }
    }

    fn parse_input_object(&self, cell: Json) -> Result<Vec<(&'m str, Json)>, String> {
        let object = match cell {
            Json::Object(object) => object,
            other if cell_to_text(&other).is_empty() => Map::new(),
            other => serde_json::from_str(&cell_to_text(&other))
                .map_err(|_| "the inputs of the line are not a JSON object")?,
        };
        let to_input = |(name, value): (String, Json)| match self.find_input_role(&name) {
            ColumnRole::Input(name) => Some((name, value)),
            _ => None,
        };
        Ok(object.into_iter().filter_map(to_input).collect())
    }

    fn validate_header<'n>(
        &mut self,
        roles: &[ColumnRole],
        names: impl Iterator<Item = &'n str> + Clone,
    ) -> Result<(), Diagnostic> {
        self.require_time(roles)?;
        for (index, name) in names.clone().enumerate() {
            if !matches!(roles[index], ColumnRole::Unused | ColumnRole::InputObject)
                && roles[..index].contains(&roles[index])
            {
                return Err(Diagnostic::error(format!(
                    "the log has two columns for `{}`",
                    name.trim()
                )));
            }
        }
        self.record_unused_columns(roles, names);
        Ok(())
    }

    fn require_time(&self, roles: &[ColumnRole]) -> Result<(), Diagnostic> {
        match &self.columns.time {
            Some(time) if !roles.iter().any(|role| matches!(role, ColumnRole::Time(_))) => {
                Err(Diagnostic::error(format!("the log has no column `{time}`")))
            }
            _ => Ok(()),
        }
    }

    fn record_unused_columns<'n>(
        &mut self,
        roles: &[ColumnRole],
        names: impl Iterator<Item = &'n str>,
    ) {
        let unused = names
            .zip(roles)
            .filter(|(name, role)| **role == ColumnRole::Unused && !name.trim().is_empty());
        self.info
            .unused_columns
            .extend(unused.map(|(name, _)| name.trim().escape_debug().to_string()));
    }

    fn build_missing_header_error(&self, text: &str) -> Diagnostic {
        let case = self.columns.case.as_deref().unwrap_or(CASE_COLUMN_NAMES[0]);
        let event = self.columns.event.as_deref().unwrap_or(EVENT_COLUMN_NAMES[0]);
        let first_line: String =
            split_lines(text.trim_start()).take(1).flat_map(str::chars).take(100).collect();
        Diagnostic::error(format!("no line names both a `{case}` and an `{event}`"))
            .note(format!("the log starts with `{}`", first_line.replace(char::is_control, " ")))
            .hint(format!("a log is CSV with a header, or one JSON object a line; `{CASE_OPTION} NAME` and `{EVENT_OPTION} NAME` give other names"))
    }
}

/// Returns each CSV record with the number of the line on which it starts.
fn read_csv_records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, csv::StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut line, mut offset) = (1, 0);
    reader.into_records().flatten().map(move |record| {
        // A record's position is before any empty lines that precede it.
        let position = record.position().map_or(offset, |position| position.byte() as usize);
        let start = text.len() - text[position..].trim_start_matches(['\r', '\n']).len();
        line += split_lines(&text[offset..start]).count() - 1;
        offset = start;
        (line, record)
    })
}

/// Splits at LF, CRLF or CR. Text that ends in a line ending has an empty last line.
fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|part| part.split(['\n', '\r']))
}

fn cell_to_text(cell: &Json) -> String {
    match cell {
        Json::Null => String::new(),
        Json::String(text) => text.trim().into(),
        other => other.to_string(),
    }
}

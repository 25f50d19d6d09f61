//! Usage logs, parsed into cases whose lines refer to the events and inputs of a model.

pub(crate) mod cell;
pub(crate) mod number;
pub(crate) mod rows;
pub(crate) mod time_column;
pub(crate) mod timestamp;

use super::UnexplainedLine;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::text::find_closest_name;
use cell::is_blank;
use indexmap::{IndexMap, IndexSet};
use number::{ColumnFormat, DecimalSeparator};
use rows::{FileInfo, Row, to_comparable_name};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value as Json;
use time_column::{LoggedTime, TimeCell, TimeUnit, parse_time_column};

pub struct UsageLog<'m> {
    pub files: Vec<String>,
    /// The columns or keys that are not a case, event, time or input.
    pub unused_columns: IndexSet<String>,
    /// The decimal separator of ambiguous numbers. If `None`, each column determines its own.
    pub decimal_separator: Option<DecimalSeparator>,
    /// The unit of numeric times. If `None`, it is inferred.
    pub time_unit: Option<TimeUnit>,
    pub(super) times: Vec<LoggedTime>,
    /// Indexed by file.
    pub(super) time_formats: Vec<TimeFormat>,
    /// Indexed by event: the variables and computed arguments that some line gives a value.
    pub(super) logged_names: Vec<IndexSet<&'m str>>,
    pub(super) unexplained_lines: Vec<UnexplainedLine>,
    pub(super) observations: IndexSet<Observation<'m>>,
    model: &'m Model,
    columns: ColumnNames,
    pub(super) cases: IndexMap<String, Vec<LogEntry>>,
    /// Keyed by exact name and by normalized name. `None` if a normalized name is ambiguous.
    event_ids: FxHashMap<String, Option<EventId>>,
    /// The names of the values that each event carries. Indexed by `EventId`.
    event_parameters: Vec<IndexSet<&'m str>>,
    /// The cached error message for each logged event that the model lacks.
    unknown_event_messages: FxHashMap<String, String>,
}

/// Overrides for the default names of the columns or keys.
#[derive(Clone, Debug, Default)]
pub struct ColumnNames {
    pub case: Option<String>,
    pub event: Option<String>,
    pub time: Option<String>,
}

/// The event and values of a line. Lines with the same content share one observation.
#[derive(PartialEq, Eq, Hash)]
pub struct Observation<'m> {
    pub event: EventId,
    pub values: Vec<(&'m str, Json)>,
    /// The names of the `values` whose column has a decimal comma.
    pub decimal_comma_columns: Vec<&'m str>,
}

/// One line of a case.
#[derive(Clone, Copy)]
pub struct LogEntry {
    pub file_index: usize,
    pub line: usize,
    /// An index into `UsageLog::observations`.
    pub observation_id: u32,
    /// An index into [`UsageLog::times`].
    pub time_index: Option<u32>,
    /// The time in nanoseconds. `None` until the cases are sorted.
    pub time: Option<i128>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct TimeFormat {
    /// Whether the times are numbers of an unknown unit.
    pub lacks_unit: bool,
    /// Whether the times count from the start of each case.
    pub starts_at_zero: bool,
}

/// The rows of one file, until the formats of its columns are known.
#[derive(Default)]
struct PendingRows<'m> {
    /// Each entry with the index of its case. `observation_id` indexes `observations`, and
    /// `time_index` indexes `time_cells`.
    entries: Vec<(usize, LogEntry)>,
    /// Each observation with the first line that has it.
    observations: IndexMap<Observation<'m>, usize>,
    time_cells: Vec<TimeCell>,
}

/// A suggestion costs a pass over all events, so only this many unknown events get one.
const MAX_SUGGESTED_EVENTS: usize = 100;

impl<'m> UsageLog<'m> {
    pub fn new(model: &'m Model, columns: ColumnNames) -> UsageLog<'m> {
        let mut event_ids = FxHashMap::default();
        for id in model.event_ids() {
            event_ids
                .entry(to_comparable_name(&model[id]))
                .and_modify(|ambiguous| *ambiguous = None)
                .or_insert(Some(id));
        }
        event_ids.extend(model.event_ids().map(|id| (model[id].to_string(), Some(id))));
        let mut event_parameters = vec![IndexSet::new(); model.events.len()];
        for choice in &model.choices {
            let names =
                choice.stimuli().iter().flat_map(|stimulus| list_stimulus_names(model, stimulus));
            choice
                .event
                .iter()
                .for_each(|event| event_parameters[event.index()].extend(names.clone()));
        }
        UsageLog {
            files: Vec::new(),
            unused_columns: IndexSet::new(),
            decimal_separator: None,
            time_unit: None,
            times: Vec::new(),
            time_formats: Vec::new(),
            logged_names: vec![IndexSet::new(); model.events.len()],
            unexplained_lines: Vec::new(),
            observations: IndexSet::new(),
            model,
            columns,
            cases: IndexMap::new(),
            event_ids,
            event_parameters,
            unknown_event_messages: FxHashMap::default(),
        }
    }

    /// Adds the file `name`, whose `text` is CSV or JSON lines.
    pub fn read_file(&mut self, name: &str, text: &str) -> Result<(), Diagnostic> {
        self.files.push(name.into());
        self.time_formats.push(TimeFormat::default());
        let inputs: IndexSet<&'m str> = self.event_parameters.iter().flatten().copied().collect();
        let columns = self.columns.clone();
        let mut pending = PendingRows::default();
        let info = rows::read_rows(text, &columns, &inputs, &mut |line, row| match row {
            Ok(row) => self.add_row(line, row, &mut pending),
            Err(reason) => self.reject_line(line, reason),
        });
        info.and_then(|info| self.finish_file(info, pending)).map_err(|mut error| {
            error.message = format!("cannot read `{name}`: {}", error.message);
            error
        })
    }

    /// Determines the format of each column, and adds the `pending` rows to their cases.
    fn finish_file(&mut self, info: FileInfo, pending: PendingRows<'m>) -> Result<(), Diagnostic> {
        let numeric_columns = list_numeric_columns(self.model);
        let mut formats = IndexMap::<&str, ColumnFormat>::new();
        for (observation, &line) in &pending.observations {
            for (name, cell) in &observation.values {
                if let (Some(&is_integer), Some(text)) = (numeric_columns.get(name), cell.as_str())
                {
                    formats.entry(name).or_default().add_cell(line, text, is_integer);
                }
            }
        }
        let resolve_separator = |name: &str, format: &ColumnFormat| match self.decimal_separator {
            Some(separator) => Ok(separator),
            None => format.resolve_separator(name, formats.values(), info.default_separator),
        };
        let mut comma_columns = FxHashSet::default();
        for (name, format) in &formats {
            if resolve_separator(name, format)? == DecimalSeparator::Comma {
                comma_columns.insert(*name);
            }
        }
        let time_column = parse_time_column(&pending.time_cells, self.time_unit, |format| {
            resolve_separator("time", format)
        })?;
        let mut observation_ids = Vec::new();
        for mut observation in pending.observations.into_keys() {
            let names = observation.values.iter().map(|(name, _)| *name);
            observation.decimal_comma_columns =
                names.filter(|name| comma_columns.contains(name)).collect();
            self.logged_names[observation.event.index()].extend(observation.list_logged_names());
            observation_ids.push(self.observations.insert_full(observation).0 as u32);
        }
        for (case_index, mut entry) in pending.entries {
            entry.observation_id = observation_ids[entry.observation_id as usize];
            entry.time_index = entry.time_index.map(|index| index + self.times.len() as u32);
            self.cases[case_index].push(entry);
        }
        self.times.extend(time_column.times);
        self.time_formats[self.files.len() - 1] =
            TimeFormat { lacks_unit: time_column.lacks_unit, starts_at_zero: info.starts_at_zero };
        self.unused_columns.extend(info.unused_columns);
        Ok(())
    }

    pub(super) fn list_events_with_values(&self) -> FxHashSet<EventId> {
        let with_values =
            self.observations.iter().filter(|observation| !observation.values.is_empty());
        with_values.map(|observation| observation.event).collect()
    }

    fn add_row(&mut self, line: usize, row: Row<'m>, pending: &mut PendingRows<'m>) {
        // A row with an empty event represents a step without an event.
        if row.event.is_empty() {
            self.cases.entry(row.case).or_default();
            return;
        }
        let Some(event) = self.find_event(&row.event) else {
            let reason = self.describe_unknown_event(row.event);
            return self.reject_line(line, reason);
        };
        let time_index = (!row.time.is_empty()).then(|| {
            pending.time_cells.push(TimeCell {
                line,
                text: row.time.as_str().into(),
                unit: row.time_unit,
            });
            pending.time_cells.len() as u32 - 1
        });
        let mut values = row.values;
        values.retain(|(name, _)| self.event_parameters[event.index()].contains(name));
        let observation = pending.observations.entry(Observation {
            event,
            values,
            decimal_comma_columns: Vec::new(),
        });
        let entry = LogEntry {
            file_index: self.files.len() - 1,
            line,
            observation_id: observation.index() as u32,
            time_index,
            time: None,
        };
        observation.or_insert(line);
        let case = self.cases.entry(row.case);
        pending.entries.push((case.index(), entry));
        case.or_default();
    }

    fn find_event(&self, name: &str) -> Option<EventId> {
        let find_normalized = || {
            self.event_ids
                .get(&to_comparable_name(name))
                .filter(|_| name.contains(char::is_alphanumeric))
        };
        let find_unescaped = || self.event_ids.get(name.strip_prefix('\'')?);
        *self.event_ids.get(name).or_else(find_unescaped).or_else(find_normalized)?
    }

    fn describe_unknown_event(&mut self, event: String) -> String {
        let should_suggest = self.unknown_event_messages.len() < MAX_SUGGESTED_EVENTS;
        let reason = self.unknown_event_messages.entry(event).or_insert_with_key(|event| {
            let closest =
                should_suggest.then(|| find_closest_name(event, &self.model.events)).flatten();
            let hint =
                closest.map_or(String::new(), |closest| format!("; did you mean `{closest}`?"));
            format!("the model has no event `{}`{hint}", event.escape_debug())
        });
        reason.clone()
    }

    fn reject_line(&mut self, line: usize, reason: String) {
        let file_index = self.files.len() - 1;
        self.unexplained_lines.push(UnexplainedLine { file_index, line, reason });
    }
}

impl<'m> Observation<'m> {
    /// Returns the names of the variables and computed arguments that have a non-blank cell. The
    /// cell of a record's field yields the name of the record variable.
    pub fn list_logged_names(&self) -> impl Iterator<Item = &'m str> {
        self.values
            .iter()
            .filter(|(_, cell)| !is_blank(cell))
            .filter_map(|(name, _)| name.split('.').next())
    }
}

/// Maps the name of each numeric value to whether it is an integer wherever the model sends it.
fn list_numeric_columns(model: &Model) -> FxHashMap<&str, bool> {
    let mut columns = FxHashMap::default();
    let mut add_column = |name, ty: &Type| {
        if ty.strip_optional().is_number() {
            *columns.entry(name).or_insert(true) &= *ty.strip_optional() == Type::Int;
        }
    };
    for stimulus in model.choices.iter().flat_map(Choice::stimuli) {
        match stimulus {
            Stimulus::Wait(_) => {}
            Stimulus::Compute(name, expr) => add_column(name.as_str(), &expr.ty),
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                let variable = &model[draw.variable];
                add_column(variable.name.as_str(), &variable.ty);
                for part in variable.parts() {
                    add_column(part.name.as_str(), variable.ty.field_type_at(&part.field_path));
                }
            }
        }
    }
    columns
}

/// Returns the names under which a log can record `stimulus` or its fields.
fn list_stimulus_names<'m>(model: &'m Model, stimulus: &'m Stimulus) -> Vec<&'m str> {
    match stimulus {
        Stimulus::Wait(_) => Vec::new(),
        Stimulus::Compute(name, _) => vec![name],
        Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
            let variable = &model[draw.variable];
            let parts = variable.parts().iter().map(|part| part.name.as_str());
            parts.chain([variable.name.as_str()]).collect()
        }
    }
}

//! Converts the time column of one file to nanoseconds.

use super::number::{ColumnFormat, DecimalSeparator, normalize_number};
use super::timestamp::{TimestampKind, parse_timestamp};
use crate::diagnostic::Diagnostic;
use compact_str::CompactString;
use std::rc::Rc;

pub const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOSECONDS_PER_DAY: i128 = 86_400 * NANOSECONDS_PER_SECOND;

/// The unit of a numeric time column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeUnit {
    pub name: &'static str,
    /// 0 for sequence numbers, which only order events.
    pub(crate) nanoseconds: i128,
}

/// The nanoseconds and the accepted names of each unit. The first name is the canonical one.
const UNITS: &[(i128, &[&str])] = &[
    (1, &["nanoseconds", "ns", "nanos"]),
    (1_000, &["microseconds", "us", "µs", "μs", "micros"]),
    (1_000_000, &["milliseconds", "ms", "millis", "msec"]),
    (NANOSECONDS_PER_SECOND, &["seconds", "s", "sec", "secs"]),
    (60 * NANOSECONDS_PER_SECOND, &["minutes", "min"]),
    (3_600 * NANOSECONDS_PER_SECOND, &["hours", "h"]),
    (NANOSECONDS_PER_DAY, &["days", "d"]),
    (0, &["none"]),
];

impl TimeUnit {
    /// Accepts `ns`, `us`, `ms`, `s`, `min`, `h`, `d`, their long names, and `none`.
    pub fn from_name(name: &str) -> Option<TimeUnit> {
        let name = name.to_lowercase();
        let (nanoseconds, names) = UNITS.iter().find(|(_, names)| names.contains(&&*name))?;
        Some(TimeUnit { name: names[0], nanoseconds: *nanoseconds })
    }

    pub(crate) fn list_all() -> impl Iterator<Item = TimeUnit> {
        UNITS
            .iter()
            .filter(|(nanoseconds, _)| *nanoseconds > 0)
            .map(|&(nanoseconds, names)| TimeUnit { name: names[0], nanoseconds })
    }

    /// Splits a column name such as `time_ms`, `timeMs` or `Time (s)` into its stem and its unit.
    pub(crate) fn split_column_name(name: &str) -> Option<(&str, TimeUnit)> {
        let name = name.trim_end_matches(|character: char| !character.is_alphanumeric());
        let mut pairs = name.chars().zip(name.char_indices().skip(1));
        pairs.find_map(|(previous, (index, character))| {
            let starts_word =
                !previous.is_alphanumeric() || previous.is_lowercase() && character.is_uppercase();
            let unit = starts_word.then(|| TimeUnit::from_name(&name[index..]))??;
            (unit.nanoseconds > 0).then_some((&name[..index], unit))
        })
    }

    /// Reinterprets a number that was read as seconds as a number of this unit. The argument and
    /// the result are both in nanoseconds.
    pub(crate) fn rescale(self, nanoseconds: i128) -> i128 {
        nanoseconds.saturating_mul(self.nanoseconds) / NANOSECONDS_PER_SECOND
    }
}

pub struct TimeCell {
    pub line: usize,
    pub text: CompactString,
    /// The unit that the name of the cell's column or key states.
    pub unit: Option<TimeUnit>,
}

#[derive(Clone)]
pub struct LoggedTime {
    /// Nanoseconds, read with the day first and with the month first. A number whose unit is
    /// unknown is read as seconds.
    pub readings: [Option<i128>; 2],
    /// The number of days after which the time wraps around, if it lacks the date or the year.
    pub period_days: Option<u16>,
    pub unresolved_zone: Option<Rc<str>>,
}

#[derive(Default)]
pub struct TimeColumn {
    /// One time per cell.
    pub times: Vec<LoggedTime>,
    /// Whether the column has numbers whose unit is unknown.
    pub lacks_unit: bool,
}

/// Parses `cells`. `resolve_separator` receives their number format, and `unit` overrides their
/// units.
pub fn parse_time_column(
    cells: &[TimeCell],
    unit: Option<TimeUnit>,
    resolve_separator: impl FnOnce(&ColumnFormat) -> Result<DecimalSeparator, Diagnostic>,
) -> Result<TimeColumn, Diagnostic> {
    let mut format = ColumnFormat::default();
    for cell in cells {
        format.add_cell(cell.line, &cell.text, false);
    }
    let separator = resolve_separator(&format)?;
    // `20270104115006` is a timestamp only if the whole column has that form.
    let is_compact = cells
        .iter()
        .all(|cell| cell.text.len() == 14 && parse_timestamp(&cell.text, 2000).is_some());
    let numbers: Vec<Option<i128>> = cells
        .iter()
        .map(|cell| parse_billionths(&cell.text, separator).filter(|_| !is_compact))
        .collect();
    let epoch_unit = TimeUnit::list_all().take(4).find(|unit| {
        // Unix times of the years 2001 to 2100.
        let is_recent = |number: &i128| {
            (NANOSECONDS_PER_SECOND * NANOSECONDS_PER_SECOND
                ..4_102_444_800 * NANOSECONDS_PER_SECOND)
                .contains(&unit.rescale(*number))
        };
        numbers.iter().flatten().all(is_recent)
    });
    let parse_cells = |year: i16, year_length: u16| -> Result<TimeColumn, &TimeCell> {
        let mut column = TimeColumn::default();
        for (cell, number) in cells.iter().zip(&numbers) {
            let time = if let Some(number) = *number {
                let unit = unit.or(cell.unit).or(epoch_unit).filter(|unit| unit.nanoseconds > 0);
                column.lacks_unit |= unit.is_none();
                LoggedTime {
                    readings: [Some(unit.map_or(number, |unit| unit.rescale(number))); 2],
                    period_days: None,
                    unresolved_zone: None,
                }
            } else {
                let timestamp = parse_timestamp(&cell.text, year).ok_or(cell)?;
                LoggedTime {
                    readings: timestamp.readings,
                    period_days: match timestamp.kind {
                        TimestampKind::Complete => None,
                        TimestampKind::WithoutYear => Some(year_length),
                        TimestampKind::WithoutDate => Some(1),
                    },
                    unresolved_zone: timestamp.unresolved_zone.map(Rc::from),
                }
            };
            column.times.push(time);
        }
        Ok(column)
    };
    // Dates without a year are in a leap year only if one of them is February 29.
    parse_cells(2001, 365).or_else(|_| parse_cells(2000, 366)).map_err(|cell| {
        Diagnostic::error(format!(
            "line {} has `{}` for a time",
            cell.line,
            cell.text.escape_debug()
        ))
        .hint("write a number, or a date and time like 2027-01-31 13:05:00")
    })
}

/// Returns the number times 10⁹. A float would lose the last digits of a Unix time.
fn parse_billionths(text: &str, separator: DecimalSeparator) -> Option<i128> {
    const MAX_BILLIONTHS: i128 = 10_i128.pow(33);
    let normalized = normalize_number(text, separator)?;
    let (integer, fraction) = normalized.split_once('.').unwrap_or((&normalized, ""));
    let exact = format!("{integer}{fraction:0<9.9}").parse::<i128>().ok();
    let billionths = match exact {
        Some(exact) if !normalized.contains(['e', 'E']) => exact,
        _ => libm::round(normalized.parse::<f64>().ok()? * 1e9) as i128,
    };
    Some(billionths.clamp(-MAX_BILLIONTHS, MAX_BILLIONTHS))
}

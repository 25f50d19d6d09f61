//! Sorts the lines of each case by time.

use super::log::time_column::{LoggedTime, NANOSECONDS_PER_DAY};
use super::log::{LogEntry, UsageLog};
use crate::diagnostic::Diagnostic;
use std::cmp::Ordering;

impl UsageLog<'_> {
    /// Returns the cases, each sorted by time or else by line. Fails if the order of a case is
    /// ambiguous or, with `requires_gaps`, if the time between two of its lines is.
    pub(super) fn sort_cases(&self, requires_gaps: bool) -> Result<Vec<Vec<LogEntry>>, Diagnostic> {
        self.cases.values().try_for_each(|case| self.check_comparable(case))?;
        let invalid = [0, 1].map(|reading| {
            let is_invalid = |entry: &&LogEntry| {
                self.get_time(entry).is_some_and(|time| time.readings[reading].is_none())
            };
            self.cases.values().flatten().find(is_invalid)
        });
        let reject_dates = |entry: &LogEntry, message: &str| {
            self.build_error(entry, message).hint("write dates as 2027-01-31")
        };
        match invalid {
            [Some(_), Some(entry)] => {
                Err(reject_dates(entry, "some dates have the day first, and some the month"))
            }
            [None, Some(_)] => self.sort_by_reading(0),
            [Some(_), None] => self.sort_by_reading(1),
            [None, None] if self.times.iter().all(|time| time.readings[0] == time.readings[1]) => {
                self.sort_by_reading(0)
            }
            [None, None] => {
                let mut cases = self.sort_by_reading(0)?;
                for (case, other) in cases.iter_mut().zip(self.sort_by_reading(1)?) {
                    let mut pairs = case.iter().zip(&other);
                    if let Some((entry, _)) =
                        pairs.find(|(a, b)| (a.file_index, a.line) != (b.file_index, b.line))
                    {
                        return Err(reject_dates(
                            entry,
                            "the order of this case depends on whether its dates have the day or the month first",
                        ));
                    }
                    let mut shifts =
                        case.iter().zip(&other).filter_map(|(a, b)| Some((a, a.time? - b.time?)));
                    let first_shift = shifts.next().map(|(_, shift)| shift);
                    match shifts.find(|(_, shift)| Some(*shift) != first_shift) {
                        Some((entry, _)) if requires_gaps => {
                            return Err(reject_dates(
                                entry,
                                "the duration of this case depends on whether its dates have the day or the month first",
                            ));
                        }
                        Some(_) => case.iter_mut().for_each(|entry| entry.time = None),
                        None => {}
                    }
                }
                Ok(cases)
            }
        }
    }

    fn get_time(&self, entry: &LogEntry) -> Option<&LoggedTime> {
        entry.time_index.map(|index| &self.times[index as usize])
    }

    fn build_error(&self, entry: &LogEntry, message: &str) -> Diagnostic {
        Diagnostic::error(format!("{}:{}: {message}", self.files[entry.file_index], entry.line))
    }

    fn check_comparable(&self, case: &[LogEntry]) -> Result<(), Diagnostic> {
        let timed = case.iter().filter_map(|entry| Some((entry, self.get_time(entry)?)));
        for ((previous_entry, previous), (entry, time)) in timed.clone().zip(timed.skip(1)) {
            if previous.unresolved_zone != time.unresolved_zone
                && let Some(zone) =
                    time.unresolved_zone.as_ref().or(previous.unresolved_zone.as_ref())
            {
                let message = format!(
                    "this case has times in several zones, and the offset of `{}` is unknown",
                    zone.escape_debug()
                );
                return Err(self
                    .build_error(entry, &message)
                    .hint("write the offset, as in 13:05:00+05:30"));
            }
            if previous.period_days != time.period_days
                && previous_entry.file_index == entry.file_index
            {
                return Err(self
                    .build_error(entry, "only some times of this case have a complete date")
                    .hint("write every time like 2027-01-31 13:05:00"));
            }
        }
        Ok(())
    }

    /// `reading` is an index into [`LoggedTime::readings`]: 0 for day first, 1 for month first.
    fn sort_by_reading(&self, reading: usize) -> Result<Vec<Vec<LogEntry>>, Diagnostic> {
        let mut cases: Vec<Vec<LogEntry>> = self.cases.values().cloned().collect();
        for entry in cases.iter_mut().flatten() {
            entry.time = self.get_time(entry).and_then(|time| time.readings[reading]);
        }
        let direction = self.detect_direction(&cases);
        for case in &mut cases {
            self.unwrap_periodic_times(case, direction)?;
            // In a log with the latest line first, lines of equal time are reversed too.
            if direction == Some(Ordering::Greater) {
                case.reverse();
            }
            // A line with no time stays after the line before it.
            let mut last_time = i128::MIN;
            let add_key = |entry: &LogEntry| {
                last_time = entry.time.unwrap_or(last_time);
                (last_time, *entry)
            };
            let mut keyed: Vec<_> = case.iter().map(add_key).collect();
            keyed.sort_by_key(|(time, _)| *time);
            *case = keyed.into_iter().map(|(_, entry)| entry).collect();
        }
        Ok(cases)
    }

    fn get_period(&self, entry: &LogEntry) -> Option<i128> {
        Some(i128::from(self.get_time(entry)?.period_days?) * NANOSECONDS_PER_DAY)
    }

    /// Returns `Less` if the times within each case ascend or are all equal, `Greater` if they
    /// descend, and `None` if the log is unsorted.
    fn detect_direction(&self, cases: &[Vec<LogEntry>]) -> Option<Ordering> {
        let mut orderings = cases
            .iter()
            .flat_map(|case| case.array_windows())
            .filter(|[first, second]| first.file_index == second.file_index)
            .filter_map(|[first, second]| {
                let difference = first.time? - second.time?;
                let may_wrap =
                    self.get_period(first).is_some_and(|period| 2 * difference.abs() > period);
                (difference != 0 && !may_wrap).then(|| difference.cmp(&0))
            });
        let first = orderings.next().unwrap_or(Ordering::Less);
        orderings.all(|ordering| ordering == first).then_some(first)
    }

    /// Adds a day to the times without a date that follow midnight, and a year to the times without
    /// a year that follow New Year. `direction` is the result of `detect_direction`.
    fn unwrap_periodic_times(
        &self,
        case: &mut [LogEntry],
        direction: Option<Ordering>,
    ) -> Result<(), Diagnostic> {
        let Some((first, period)) =
            case.iter().find_map(|entry| Some((*entry, self.get_period(entry)?)))
        else {
            return Ok(());
        };
        let mut times: Vec<&mut i128> = case
            .iter_mut()
            .filter(|entry| self.get_period(entry).is_some())
            .filter_map(|entry| entry.time.as_mut())
            .collect();
        if let Some(direction) = direction {
            if direction.is_gt() {
                times.reverse();
            }
            let (mut previous, mut shift) = (None, 0);
            for time in times {
                if previous.replace(*time).is_some_and(|previous| 2 * (previous - *time) > period) {
                    shift += period;
                }
                *time += shift;
            }
            return Ok(());
        }
        // The lines are unsorted, so the case can only start after the longest gap.
        times.sort();
        let span = *times[times.len() - 1] - *times[0];
        if 2 * span <= period {
            return Ok(());
        }
        let Some(index) = times.array_windows().position(|[a, b]| 4 * (**b - **a) >= 3 * period)
        else {
            return Err(self
                .build_error(&first, "the order of this case is ambiguous: the log is not sorted, and its times lack a complete date")
                .hint("write times like 2027-01-31 13:05:00, or sort the lines"));
        };
        times[..=index].iter_mut().for_each(|time| **time += period);
        Ok(())
    }
}

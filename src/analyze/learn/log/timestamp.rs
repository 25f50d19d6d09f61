//! Parses the dates and times of a usage log.

use jiff::SignedDuration;
use jiff::civil::{self, Date};
use jiff::fmt::strtime::{self, BrokenDownTime};

/// The fields that a timestamp has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampKind {
    Complete,
    WithoutYear,
    WithoutDate,
}

#[derive(Debug, PartialEq)]
pub struct Timestamp {
    /// Nanoseconds since 1970, read with the day first and with the month first. The two differ
    /// only for a date such as `01/02/2027`, and at least one is present.
    pub readings: [Option<i128>; 2],
    pub kind: TimestampKind,
    /// The name of the time zone, if its offset from UTC is unknown.
    pub unresolved_zone: Option<String>,
}

/// Minutes east of UTC. Abbreviations with several common meanings, such as `IST`, are omitted.
#[rustfmt::skip]
const ZONE_OFFSETS: &[(&str, i64)] = &[
    ("Z", 0), ("UT", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("BST", 60),
    ("CET", 60), ("CEST", 120), ("MEZ", 60), ("MESZ", 120), ("EET", 120), ("EEST", 180),
    ("MSK", 180), ("HKT", 480), ("SGT", 480), ("JST", 540), ("KST", 540), ("AWST", 480),
    ("ACST", 570), ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780),
    ("EST", -300), ("EDT", -240), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420),
    ("AKST", -540), ("AKDT", -480), ("HST", -600),
];

const CLOCK_FORMATS: &[&str] = &[
    "%H:%M:%S:%f",
    "%H:%M:%S%.f",
    "%H:%M",
    "%H.%M.%S%.f",
    "%H-%M-%S%.f",
    "%H%M%S%.f",
    "%H.%M",
    "%H%M",
];

/// Parses a date, a time of day, or both. `default_year` applies to a date without a year.
pub fn parse_timestamp(text: &str, default_year: i16) -> Option<Timestamp> {
    let text = text.to_ascii_uppercase().replace(',', ".");
    let (mut fields, rest) = split_date(&text);
    // Without a time of day, `1.5` and `20270104` are numbers.
    let is_date =
        fields.len() == 3 || fields.iter().any(|field| field.starts_with(char::is_alphabetic));
    let (time_of_day, rest) =
        if rest.is_empty() && is_date { (SignedDuration::ZERO, rest) } else { parse_clock(rest)? };
    let suffix = parse_suffix(rest)?;
    let time_of_day = match suffix.is_afternoon {
        Some(is_afternoon) => {
            let half_days = i64::from(is_afternoon) - time_of_day.as_hours() / 12;
            time_of_day + SignedDuration::from_hours(12 * half_days)
        }
        None => time_of_day,
    };
    fields.extend(suffix.year);
    let default_year = default_year.to_string();
    let kind = match fields.len() {
        0 => TimestampKind::WithoutDate,
        2 => {
            fields.push(&default_year);
            TimestampKind::WithoutYear
        }
        _ => TimestampKind::Complete,
    };
    let readings = [true, false].map(|is_day_first| {
        let epoch = civil::date(1970, 1, 1);
        let date = if fields.is_empty() { epoch } else { parse_date(&fields, is_day_first)? };
        Some(
            date.duration_since(epoch).as_nanos() + time_of_day.as_nanos()
                - suffix.offset.as_nanos(),
        )
    });
    readings.iter().any(Option::is_some).then_some(Timestamp {
        readings,
        kind,
        unresolved_zone: suffix.unresolved_zone.map(String::from),
    })
}

/// Returns the numbers and the month name of the date, and the text from the time of day onward.
/// Weekdays, ordinal suffixes and punctuation are skipped.
fn split_date(mut text: &str) -> (Vec<&str>, &str) {
    let mut fields: Vec<&str> = Vec::new();
    loop {
        text = text.trim_start_matches(|character: char| !character.is_alphanumeric());
        let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
        let digits = &text[..text.len() - rest.len()];
        if text.is_empty() {
            return (fields, text);
        } else if digits.is_empty() {
            let length = text
                .find(|character: char| !character.is_alphanumeric() || character.is_ascii_digit());
            let (word, rest) = text.split_at(length.unwrap_or(text.len()));
            fields.extend(word.get(..3).filter(|name| strtime::parse("%b", name).is_ok()));
            text = rest;
        } else if fields.len() >= 3
            || fields.first().is_some_and(|field| field.len() == 8)
            || digits.len() != 4 && rest.starts_with(':')
        {
            return (fields, text);
        } else {
            // `20270104115006` has no separator between the date and the time.
            let (field, rest) = text.split_at(digits.len().min(8));
            fields.push(field);
            text = rest;
        }
    }
}

fn parse_date(fields: &[&str], is_day_first: bool) -> Option<Date> {
    let is_name = |field: &str| field.starts_with(char::is_alphabetic);
    let format = match *fields {
        [digits] if digits.len() == 8 => "%Y%m%d",
        [year, month, _] if year.len() == 4 && is_name(month) => "%Y %b %d",
        [year, _, _] if year.len() == 4 => "%Y %m %d",
        [first, second, year] => {
            match (is_name(first), is_name(second), is_day_first, year.len()) {
                (true, _, _, 4) => "%b %d %Y",
                (true, _, _, 2) => "%b %d %y",
                (_, true, _, 4) => "%d %b %Y",
                (_, true, _, 2) => "%d %b %y",
                (_, _, true, 4) => "%d %m %Y",
                (_, _, true, 2) => "%d %m %y",
                (_, _, false, 4) => "%m %d %Y",
                (_, _, false, 2) => "%m %d %y",
                _ => return None,
            }
        }
        _ => return None,
    };
    if fields.iter().any(|field| field.len() == 3 && !is_name(field)) {
        return None;
    }
    Date::strptime(format, fields.join(" ")).ok()
}

/// Returns the time since midnight, and the text after it.
fn parse_clock(text: &str) -> Option<(SignedDuration, &str)> {
    let time_of_day = CLOCK_FORMATS.iter().find_map(|format| {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let duration = parsed.to_time().ok()?.duration_since(civil::Time::MIN);
        Some((duration, text.get(length..)?))
    });
    // Fall back to an elapsed time such as `25:10:00`, which is not a time of day.
    time_of_day.or_else(|| Some((text.parse().ok().filter(|_| text.contains(':'))?, "")))
}

/// The fields that follow the time of day.
#[derive(Default)]
struct Suffix<'a> {
    is_afternoon: Option<bool>,
    year: Option<&'a str>,
    offset: SignedDuration,
    unresolved_zone: Option<&'a str>,
}

fn parse_suffix(text: &str) -> Option<Suffix<'_>> {
    let (mut suffix, mut offset, mut zone) = (Suffix::default(), None, None);
    // JavaScript appends the zone's long name in parentheses, and Go a monotonic clock as `m=`.
    let words = text
        .split('(')
        .next()?
        .split(|character: char| character.is_whitespace() || "[]".contains(character));
    for word in words.filter(|word| !word.is_empty() && !word.starts_with("M=")) {
        match word {
            "AM" | "A.M." => suffix.is_afternoon = Some(false),
            "PM" | "P.M." => suffix.is_afternoon = Some(true),
            _ if word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_digit()) => {
                suffix.year = Some(word)
            }
            _ if word.contains('/') && word.starts_with(char::is_alphabetic) => {
                zone = zone.or(Some(word))
            }
            _ => {
                let signed =
                    word.trim_start_matches(|character: char| character.is_ascii_alphabetic());
                if signed.is_empty() {
                    zone = zone.or(Some(word));
                } else {
                    offset = offset.or(Some(parse_offset(signed)?));
                }
            }
        }
    }
    match (offset, zone) {
        (Some(offset), _) => suffix.offset = offset,
        // `CST` is used in America and in China, so only its difference from `CDT` is known.
        (None, Some("CDT")) => {
            suffix.offset = SignedDuration::from_hours(1);
            suffix.unresolved_zone = Some("CST");
        }
        (None, Some(zone)) => match ZONE_OFFSETS.iter().find(|(name, _)| *name == zone) {
            Some(&(_, minutes)) => suffix.offset = SignedDuration::from_mins(minutes),
            None => suffix.unresolved_zone = Some(zone),
        },
        (None, None) => {}
    }
    Some(suffix)
}

/// Parses `+0530`, `+05:30`, `+05` or `+5`.
fn parse_offset(text: &str) -> Option<SignedDuration> {
    let (sign, digits) = text.split_at_checked(1)?;
    let digits = digits.replace(':', "");
    let padding = if digits.len() % 2 == 1 { "0" } else { "" };
    let format = if digits.len() <= 2 { "%:::z" } else { "%z" };
    let parsed = strtime::parse(format, [sign, padding, &digits].concat()).ok()?;
    Some(SignedDuration::from_secs(parsed.offset()?.seconds().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_seconds(text: &str) -> [Option<i128>; 2] {
        let readings = parse_timestamp(text, 2024).map_or([None; 2], |parsed| parsed.readings);
        readings.map(|reading| Some(reading? / 1_000_000_000))
    }

    #[test]
    fn parse_timestamp_gives_same_instant_for_all_formats() {
        // date -u -d '2024-03-14 13:05:09' +%s
        for text in [
            "2024-03-14T13:05:09Z",
            "2024-03-14 13:05:09.000 UTC",
            "2024-03-14 13:05:09,120",
            "2024-03-14T15:35:09+02:30",
            "2024-03-13T23:05:09-1400",
            "14.03.2024 13:05:09",
            "3/14/24 1:05:09 PM",
            "3/14/2024, 1:05:09\u{202F}PM",
            "Thu, 14 Mar 2024 13:05:09 GMT",
            "March 14th, 2024 at 14:05:09 +01",
            "14/Mar/2024:13:05:09 +0000",
            "[14/Mar/2024:13:05:09 +0000]",
            "Mar 14 13:05:09",
            "Thu Mar 14 13:05:09 2024",
            "Thu Mar 14 06:05:09 PDT 2024",
            "2024-03-14 14:05:09 CET",
            "2024-03-14 18:35:09 GMT+5:30",
            "20240314T130509Z",
            "20240314130509",
            "2024-03-14 13:05:09.12 +0000 UTC m=+0.001",
            "2024-03-14T14:05:09+01:00[Europe/Paris]",
            "Thu Mar 14 2024 14:05:09 GMT+0100 (Central European Standard Time)",
            "14-Mar-24 01.05.09.120000 PM",
            "2024-03-14-13.05.09.120000",
            "2024-03-14_13-05-09",
            "2024-03-14 1:05:09 p.m.",
        ] {
            let seconds = parse_seconds(text).into_iter().flatten().next();
            assert_eq!(seconds, Some(1710421509), "{text}");
        }
    }

    #[test]
    fn ambiguous_date_has_two_readings() {
        assert_eq!(parse_seconds("01/02/1970"), [Some(31 * 86400), Some(86400)]);
    }

    #[test]
    fn time_without_date_counts_from_midnight() {
        assert_eq!(parse_seconds("12:30 am"), [Some(1800); 2]);
        assert_eq!(parse_seconds("25:00:01"), [Some(90001); 2]);
    }

    #[test]
    fn invalid_timestamp_is_rejected() {
        for text in
            ["soon", "2024-13-01", "2023-02-29", "NaN", "1:é", ":", "½", "10:61", "1.5", "12345678"]
        {
            assert_eq!(parse_timestamp(text, 2024), None, "{text}");
        }
    }
}

//! Formats numbers and lists for messages, and finds spelling suggestions.

use std::fmt::Display;

/// Returns the candidate with the smallest case-insensitive edit distance (optimal string
/// alignment) to `misspelled_name`, ignoring a candidate that equals it. Returns `None` if every
/// distance exceeds about a third of the name's length, or the name exceeds `MAX_NAME_BYTES`.
pub fn find_closest_name<S: AsRef<str>>(
    misspelled_name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<S> {
    // Edit distance takes quadratic time, and longer names are not typed by hand.
    const MAX_NAME_BYTES: usize = 200;
    if misspelled_name.len() > MAX_NAME_BYTES {
        return None;
    }
    let lowercase_name = misspelled_name.to_lowercase();
    let length = misspelled_name.chars().count();
    let max_distance = length.max(3) / 3;
    candidates
        .into_iter()
        .filter(|name| name.as_ref() != misspelled_name)
        .filter(|name| name.as_ref().chars().count().abs_diff(length) <= max_distance)
        .map(|name| {
            let distance = strsim::osa_distance(&lowercase_name, &name.as_ref().to_lowercase());
            (distance, name)
        })
        .filter(|(distance, _)| *distance <= max_distance && *distance < length)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// Formats `number` with the singular or plural of `noun`: `1 test`, `2,500 tests`, `3 classes`.
pub fn pluralize(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let suffix = match number {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{suffix}", format_thousands(number))
}

/// Formats `number` with thousands separators: `1,234,567`.
pub fn format_thousands(number: impl TryInto<u64>) -> String {
    let mut digits = number.try_into().unwrap_or(u64::MAX).to_string();
    for index in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(index, ',');
    }
    digits
}

/// Formats `probability` as `60%`, `59.94%` or `1.0e-5%`. A probability just below 1 is shown as
/// `>99.99%`, unless it differs from 1 only by a rounding error.
pub fn format_percent(probability: f64) -> String {
    match probability * 100.0 {
        small if small > 0.0 && small < 0.01 => format!("{small:.1e}%"),
        large if large > 99.99 && large < 100.0 - 1e-9 => ">99.99%".into(),
        percent => format!("{}%", (percent * 100.0).round() / 100.0),
    }
}

/// Formats `names` as `` `a`, `b` or `c` ``, where `conjunction` is `or`. Names beyond
/// `MAX_LISTED_NAMES` are only counted.
pub fn format_name_list<T: Display>(
    names: impl IntoIterator<Item = T>,
    conjunction: &str,
) -> String {
    const MAX_LISTED_NAMES: usize = 8;
    let mut names = names.into_iter();
    let mut listed_names: Vec<String> =
        names.by_ref().take(MAX_LISTED_NAMES).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => {}
        omitted_count => listed_names.push(format!("{} more", format_thousands(omitted_count))),
    }
    match listed_names.pop() {
        Some(last) if !listed_names.is_empty() => {
            format!("{} {conjunction} {last}", listed_names.join(", "))
        }
        last => last.unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_closest_name_ignores_distant_candidates() {
        assert_eq!(find_closest_name("valdiLogin", ["x", "validLogin"]), Some("validLogin"));
        assert_eq!(find_closest_name("menu", ["Menu", "menus"]), Some("Menu"));
        assert_eq!(find_closest_name("x", ["y", "balance"]), None);
    }

    #[test]
    fn format_thousands_inserts_separators() {
        let formatted = [7, 999, 1000, 123456, 1234567].map(|number: u64| format_thousands(number));
        assert_eq!(formatted, ["7", "999", "1,000", "123,456", "1,234,567"]);
    }
}

//! Formats the results of an analysis as plain text.

mod comparison;
mod reliability;
mod statistics;

pub use reliability::{
    format_probability, format_reliability, format_target, list_reliability_metrics,
};
pub use statistics::{format_estimate, format_estimation, format_statistics};

use crate::text::format_table;
use crate::text::format_thousands;

/// Formats `number` with four significant digits, or as a dash if it is `None` or not finite. A
/// number from 1,000 to 10^12 is rounded to an integer instead.
pub fn format_number(number: impl Into<Option<f64>>) -> String {
    let Some(number) = number.into().filter(|number| number.is_finite()) else {
        return "-".into();
    };
    match number.abs() {
        0.0 => "0".into(),
        magnitude @ 1e-4..999.95 => {
            let decimals = (3.0 - libm::floor(libm::log10(magnitude))) as usize;
            let text = format!("{number:.decimals$}");
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        999.95..1e12 if number > 0.0 => format_thousands(libm::round(number) as u64),
        _ => format!("{number:.3e}"),
    }
}

pub fn format_percent(fraction: f64) -> String {
    format!("{}%", libm::round(fraction * 1e12) / 1e10)
}

/// Returns the rows of a new table: one header row of `names`.
fn build_header_rows(names: &[&str]) -> Vec<Vec<String>> {
    vec![names.iter().map(|&name| name.into()).collect()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_number_keeps_four_significant_digits() {
        let formatted =
            [0.0, 1.0, 4.384615, 100.0, 999.97, 0.00012344, 33480.4, 2.5e40].map(format_number);
        let expected = ["0", "1", "4.385", "100", "1,000", "0.0001234", "33,480", "2.500e40"];
        assert_eq!(formatted, expected);
    }
}

//! Parses the probabilities in edge labels.

use super::diagnostics::ImportDiagnostics;
use crate::diagnostic::Diagnostic;
use crate::source::Span;

/// Parses `0.25`, `25%` or `1/4`. Returns `None` if `number` is not a probability.
pub fn parse(number: &str) -> Option<f64> {
    let number = number.trim();
    if let Some((numerator, denominator)) = number.split_once('/') {
        let (numerator, denominator): (u32, u32) =
            (numerator.parse().ok()?, denominator.parse().ok()?);
        return (0 < numerator && numerator < denominator)
            .then(|| f64::from(numerator) / f64::from(denominator));
    }
    let value = match number.strip_suffix('%') {
        Some(percentage) => percentage.trim().parse::<f64>().ok()? / 100.0,
        None => number.parse().ok()?,
    };
    (0.0..=1.0).contains(&value).then_some(value.abs())
}

/// Returns `true` if `number` is a probability with a decimal point or a percent sign. `0` and `1`
/// are more likely input symbols, and `1/2` an input and its output.
pub fn is_unambiguous(number: &str) -> bool {
    number.contains(['.', '%']) && parse(number).is_some()
}

/// Warns if `event` or `guard` appears to contain a probability, which would otherwise be ignored
/// silently.
pub fn warn_if_unparsed(event: &str, guard: &str, span: Span, diagnostics: &mut ImportDiagnostics) {
    let mut words =
        event.split(|character: char| character.is_whitespace() || ":@=".contains(character));
    let strip_brackets = |word: &str| word.trim_matches(['(', ')', '[', ']']).to_owned();
    // If `0,1` is the entire event, it lists two input symbols of an automaton.
    let has_decimal_comma =
        |word: &str| word != event && is_unambiguous(&strip_brackets(word).replacen(',', ".", 1));
    let resembles_probability = |word: &str| {
        has_decimal_comma(word) || word.split(',').any(|part| is_unambiguous(&strip_brackets(part)))
    };
    let is_comparison = event.contains(['<', '>']) || event.contains("==");
    if is_unambiguous(guard) || !is_comparison && words.any(resembles_probability) {
        let warning = Diagnostic::warning("a number in a label is not read as a probability");
        let hint = "if it is one, give it with `@` in the imported model or, in DOT, as the \
                    attribute `probability`";
        diagnostics.report(warning.label(span, "").hint(hint));
    }
}

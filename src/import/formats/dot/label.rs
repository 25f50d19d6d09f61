//! Parses DOT edge labels, which hold `input/output`, a probability, or both.

use super::parse::{Attributes, DotEdge};
use crate::import::label::split_label;
use crate::import::probability;
use crate::import::scan::text::collapse_whitespace;
use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};

/// The maximum difference between 1 and a sum of rounded probabilities.
pub const SUM_TOLERANCE: f64 = 0.02;

/// The notation for probabilities that the labels of one graph use.
#[derive(Clone, Copy)]
pub struct LabelNotation {
    probability_syntax: ProbabilitySyntax,
    /// `true` if any label has an output. Then `0.5` in `in/0.5` is an output, not a probability.
    has_outputs: bool,
}

/// The number formats that are parsed as probabilities.
#[derive(Clone, Copy, PartialEq)]
enum ProbabilitySyntax {
    None,
    Decimals,
    /// Fractions and decimals.
    Fractions,
}

/// One of the transitions that an edge represents.
#[derive(Default)]
pub struct Reaction {
    pub input: CompactString,
    pub output: Option<CompactString>,
    pub probability: Option<f64>,
}

pub fn parse_reactions(attributes: &Attributes, notation: LabelNotation) -> Vec<Reaction> {
    let label = attributes.label_text();
    let is_html = attributes.label.as_ref().is_some_and(|label| label.is_html);
    let lines = || label.lines().filter(|line| !line.trim().is_empty());
    let parse_reaction = |text: &str| {
        let (text, probability) = notation.parse_probability(text);
        let (input, output) = split_output(text);
        Reaction {
            input: collapse_whitespace(input),
            output: output.map(collapse_whitespace).filter(|output| !output.is_empty()),
            probability,
        }
    };
    if label.contains('\n') && lines().count() > 1 && lines().all(has_input_and_output) {
        return lines().map(parse_reaction).collect();
    }
    match label.split_once('\n') {
        // AALpy lists the inputs that share an output on the line above that output.
        Some((inputs, output))
            if is_html
                && !inputs.contains('/')
                && notation.probability_syntax == ProbabilitySyntax::None =>
        {
            let output = Some(collapse_whitespace(output)).filter(|output| !output.is_empty());
            let reaction = |input| Reaction {
                input: collapse_whitespace(input),
                output: output.clone(),
                probability: None,
            };
            inputs.split(" | ").map(reaction).collect()
        }
        _ => vec![parse_reaction(label)],
    }
}

fn has_input_and_output(line: &str) -> bool {
    matches!(split_output(line), (input, Some(output)) if !input.trim().is_empty() && !output.trim().is_empty())
}

/// Splits `text` into input and output. ` / ` takes precedence over `/`, as in `GET /a / 200`.
fn split_output(text: &str) -> (&str, Option<&str>) {
    match text.split_once(" / ").or_else(|| text.split_once('/')) {
        Some((input, output)) => (input, Some(output)),
        None => (text, None),
    }
}

impl LabelNotation {
    pub fn from_edges(edges: &[DotEdge]) -> LabelNotation {
        let mut notation =
            LabelNotation { probability_syntax: ProbabilitySyntax::Fractions, has_outputs: false };
        let has_output = |edge: &DotEdge| {
            notation.parse_probability(edge.attributes.label_text()).0.contains('/')
        };
        notation.has_outputs = edges.iter().any(has_output);
        let (mut has_decimals, mut has_brackets) = (false, false);
        // Maps a source node to whether any of its labels has a fraction, and to the sum of the
        // probabilities in all its labels.
        let mut totals = FxHashMap::<usize, (bool, f64)>::default();
        for edge in edges {
            let label = edge.attributes.label_text();
            let Some((_, number)) = notation.split_probability(label) else {
                continue;
            };
            let is_fraction = number.contains('/');
            has_decimals |= probability::is_unambiguous(number);
            has_brackets |= is_fraction && label.trim_end().ends_with([')', ']']);
            let (has_fraction, total) = totals.entry(edge.from).or_default();
            *has_fraction |= is_fraction;
            *total += probability::parse(number).unwrap_or(0.0);
        }
        totals.retain(|_, (has_fraction, _)| *has_fraction);
        // In a decision process, each input contributes a total of 1.
        let has_integer_total =
            |&(_, total): &(bool, f64)| (total - total.round().max(1.0)).abs() <= SUM_TOLERANCE;
        notation.probability_syntax =
            if has_brackets || !totals.is_empty() && totals.values().all(has_integer_total) {
                ProbabilitySyntax::Fractions
            } else if has_decimals {
                ProbabilitySyntax::Decimals
            } else {
                ProbabilitySyntax::None
            };
        notation
    }

    /// Returns `label` without its probability, and the probability, if any.
    pub fn parse_probability(self, label: &str) -> (&str, Option<f64>) {
        let split = self
            .split_probability(label)
            .filter(|_| self.probability_syntax != ProbabilitySyntax::None);
        split.map_or((label, None), |(rest, number)| (rest, probability::parse(number)))
    }

    /// Splits `go:0.3`, `go (30%)`, `go [0.3]`, `go @ 0.3`, `go, p=0.3` or `0.3` into the remaining
    /// text and the number.
    fn split_probability(self, label: &str) -> Option<(&str, &str)> {
        let label = label.trim_end();
        let (label, is_bracketed) = match label.strip_suffix([')', ']']) {
            Some(content) => (content.trim_end(), true),
            None => (label, false),
        };
        let digits = label.strip_suffix('%').map_or(label, str::trim_end);
        let mut rest =
            digits.trim_end_matches(|last: char| last.is_ascii_digit() || ".e-".contains(last));
        if let Some(before_slash) = rest
            .strip_suffix('/')
            .filter(|_| self.probability_syntax == ProbabilitySyntax::Fractions)
        {
            let before_numerator =
                before_slash.trim_end_matches(|last: char| last.is_ascii_digit());
            if probability::parse(&label[before_numerator.len()..]).is_some() {
                rest = before_numerator;
            }
        }
        let number = &label[rest.len()..];
        probability::parse(number)?;
        let prefix = rest.trim_end_matches(' ');
        let before_name =
            prefix.strip_suffix('=').and_then(|rest| rest.trim_end().strip_suffix(['p', 'P']));
        let prefix = before_name.map_or(prefix, |rest| rest.trim_end_matches(' '));
        let rest = match prefix {
            _ if is_bracketed => prefix.strip_suffix(['(', '['])?,
            "" => "",
            _ if self.has_outputs && prefix.find('/') == Some(prefix.len() - 1) => return None,
            _ => prefix.strip_suffix([':', '@', ',', '/', '\n'])?,
        };
        Some((rest, number))
    }
}

/// Returns `true` if the label of `edge` contains UML code: a guard with a comparison, `!` or `&&`,
/// or an action with an assignment.
pub fn has_script(edge: &DotEdge) -> bool {
    let (_, guard, action) = split_label(edge.attributes.label_text());
    let action = action.trim();
    let is_decrement =
        action.strip_suffix("--").is_some_and(|name| name.ends_with(is_identifier_character));
    ["<", ">", "==", "!", "&&"].iter().any(|operator| guard.contains(operator))
        || ["++", "+=", "-="].iter().any(|operator| action.contains(operator))
        || is_decrement
        || action.contains('=') && action.ends_with(';')
}

/// Returns `true` if any label contains code, or an action assigns a name that a guard uses.
pub fn has_uml_labels(edges: &[DotEdge]) -> bool {
    let labels = || edges.iter().map(|edge| split_label(edge.attributes.label_text()));
    let words =
        labels().flat_map(|(_, guard, _)| guard.split(|next| !is_identifier_character(next)));
    let guard_words: FxHashSet<_> = words.filter(|word| !word.is_empty()).collect();
    let mut assignments = labels().filter_map(|(_, _, action)| action.split_once('='));
    edges.iter().any(has_script) || assignments.any(|(name, _)| guard_words.contains(name.trim()))
}

fn is_identifier_character(character: char) -> bool {
    unicode_ident::is_xid_continue(character)
}

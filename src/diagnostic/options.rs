//! The options that messages refer to.
//!
//! A message names an option with one of the constants here, in backticks and optionally followed
//! by a value. A constant displays as its command-line flag. Every other front end converts the
//! flags to its own syntax with [`spell_options`].

use std::fmt;

/// An option of a command, or the corresponding parameter of a library call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OptionName {
    flag: &'static str,
}

/// Defines the constants, and lists them in `OPTIONS`.
macro_rules! define_options {
    ($($name:ident = $flag:literal,)*) => {
        $(pub const $name: OptionName = OptionName { flag: $flag };)*
        const OPTIONS: &[OptionName] = &[$($name),*];
    };
}

define_options! {
    ALL_OPTION = "--all",
    CASE_OPTION = "--case",
    COUNT_OPTION = "-n",
    CRITERION_OPTION = "--criterion",
    DECIMAL_OPTION = "--decimal",
    EVENT_OPTION = "--event",
    EXTRA_STATES_OPTION = "--extra-states",
    FORMAT_OPTION = "--format",
    MAX_LENGTH_OPTION = "--max-length",
    MAX_STALLED_STEPS_OPTION = "--max-stalled-steps",
    MAX_STEPS_OPTION = "--max-steps",
    MODEL_OPTION = "--model",
    ONLY_OPTION = "--only",
    PROFILE_OPTION = "--profile",
    RESUME_OPTION = "--resume",
    SAVED_OPTION = "--saved",
    STRATEGY_OPTION = "--strategy",
    STRICT_OPTION = "--strict",
    TIMEOUT_OPTION = "--timeout",
    TIME_UNIT_OPTION = "--time-unit",
    UNTIL_OPTION = "--until",
}

/// Formats an option, and its value if the message gives one, in the syntax of a front end.
pub type OptionSpeller = fn(OptionName, Option<&str>) -> String;

impl OptionName {
    /// Returns the name in snake case, such as `max_steps`.
    pub fn to_identifier(self) -> String {
        match self {
            COUNT_OPTION => "count".to_owned(),
            _ => self.flag.trim_start_matches('-').replace('-', "_"),
        }
    }

    fn from_flag(flag: &str) -> Option<OptionName> {
        OPTIONS.iter().copied().find(|option| option.flag == flag)
    }
}

impl fmt::Display for OptionName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.flag)
    }
}

/// The [`OptionSpeller`] of the Rust library: `max_steps`, or `strategy: postman`.
pub fn spell_as_field(option: OptionName, value: Option<&str>) -> String {
    let name = option.to_identifier();
    value.map_or_else(|| name.clone(), |value| format!("{name}: {value}"))
}

/// Applies `speller` to the options in `message`. A complete `mtl` command is left unchanged.
pub fn spell_options(message: &str, speller: OptionSpeller) -> String {
    let pieces = message.split('`').enumerate().map(|(index, piece)| {
        let spelled = (index > 0).then(|| spell_arguments(piece, speller)).flatten();
        spelled.unwrap_or_else(|| piece.to_owned())
    });
    pieces.collect::<Vec<_>>().join("`")
}

/// Converts `arguments`, such as `--criterion n-path -n 1000`, to a comma-separated list. Returns
/// `None` if it does not start with an option.
fn spell_arguments(arguments: &str, speller: OptionSpeller) -> Option<String> {
    let words: Vec<&str> = arguments.split(' ').collect();
    let groups = words.chunk_by(|_, word| OptionName::from_flag(word).is_none());
    let options = groups.map(|group| {
        let value = group[1..].join(" ");
        let value = Some(value.trim_matches('\'')).filter(|value| !value.is_empty());
        Some(speller(OptionName::from_flag(group[0])?, value))
    });
    Some(options.collect::<Option<Vec<_>>>()?.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spell_options_converts_flags_and_values_but_not_commands() {
        for (message, expected) in [
            ("raise `--max-steps`", "raise `max_steps`"),
            ("`--criterion n-path -n 1000`.", "`criterion: n-path, count: 1000`."),
            ("try `--profile 'opt(length = 9)'`", "try `profile: opt(length = 9)`"),
            ("`mtl test --resume`, `--unknown`, ``", "`mtl test --resume`, `--unknown`, ``"),
        ] {
            assert_eq!(spell_options(message, spell_as_field), expected);
        }
    }
}

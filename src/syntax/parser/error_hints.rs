//! Converts a parse error to a diagnostic, and adds a hint if the surrounding tokens match a common
//! mistake.

use super::combinators::ParseError;
use super::lookahead::TokenCursor;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::BinaryOp;
use crate::syntax::diagnostics::{SyntaxErrorSink, truncate_for_message};
use crate::syntax::literal::TIME_UNITS;
use crate::syntax::stream::TokenStream;
use crate::syntax::token::{KEYWORDS, Keyword, TokenKind};
use crate::text::find_closest_name;

/// The maximum distance, in tokens, from a parse error that is scanned for a common mistake.
const MAX_SCAN_TOKENS: usize = 64;

pub(super) fn report_parse_error(
    error: ParseError,
    stream: &TokenStream,
    errors: &mut SyntaxErrorSink,
) {
    match error {
        ParseError::Custom(diagnostic) => {
            errors.report(diagnostic.span().unwrap_or_default(), || *diagnostic)
        }
        ParseError::Expected(span, expected) => {
            let index = stream.tokens.partition_point(|token| token.span < span);
            let actual = TokenCursor { stream, index };
            // An unexpected character and an inserted closing bracket have already been reported.
            if actual.is(TokenKind::Unknown) || actual.kind().is_closer() && span.start == span.end
            {
                return;
            }
            let context = ErrorContext::new(actual, expected);
            errors.report(context.error_span(), || context.build_diagnostic());
        }
    }
    errors.start_next_stage();
}

/// The tokens around a parse error.
struct ErrorContext<'a> {
    /// The unexpected token.
    actual: TokenCursor<'a>,
    previous: TokenCursor<'a>,
    /// The first token of the enclosing entry, at most `MAX_SCAN_TOKENS` before `actual`.
    entry_start: TokenCursor<'a>,
    expected: &'static str,
}

fn format_token(cursor: TokenCursor) -> String {
    truncate_for_message(cursor.text())
}

impl<'a> ErrorContext<'a> {
    fn new(actual: TokenCursor<'a>, expected: &'static str) -> ErrorContext<'a> {
        let mut entry_start = actual;
        while actual.index - entry_start.index < MAX_SCAN_TOKENS
            && !matches!(
                entry_start.offset(-1).kind(),
                TokenKind::LineEnd
                    | TokenKind::Semicolon
                    | TokenKind::OpenBrace
                    | TokenKind::FileEnd
            )
        {
            entry_start = entry_start.offset(-1);
        }
        ErrorContext { actual, previous: actual.offset(-1), entry_start, expected }
    }

    /// Returns the span to label. A line end is labeled directly after the line's last token, not
    /// after a trailing comment.
    fn error_span(&self) -> Span {
        match self.actual.kind() {
            TokenKind::LineEnd | TokenKind::FileEnd if self.actual.index > 0 => {
                Span::new(self.previous.span().end, self.previous.span().end)
            }
            _ => self.actual.span(),
        }
    }

    /// Returns the tokens from `entry_start` to `actual`, inclusive.
    fn entry_tokens(&self) -> impl Iterator<Item = TokenCursor<'a>> {
        self.entry_start
            .map(|(cursor, _)| cursor)
            .take(self.actual.index - self.entry_start.index + 1)
    }

    fn is_in_transition(&self) -> bool {
        !self.entry_start.starts_declaration()
            && self
                .entry_tokens()
                .any(|cursor| cursor.is(TokenKind::Arrow) || cursor.is(Keyword::On))
    }

    fn build_diagnostic(&self) -> Diagnostic {
        self.diagnose_malformed_number()
            .or_else(|| self.suggest_for_foreign_keyword())
            .or_else(|| self.suggest_for_misspelled_keyword())
            .unwrap_or_else(|| {
                let actual = match self.actual.kind() {
                    TokenKind::LineEnd => "the end of the line".to_owned(),
                    TokenKind::FileEnd => "the end of the text".to_owned(),
                    _ => format!("`{}`", format_token(self.actual)),
                };
                let mut diagnostic =
                    Diagnostic::error(format!("expected {}, found {actual}", self.expected))
                        .label(self.error_span(), "");
                diagnostic.hints.extend(
                    self.suggest_punctuation()
                        .or_else(|| self.suggest_quoted_name())
                        .or_else(|| self.describe_expected_syntax()),
                );
                diagnostic
            })
    }

    fn diagnose_malformed_number(&self) -> Option<Diagnostic> {
        let build_error =
            |message: &str, from: TokenCursor, to: TokenCursor, replacement: String| {
                Some(
                    Diagnostic::error(message)
                        .label(from.span().to(to.span()), "")
                        .hint(format!("write `{replacement}`")),
                )
            };
        let ErrorContext { actual, previous, .. } = *self;
        let next = actual.offset(1);
        if actual.is_decimal_comma() {
            let (integer_part, fraction) = (format_token(previous), format_token(next));
            let may_be_thousands =
                integer_part != "0" && fraction.len() == 3 && !fraction.ends_with('%');
            let thousands = if may_be_thousands {
                format!("{integer_part}_{fraction}` or `")
            } else {
                String::new()
            };
            let diagnostic = build_error(
                "a number cannot contain a comma",
                previous,
                next,
                format!("{thousands}{integer_part}.{fraction}"),
            )?;
            return Some(match self.expected {
                "`,` or `}`" => {
                    diagnostic.hint("if these are two values, put a space after the comma")
                }
                _ => diagnostic,
            });
        }
        if actual.is(TokenKind::Dot) && next.is(TokenKind::Number) {
            return build_error(
                "a number needs a digit before its decimal point",
                actual,
                next,
                format!("0.{}", format_token(next)),
            );
        }
        if previous.is(TokenKind::Dot) && previous.offset(-1).is(TokenKind::Number) {
            let integer_part = previous.offset(-1);
            return build_error(
                "a number needs a digit after its decimal point",
                integer_part,
                previous,
                format!("{}.0", format_token(integer_part)),
            );
        }
        if let Some(unit) =
            parse_time_unit(actual.text()).filter(|_| previous.is(TokenKind::Number))
        {
            return build_error(
                "a duration has no space before its unit",
                previous,
                actual,
                format!("{}{unit}", format_token(previous)),
            );
        }
        let number = self.entry_tokens().find(|cursor| {
            cursor.offset(-1).is(TokenKind::At)
                && cursor.is(TokenKind::Number)
                && cursor.offset(1).is(TokenKind::Operator(BinaryOp::Remainder))
        })?;
        build_error(
            "a percentage has no space before its `%`",
            number,
            number.offset(1),
            format!("{}%", format_token(number)),
        )
    }

    fn suggest_for_foreign_keyword(&self) -> Option<Diagnostic> {
        let build_operator_error = |cursor: TokenCursor, replacement: &str| {
            Some(
                Diagnostic::error(format!("`{}` is not an operator", cursor.text()))
                    .label(cursor.span(), "")
                    .hint(format!("write `{replacement}` instead")),
            )
        };
        match (self.previous.text(), self.actual.text()) {
            ("not" | "NOT", _) => return build_operator_error(self.previous, "!"),
            (_, "and" | "AND") => return build_operator_error(self.actual, "&&"),
            (_, "or" | "OR") => return build_operator_error(self.actual, "||"),
            (_, "mod") => return build_operator_error(self.actual, "%"),
            _ => {}
        }
        let word = [self.previous, self.actual]
            .into_iter()
            .find(|cursor| cursor.index == self.entry_start.index)?;
        let hint = match word.text() {
            "return" => suggest_return_replacement(word),
            "while" | "loop" => "the only loop is `for name in 0..count { … }`",
            "elif" | "elseif" | "elsif" => "write `else if`",
            "function" | "func" | "def" => "write `fn`",
            "struct" => "write `record`",
            "import" | "include" => "write `use \"file.mtl\"`",
            "event" | "transition" => {
                "events and transitions need no declaration: write `Source -> Target on event`"
            }
            "initial" | "final" => {
                "every model starts at `Invoke` and stops at `End`: write `Invoke -> First`"
            }
            "int" | "float" | "bool" | "string" => {
                "the type follows the name, as in `var count: int = 0`"
            }
            "let" => "outside a block, write `const`, or `var` for a value that changes",
            "var" | "const" if self.expected == "the end of the line" => {
                "inside a block, write `let`"
            }
            _ => return None,
        };
        Some(
            Diagnostic::error(format!("unexpected `{}`", word.text()))
                .label(word.span(), "")
                .hint(hint),
        )
    }

    fn suggest_for_misspelled_keyword(&self) -> Option<Diagnostic> {
        let filter_keywords = |predicate: fn(Keyword) -> bool| {
            KEYWORDS
                .iter()
                .copied()
                .filter(move |word| Keyword::from_word(word).is_some_and(predicate))
        };
        let (word, candidates): (_, Vec<_>) = if self.expected.starts_with("`entry`")
            || self.expected.starts_with("`given`")
        {
            (self.actual, self.expected.split('`').skip(1).step_by(2).collect())
        } else if self.previous.index == self.entry_start.index && self.actual.kind().is_name() {
            let declaration_keywords = filter_keywords(Keyword::starts_declaration);
            (
                self.previous,
                declaration_keywords
                    .chain(["let", "expect", "match", "object", "signal", "repeat"])
                    .collect(),
            )
        } else if self.is_in_transition() {
            (self.actual, filter_keywords(Keyword::starts_clause).collect())
        } else {
            (
                self.actual,
                if self.entry_start.is(Keyword::Output) {
                    vec!["held", "within"]
                } else {
                    Vec::new()
                },
            )
        };
        let replacement =
            find_closest_name(word.text(), candidates).filter(|_| word.is(TokenKind::Name))?;
        Some(
            Diagnostic::error(format!("unknown keyword `{}`", format_token(word)))
                .label(word.span(), "")
                .hint(format!("did you mean `{replacement}`?")),
        )
    }

    fn suggest_punctuation(&self) -> Option<String> {
        let ErrorContext { actual, previous, .. } = *self;
        let is_in_condition = self.entry_tokens().any(|cursor| {
            use Keyword::*;
            matches!(cursor.keyword(), Some(When | If | Invariant | Expect | Ensures))
        });
        let is_in_transition = self.is_in_transition();
        let hint = match (previous.kind(), actual.kind()) {
            (_, TokenKind::FatArrow) if is_in_condition => "for \"at least\", write `>=`",
            (_, TokenKind::FatArrow | TokenKind::GREATER | TokenKind::MINUS)
                if self.expected.starts_with("`->`") =>
            {
                "a transition's arrow is `->`"
            }
            (_, TokenKind::Arrow | TokenKind::Colon) if self.expected == "`=>`" => {
                "an arm of a `match` is `pattern => value`"
            }
            (_, TokenKind::Equal) if is_in_condition && actual.offset(1).is(TokenKind::LESS) => {
                "for \"at most\", write `<=`"
            }
            (_, TokenKind::Equal) if is_in_condition => "to compare, write `==`",
            (_, TokenKind::Operator(BinaryOp::Equal)) if self.expected.starts_with("`=`") => {
                "to assign a value, write a single `=`"
            }
            (TokenKind::MINUS, _) if previous.offset(-1).is(TokenKind::MINUS) => {
                "to subtract one, write `-= 1`"
            }
            (_, TokenKind::Bar) => "for \"or\", write `||`",
            (_, TokenKind::Question) => {
                "a conditional expression is written `if condition { a } else { b }`"
            }
            (_, TokenKind::Keyword(Keyword::In)) if is_in_condition => {
                "write `collection.contains(value)`, or compare with both ends of a range"
            }
            (_, TokenKind::Keyword(Keyword::If) | TokenKind::OpenBracket) if is_in_transition => {
                "a guard is written `when condition`"
            }
            (_, TokenKind::Colon) if is_in_transition => "an event is written `on event`",
            (_, TokenKind::Number) if is_in_transition && !actual.is_adjacent() => {
                return Some(format!("a probability is written `@ {}`", format_token(actual)));
            }
            (TokenKind::Keyword(Keyword::When), _) if previous.offset(-1).is(Keyword::On) => {
                "name the event after `on`, or leave `on` out"
            }
            (TokenKind::Name, TokenKind::Operator(_) | TokenKind::Dot | TokenKind::Colon)
                if is_in_transition && self.expected == "`,` or `)`" =>
            {
                "an event sends a computed value as `name = expression`"
            }
            (_, TokenKind::Name) if is_in_transition && actual.offset(1).kind().is_assignment() => {
                "an action is written in braces, as in `{ count += 1 }`"
            }
            (_, TokenKind::Arrow) if is_in_transition => {
                "write each transition on a line of its own"
            }
            (_, TokenKind::Equal | TokenKind::CompoundAssign(_)) if is_in_transition => {
                "an action is written in braces, as in `{ count += 1 }`"
            }
            (_, TokenKind::Colon)
                if self.entry_start.offset(-1).is(TokenKind::OpenBrace)
                    && self.entry_start.offset(-2).is(TokenKind::Name) =>
            {
                "a record in a condition must be enclosed in parentheses"
            }
            (_, TokenKind::Colon | TokenKind::Name)
                if self.expected == "`{`" && self.entry_start.is(Keyword::Fn) =>
            {
                "a return type is written `-> type`"
            }
            (_, TokenKind::Name) if self.expected.ends_with("in quotes") => {
                "put it in double quotes"
            }
            _ if previous.text() == "mut" => "leave out `mut`: any `let` can be assigned",
            _ => return None,
        };
        Some(hint.to_owned())
    }

    /// Suggests quotes for a name that contains spaces or hyphens, or starts with a digit.
    fn suggest_quoted_name(&self) -> Option<String> {
        let is_part = |cursor: TokenCursor| match cursor.kind() {
            TokenKind::Name | TokenKind::Number => true,
            TokenKind::Keyword(_) => cursor.is_adjacent(),
            TokenKind::MINUS | TokenKind::Dot => {
                cursor.is_adjacent() && cursor.offset(1).is_adjacent()
            }
            _ => false,
        };
        let start = if self.previous.is(TokenKind::Name) { self.previous } else { self.actual };
        let before = start.offset(-1);
        let names_state = start.index == self.entry_start.index
            && self.expected.starts_with("`->`")
            || matches!(
                before.kind(),
                TokenKind::Arrow
                    | TokenKind::Keyword(Keyword::State | Keyword::On | Keyword::Model)
            )
            || before.is(TokenKind::Comma) && self.entry_start.is(Keyword::State);
        let last = self
            .actual
            .take(MAX_SCAN_TOKENS)
            .map(|(cursor, _)| cursor)
            .take_while(|&cursor| is_part(cursor))
            .last()?;
        let name = truncate_for_message(start.stream.text(start.span().to(last.span())));
        let alternative_hint = match before.kind() {
            _ if last.index != start.index + 1 || !last.is(TokenKind::Name) => String::new(),
            TokenKind::Arrow => {
                format!("; if `{0}` is the event, write `on {0}`", format_token(last))
            }
            TokenKind::Keyword(Keyword::State) | TokenKind::Comma => {
                "; if these are two names, put a comma between them".to_owned()
            }
            _ => String::new(),
        };
        names_state
            .then(|| format!("if this is one name, quote it: `\"{name}\"`{alternative_hint}"))
    }

    fn describe_expected_syntax(&self) -> Option<String> {
        let hint = match self.entry_start.keyword() {
            Some(Keyword::Var | Keyword::Output | Keyword::Observed) => {
                return Some(format!(
                    "the form is `{} name: type = value`",
                    self.entry_start.text()
                ));
            }
            Some(Keyword::Input) => {
                "the form is `input name: type { class: values @ probability, … }`"
            }
            _ if self.entry_start.is(TokenKind::Arrow) && self.actual.is(TokenKind::Arrow) => {
                "a transition starts with its source; only a fork's branches start with `->`"
            }
            _ if self.expected == "`->` or `on`"
                && self.entry_tokens().any(|cursor| cursor.is(TokenKind::Arrow)) =>
            {
                "a transition has one target: write a transition for each"
            }
            _ if self.expected == "`->` or `on`" && self.actual.kind().is_assignment() => {
                "declare a variable with `var`, and assign it in a transition's action"
            }
            _ if self.expected == "`->` or `on`" => {
                "a transition is `Source -> Target on event`, and `state Name` declares a state"
            }
            _ if self.expected == "the end of the line" && self.is_in_transition() => {
                "after its target, a transition may have `on`, `urgent`, `when` or `else`, `@`, `after`, `covers` and an action"
            }
            _ => return None,
        };
        Some(hint.to_owned())
    }
}

/// Returns the hint for the `return` at `word`. Omitting `return` is correct only in a function's
/// last statement; anywhere else it would change the function's behavior.
fn suggest_return_replacement(word: TokenCursor) -> &'static str {
    let mut enclosing_keywords = find_enclosing_block_keywords(word);
    let ends_block = || {
        let mut rest = word.take(MAX_SCAN_TOKENS).map(|(cursor, _)| cursor);
        let end = rest.find(|token| {
            matches!(
                token.kind(),
                TokenKind::LineEnd | TokenKind::Semicolon | TokenKind::CloseBrace
            )
        });
        end.is_some_and(|end| {
            end.is(TokenKind::CloseBrace) || end.offset(1).is(TokenKind::CloseBrace)
        })
    };
    match enclosing_keywords.next() {
        Some("fn") if ends_block() => {
            "the value of a function is its last expression: leave out `return`"
        }
        innermost
            if innermost == Some("for") || enclosing_keywords.any(|keyword| keyword == "for") =>
        {
            "a loop cannot exit early: declare `let found = …` before it, assign that in the loop, and end with `found`"
        }
        _ => "a block cannot exit early: write `if condition { result } else { the rest }`",
    }
}

/// Returns the first word of each entry whose braces enclose `token`, innermost first.
fn find_enclosing_block_keywords(token: TokenCursor<'_>) -> impl Iterator<Item = &str> {
    let preceding_tokens = (1..=token.index.min(MAX_SCAN_TOKENS * MAX_SCAN_TOKENS))
        .map(move |distance| token.offset(-(distance as isize)));
    let mut depth = 0;
    let openers = preceding_tokens.filter(move |cursor| {
        depth += i32::from(cursor.is(TokenKind::CloseBrace))
            - i32::from(cursor.is(TokenKind::OpenBrace));
        let is_open = depth < 0;
        depth = depth.max(0);
        is_open
    });
    openers.map(|opener| ErrorContext::new(opener, "").entry_start.text())
}

/// Returns the symbol of the time unit that `word` names, such as `ms` for `milliseconds`.
fn parse_time_unit(word: &str) -> Option<&'static str> {
    let symbol = match word.strip_suffix('s').unwrap_or(word) {
        "millisecond" | "msec" => "ms",
        "second" | "sec" => "s",
        "minute" | "min" => "min",
        "hour" | "hr" => "h",
        _ => word,
    };
    TIME_UNITS.iter().map(|unit| unit.0).find(|&unit| unit == symbol)
}

//! The `chumsky` configuration of the script grammar, and the combinators that it adds.
//!
//! `chumsky` backtracks after any failure. Here a failure only means that an alternative does not
//! start at this token. An error is recorded in the [`ParseContext`] instead, and acts as a cut: no
//! token matches after it. Parsing therefore takes linear time and reports the first error.

use super::context::ParseContext;
use super::token::{Token, TokenKind};
use crate::diagnostic::Diagnostic;
use chumsky::input::MapExtra;
use chumsky::inspector::SimpleState;
use chumsky::prelude::{EmptyErr, Parser, custom, empty, extra};
use std::ops::Range;

pub(super) type Tokens<'t> = &'t [Token];
pub(super) type Extra<'t> = extra::Full<EmptyErr, SimpleState<ParseContext<'t>>, ()>;
/// The last argument of a `map_with` closure, and of a Pratt operator's fold function. Its span is
/// a range of token indices.
pub(super) type ActionExtra<'t, 'p> = MapExtra<'t, 'p, Tokens<'t>, Extra<'t>>;

/// A parser of script tokens that returns `T`.
pub(super) trait Rule<'t, T: 't>: Parser<'t, Tokens<'t>, T, Extra<'t>> + Clone + 't {
    /// Records an error if the rule does not match. `expected` describes the rule in that error.
    fn required(self, expected: &'static str) -> impl Rule<'t, T> {
        self.or(empty().and_then(move |context, (), token_indices| {
            Err(context.build_unexpected_error(expected, token_indices.start))
        }))
    }

    /// Calls `action` with the output of the rule and the indices of its tokens, and records the
    /// error that it returns.
    fn and_then<U: 't>(
        self,
        action: impl Fn(&mut ParseContext<'t>, T, Range<usize>) -> Result<U, Diagnostic> + Clone + 't,
    ) -> impl Rule<'t, U> {
        self.try_map_with(move |output, extra: &mut ActionExtra<'t, '_>| {
            let token_indices = extra.span().into_range();
            let context = &mut extra.state().0;
            if context.error.is_some() {
                return Err(EmptyErr::default());
            }
            action(context, output, token_indices).map_err(|error| {
                context.error = Some(error);
                EmptyErr::default()
            })
        })
    }

    /// Matches only if `selector` maps the output of the rule to `Some`.
    fn select<U: 't>(
        self,
        selector: impl Fn(&ParseContext<'t>, T) -> Option<U> + Clone + 't,
    ) -> impl Rule<'t, U> {
        self.try_map_with(move |output, extra: &mut ActionExtra<'t, '_>| {
            let context = &extra.state().0;
            selector(context, output)
                .filter(|_| context.error.is_none())
                .ok_or_else(EmptyErr::default)
        })
    }

    /// Counts the rule as one level of nesting. Every recursive rule must use this combinator, so
    /// that the depth limit also bounds the call stack.
    fn with_depth_limit(self) -> impl Rule<'t, T> {
        custom::<_, Tokens<'t>, T, Extra<'t>>(move |input| {
            let token_index = *input.cursor().inner();
            input.state().increment_depth(token_index);
            let result = input.parse(&self);
            input.state().decrement_depth();
            result
        })
    }
}

impl<'t, T: 't, P: Parser<'t, Tokens<'t>, T, Extra<'t>> + Clone + 't> Rule<'t, T> for P {}

/// Parses one token that `selector` maps to `Some`.
pub(super) fn select_token<'t, T: 't>(
    selector: impl Fn(&ParseContext<'t>, Token) -> Option<T> + Clone + 't,
) -> impl Rule<'t, T> {
    chumsky::primitive::select(move |token, extra: &mut ActionExtra<'t, '_>| {
        let context = &extra.state().0;
        selector(context, token).filter(|_| context.error.is_none())
    })
}

pub(super) fn token<'t>(kind: TokenKind) -> impl Rule<'t, ()> {
    select_token(move |_, token| (token.kind == kind).then_some(()))
}

pub(super) fn keyword<'t>(word: &'static str) -> impl Rule<'t, ()> {
    select_token(move |context, token| (context.as_name(token) == Some(word)).then_some(()))
}

/// Parses all the tokens of `context` with `rule`.
pub(super) fn run_rule<'t, T: 't>(
    context: ParseContext<'t>,
    rule: impl Rule<'t, T>,
) -> Result<T, Diagnostic> {
    let tokens = context.tokens;
    let mut state = SimpleState(context);
    let output = rule.parse_with_state(tokens, &mut state).into_output();
    match state.error.take() {
        Some(error) => Err(error),
        None => output.ok_or_else(|| state.build_unexpected_error("valid syntax", 0)),
    }
}

//! Parses profiles, use cases and collaborations, which describe how the models are used.

use super::SharedParsers;
use super::combinators::*;
use super::list::{ListKind, braced_list, braced_list_with_span, delimited_list};
use super::lookahead::TokenCursor;
use super::name::{name_parser, string_parser, word_parser};
use super::state_machine::event_parser;
use crate::syntax::ast::*;
use crate::syntax::token::{Keyword, TokenKind};
use chumsky::prelude::{Parser, recursive};

pub(super) fn profile_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ItemKind> {
    let use_case = preceded_by_token(name_parser("a use case's name"))
        .then(probability_parser(shared))
        .map(|(name, probability)| ProfileEntry::UseCase(name, probability));
    let input = path_parser("")
        .then(shared.distribution.clone())
        .map(|(path, classes)| ProfileEntry::Input(path, classes));
    let entry = PredictiveChoice::new()
        .when(
            |cursor| cursor.starts_with(Keyword::UseCase) && cursor.offset(1).kind().is_name(),
            use_case.boxed(),
        )
        .when(starts_input_override, input.boxed())
        .otherwise(transition_override_parser(shared));
    let entries = braced_list(entry, ListKind::Lines);
    let derived = preceded_by_token(profile_call_parser(shared.exprs.unrestricted.clone()))
        .then(optional_if(|cursor| cursor.opens_body(), entries.clone()))
        .map(|(base, entries)| (Some(base), entries.unwrap_or_default()));
    let definition = PredictiveChoice::new()
        .on(TokenKind::Equal, derived.boxed())
        .otherwise(entries.map(|entries| (None, entries)).boxed());
    preceded_by_token(name_parser("the profile's name"))
        .then(definition)
        .map(|(name, (base, entries))| ItemKind::Profile(Box::new(Profile { name, base, entries })))
        .boxed()
}

pub(super) fn profile_call_parser<'a>(value: Rule<'a, Expr>) -> Rule<'a, ProfileCall> {
    let argument = word_parser("an option, as in `cycles = 2`")
        .then_ignore(expect_token(TokenKind::Equal, "`=` and a value"))
        .then(value);
    name_parser("a profile's name")
        .then(optional_if(
            |cursor| cursor.is(TokenKind::OpenParen),
            delimited_list(argument.boxed(), TokenKind::CloseParen),
        ))
        .map_with(|(name, arguments), extra| ProfileCall {
            name,
            arguments: arguments.unwrap_or_default(),
            span: extra.span(),
        })
        .boxed()
}

fn is_path_separator(cursor: TokenCursor) -> bool {
    cursor.is(TokenKind::Dot) && !cursor.offset(1).is(TokenKind::STAR)
}

fn path_parser<'a>(expected: &'static str) -> Rule<'a, Path> {
    separated_by(name_parser(expected), is_path_separator)
}

fn starts_input_override(mut cursor: TokenCursor) -> bool {
    while cursor.kind().is_name() && cursor.offset(1).is(TokenKind::Dot) {
        cursor = cursor.offset(2);
    }
    cursor.kind().is_name() && cursor.offset(1).opens_body() && !cursor.offset(1).opens_fork()
}

fn probability_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, Expr> {
    expect_token(TokenKind::At, "`@` and a probability")
        .ignore_then(shared.exprs.no_brace_literal.clone())
        .boxed()
}

fn transition_override_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ProfileEntry> {
    let number = expect_token(TokenKind::Number, "a number").try_map(|cursor, span| {
        cursor.text().parse().map_err(|_| ParseError::Expected(span, "the transition's number"))
    });
    let ordinal = optional_after(TokenKind::Hash, number.boxed());
    let branch = expect_token(TokenKind::Arrow, "`->` and a branch's target")
        .ignore_then(path_parser("the target state"))
        .then(ordinal.clone())
        .then(probability_parser(shared))
        .map_with(|((target, ordinal), probability), extra| BranchOverride {
            target,
            ordinal,
            probability,
            span: extra.span(),
        });
    let named_source = path_parser("a state or an input")
        .then(optional_after(TokenKind::Dot, any_token().boxed()))
        .map(|(path, star)| (path, star.is_some()));
    let source = PredictiveChoice::new()
        .on(TokenKind::STAR, any_token().map(|_| (Vec::new(), true)).boxed())
        .otherwise(named_source.boxed());
    let has_event = |cursor: TokenCursor| {
        cursor.is(Keyword::On)
            || cursor.continues_with(Keyword::On) && cursor.offset(2).kind().is_name()
    };
    let selector = source
        .then(optional_after(TokenKind::Arrow, path_parser("the target state")))
        .then(optional_if(has_event, preceded_by_token(name_parser("an event's name"))))
        .then(ordinal)
        .boxed();
    selector
        .then(optional_if(|cursor| !cursor.opens_body(), probability_parser(shared)))
        .then(optional_if(
            |cursor| cursor.opens_body(),
            braced_list(branch.boxed(), ListKind::Lines),
        ))
        .map_with(|((selector, probability), branches), extra| {
            let ((((source, asynchronous), target), event), ordinal) = selector;
            let (branches, span) = (branches.unwrap_or_default(), extra.span());
            let entry = TransitionOverride {
                source,
                asynchronous,
                target,
                event,
                ordinal,
                probability,
                branches,
                span,
            };
            ProfileEntry::Transition(Box::new(entry))
        })
        .boxed()
}

pub(super) fn use_case_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ItemKind> {
    let given = PredictiveChoice::new()
        .when(|cursor| cursor.opens_body(), shared.block.clone().map(UseCaseClause::Given).boxed())
        .otherwise(
            string_parser("text in quotes, or assignments in braces")
                .map(UseCaseClause::GivenText)
                .boxed(),
        );
    let clause = PredictiveChoice::new()
        .on(Keyword::Given, preceded_by_token(given))
        .on(
            Keyword::Ensures,
            preceded_by_token(shared.exprs.unrestricted.clone())
                .map(UseCaseClause::Ensures)
                .boxed(),
        )
        .on(
            Keyword::Within,
            preceded_by_token(shared.exprs.unrestricted.clone()).map(UseCaseClause::Within).boxed(),
        )
        .expecting("`given`, `ensures` or `within`");
    preceded_by_token(name_parser("the use case's name"))
        .then_ignore(expect_token(TokenKind::Equal, "`=` and a model's name"))
        .then(name_parser("a model's name"))
        .then(optional_after(TokenKind::At, shared.exprs.no_brace_literal.clone()))
        .then(optional_if(|cursor| cursor.opens_body(), braced_list(clause, ListKind::Lines)))
        .map(|(((name, model), probability), clauses)| {
            ItemKind::UseCase(Box::new(UseCase {
                name,
                model,
                probability,
                clauses: clauses.unwrap_or_default(),
            }))
        })
        .boxed()
}

pub(super) fn collaboration_parser<'a>(
    shared: &SharedParsers<'a>,
    declaration: Rule<'a, ItemKind>,
) -> Rule<'a, ItemKind> {
    let object = preceded_by_token(name_parser("the object's name"))
        .then(optional_after(TokenKind::Colon, name_parser("a class's name")))
        .map(|(name, class)| MemberKind::Object(name, class));
    let members = recursive(|members| {
        let repeat = preceded_by_token(shared.exprs.no_brace_literal.clone())
            .then(with_nesting_limit(members.boxed()))
            .map(|(count, members)| MemberKind::Repeat(count, members));
        let kind = PredictiveChoice::new()
            .when(|cursor| cursor.starts_declaration(), declaration.map(MemberKind::Item).boxed())
            .when(|cursor| cursor.starts_with(Keyword::Object), object.boxed())
            .when(|cursor| cursor.starts_with(Keyword::Repeat), repeat.boxed())
            .otherwise(message_parser(shared));
        let make_error_member =
            |span| Some(Member { doc: None, kind: MemberKind::Item(ItemKind::Error), span });
        let member = with_doc_comment(kind, |doc, kind, span| Member { doc, kind, span });
        braced_list_with_span(member, ListKind::Lines, make_error_member)
            .map(|(members, _)| members)
    });
    preceded_by_token(name_parser("the collaboration's name"))
        .then(members)
        .map(|(name, members)| ItemKind::Collaboration(Box::new(Collaboration { name, members })))
        .boxed()
}

fn message_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, MemberKind> {
    let object = name_parser("an object's name");
    let participants =
        optional_if(|cursor| cursor.starts_with(Keyword::Signal), any_token().boxed())
            .then(optional_if(
                |cursor| cursor.offset(1).is(TokenKind::Arrow),
                object.clone().then_ignore(any_token()).boxed(),
            ))
            .then(object)
            .then_ignore(expect_token(TokenKind::Dot, "`.` and an event"))
            .boxed();
    participants
        .then(event_parser(shared))
        .then(optional_if(
            |cursor| cursor.continues_with(Keyword::When),
            preceded_by_token(shared.exprs.no_brace_literal.clone()),
        ))
        .map(|((((signal, sender), receiver), event), condition)| {
            MemberKind::Message(Box::new(Message {
                signal: signal.is_some(),
                sender,
                receiver,
                event,
                condition,
            }))
        })
        .boxed()
}

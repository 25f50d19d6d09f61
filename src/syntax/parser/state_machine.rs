//! Parses state declarations and transitions.

use super::SharedParsers;
use super::combinators::*;
use super::declaration::sample_parser;
use super::list::{ListKind, braced_list, delimited_list};
use super::lookahead::TokenCursor;
use super::name::{covers_parser, name_parser};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::*;
use crate::syntax::token::is_line_end;
use crate::syntax::token::{Keyword, TokenKind};
use chumsky::prelude::{Parser, custom};

pub(super) fn states_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ItemKind> {
    let clause = PredictiveChoice::new()
        .on(Keyword::Entry, preceded_by_token(shared.block.clone()).map(StateClause::Entry).boxed())
        .on(Keyword::Exit, preceded_by_token(shared.block.clone()).map(StateClause::Exit).boxed())
        .on(
            Keyword::Invariant,
            preceded_by_token(shared.exprs.unrestricted.clone())
                .map(StateClause::Invariant)
                .boxed(),
        )
        .on(Keyword::Covers, covers_parser().map(StateClause::Covers).boxed())
        .expecting("`entry`, `exit`, `invariant` or `covers`");
    let body = optional_after(
        TokenKind::Equal,
        separated_by(name_parser("a model's name"), |cursor| cursor.is(TokenKind::Bar)),
    )
    .then(optional_if(|cursor| cursor.opens_body(), braced_list(clause, ListKind::Lines)))
    .map(|(models, clauses)| {
        Box::new(StateBody {
            models: models.unwrap_or_default(),
            clauses: clauses.unwrap_or_default(),
        })
    });
    let state = name_parser("a state's name")
        .then(optional_if(
            |cursor| cursor.is(TokenKind::Equal) || cursor.opens_body(),
            body.boxed(),
        ))
        .map(|(name, body)| State { name, body });
    preceded_by_token(separated_by(state.boxed(), is_state_separator)).map(ItemKind::States).boxed()
}

/// Returns `true` if `comma` is a comma that is followed by another state of the same declaration.
fn is_state_separator(comma: TokenCursor) -> bool {
    let (next, second) = (comma.offset(1), comma.offset(2));
    let starts_transition = next.is(TokenKind::STAR)
        || matches!(
            second.kind(),
            TokenKind::Arrow | TokenKind::Dot | TokenKind::Keyword(Keyword::On)
        );
    let starts_declaration = next.starts_declaration() && second.kind().is_name();
    comma.is(TokenKind::Comma)
        && !next.kind().ends_entry()
        && !starts_transition
        && !starts_declaration
}

pub(super) fn transition_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ItemKind> {
    let sources = separated_by(source_parser(), |cursor| cursor.is(TokenKind::Comma));
    let target = name_parser("the target state");
    let event = event_parser(shared);
    let clauses = clauses_parser(shared, Some(event.clone()));
    // Fast path: most transitions of a large model end after their event, and skip clause parsing.
    custom(move |input| {
        let first = peek(input);
        let mut transition = Box::new(Transition {
            sources: input.parse(&sources)?,
            target: None,
            event: None,
            clauses: None,
        });
        let arrow = peek(input);
        if arrow.skip_line_end().is(TokenKind::Arrow) {
            consume_line_end(input);
            input.skip();
            transition.target = Some(input.parse(&target)?);
        } else if !arrow.starts_clause() {
            return Err(ParseError::Expected(arrow.span(), "`->` or `on`"));
        }
        if consume_token_if(input, |cursor| cursor.is(Keyword::On), "").is_ok() {
            transition.event = Some(input.parse(&event)?);
        }
        if peek(input).starts_clause() {
            let clauses = collect_clauses(input.parse(&clauses)?, &mut transition.event)?;
            transition.clauses = (clauses != Clauses::default()).then(|| Box::new(clauses));
        }
        check_target(&transition, first, peek(input))?;
        Ok(ItemKind::Transition(transition))
    })
    .boxed()
}

/// Checks that `transition` has either a target or branches, but not both. `first` is its first
/// token, and `next` is the token after it.
fn check_target(
    transition: &Transition,
    first: TokenCursor,
    next: TokenCursor,
) -> Result<(), ParseError> {
    let branch = transition.clauses.as_ref().and_then(|clauses| clauses.branches.first());
    let diagnostic = match (&transition.target, branch) {
        (Some(target), Some(branch)) => Diagnostic::error("a fork has no target of its own")
            .label(target.span, "")
            .label(branch.target.span, "each branch has its target")
            .hint("remove the first arrow and its target"),
        (None, None) if next.is(TokenKind::Arrow) => {
            Diagnostic::error("the target comes before the event")
                .label(next.span(), "")
                .hint("write `Source -> Target on event`")
        }
        (None, None) if next.skip_line_end().is(TokenKind::Arrow) || !next.kind().ends_entry() => {
            return Err(ParseError::Expected(next.span(), "`{` and the fork's branches"));
        }
        (None, None) => {
            let transition_span = first.span().to(next.offset(-1).span());
            let text = first.stream.text(transition_span);
            let first_line_length = text.find(is_line_end).unwrap_or(text.len());
            Diagnostic::error("this transition has no target")
                .label(Span::new(transition_span.start, transition_span.start + first_line_length as u32), "")
                .hint("write `Source -> Target on event`, or list branches: `Source on event { -> Target when … }`")
        }
        _ => return Ok(()),
    };
    Err(diagnostic.into())
}

fn source_parser<'a>() -> Rule<'a, Source> {
    let name = name_parser("a source state");
    custom(move |input| {
        if let Ok(star) = consume_token_if(input, |cursor| cursor.is(TokenKind::STAR), "") {
            return Ok(Source::AnyState(star.span()));
        }
        let name = input.parse(&name)?;
        if consume_token_if(input, |cursor| cursor.is(TokenKind::Dot), "").is_err() {
            return Ok(Source::State(name));
        }
        consume_token_if(input, |cursor| cursor.is(TokenKind::STAR), "`*`")?;
        Ok(Source::Within(Box::new(name)))
    })
    .boxed()
}

pub(super) fn event_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, Event> {
    let computed = name_parser("")
        .then(preceded_by_token(shared.exprs.unrestricted.clone()))
        .map(|(name, value)| Argument::Computed(name, value));
    let named = name_parser("an input, or `name = value`")
        .then(optional_if(|cursor| cursor.opens_body(), shared.distribution.clone()))
        .map(|(name, classes)| Argument::Named(name, classes));
    let argument = PredictiveChoice::new()
        .when(
            |cursor| cursor.kind().is_name() && cursor.offset(1).is(TokenKind::Equal),
            computed.boxed(),
        )
        .otherwise(named.boxed());
    name_parser("an event's name")
        .then(optional_if(
            |cursor| cursor.is(TokenKind::OpenParen),
            delimited_list(argument, TokenKind::CloseParen),
        ))
        .map(|(name, arguments)| Event { name, arguments: arguments.unwrap_or_default().into() })
        .boxed()
}

enum Clause {
    Event(Event),
    Urgent,
    When(Expr),
    Else,
    Probability(Expr),
    After(Sample),
    Covers(Vec<Name>),
    Action(Block),
    Branches(Vec<Branch>),
}

/// Parses clauses, each with the span of its first token. `event` is `None` for the clauses of a
/// branch, which can have neither an event nor branches.
fn clauses_parser<'a>(
    shared: &SharedParsers<'a>,
    event: Option<Rule<'a, Event>>,
) -> Rule<'a, Vec<(Span, Clause)>> {
    let clause_expr = || shared.exprs.no_brace_literal.clone();
    let mut choice = PredictiveChoice::new();
    if let Some(event) = event {
        choice = choice.on(Keyword::On, preceded_by_token(event).map(Clause::Event).boxed()).when(
            |cursor| cursor.opens_fork(),
            braced_list(branch_parser(shared), ListKind::Lines).map(Clause::Branches).boxed(),
        );
    }
    let clause = choice
        .on(Keyword::When, preceded_by_token(guard_parser(clause_expr())).map(Clause::When).boxed())
        .on(TokenKind::At, preceded_by_token(clause_expr()).map(Clause::Probability).boxed())
        .on(TokenKind::OpenBrace, shared.block.clone().map(Clause::Action).boxed())
        .on(Keyword::Else, any_token().map(|_| Clause::Else).boxed())
        .on(Keyword::Urgent, any_token().map(|_| Clause::Urgent).boxed())
        .on(
            Keyword::After,
            preceded_by_token(sample_parser(clause_expr())).map(Clause::After).boxed(),
        )
        .on(Keyword::Covers, covers_parser().map(Clause::Covers).boxed())
        .expecting("a guard, a probability or an action");
    let start_span = peek_token().map(|cursor| cursor.span());
    repeated_while(
        |cursor| cursor.starts_clause(),
        after_optional_newline(start_span.then(clause).boxed()),
    )
    .boxed()
}

/// Applies `guard`, which may start on the line after its `when` unless that line starts a new
/// entry.
fn guard_parser<'a>(guard: Rule<'a, Expr>) -> Rule<'a, Expr> {
    let continues_on_next_line = |cursor: TokenCursor| {
        cursor.is(TokenKind::LineEnd)
            && cursor.offset(1).starts_operand()
            && !cursor.offset(1).starts_entry()
    };
    PredictiveChoice::new()
        .when(continues_on_next_line, after_optional_newline(guard.clone()))
        .otherwise(guard)
}

fn branch_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, Branch> {
    expect_token(TokenKind::Arrow, "`->` and a branch's target")
        .ignore_then(name_parser("the target state"))
        .then(clauses_parser(shared, None))
        .try_map(|(target, clauses), span| {
            Ok(Branch { target, clauses: collect_clauses(clauses, &mut None)?, span })
        })
        .boxed()
}

/// Collects clauses, written in any order, into `Clauses` and `event`. Fails on a duplicate clause.
fn collect_clauses(
    parsed_clauses: Vec<(Span, Clause)>,
    event: &mut Option<Event>,
) -> Result<Clauses, ParseError> {
    const EVENT: &str = "event";
    const GUARD: &str = "guard";
    let mut clauses = Clauses::default();
    let mut seen_clauses: Vec<_> = event.iter().map(|event| (EVENT, event.name.span)).collect();
    for (span, clause) in parsed_clauses {
        let clause_name = match clause {
            Clause::Event(_) => EVENT,
            Clause::Urgent => "`urgent`",
            Clause::When(_) | Clause::Else => GUARD,
            Clause::Probability(_) => "probability",
            Clause::After(_) => "`after`",
            Clause::Covers(_) => "`covers`",
            Clause::Action(_) => "action",
            Clause::Branches(_) => "list of branches",
        };
        if let Some(&(_, first_span)) =
            seen_clauses.iter().find(|(seen_name, _)| *seen_name == clause_name)
        {
            return Err(build_duplicate_clause_error(clause_name, first_span, span).into());
        }
        seen_clauses.push((clause_name, span));
        match clause {
            Clause::Event(parsed_event) => *event = Some(parsed_event),
            Clause::Urgent => clauses.urgent = Some(span),
            Clause::When(condition) => clauses.guard = Some(Guard::When(condition)),
            Clause::Else => clauses.guard = Some(Guard::Else(span)),
            Clause::Probability(probability) => clauses.probability = Some(probability),
            Clause::After(delay) => clauses.after = Some(Box::new(delay)),
            Clause::Covers(requirements) => clauses.covers = requirements,
            Clause::Action(action) => clauses.action = Some(action),
            Clause::Branches(branches) => clauses.branches = branches,
        }
    }
    Ok(clauses)
}

fn build_duplicate_clause_error(
    clause_name: &str,
    first_span: Span,
    second_span: Span,
) -> Diagnostic {
    let diagnostic = Diagnostic::error(format!("a transition has only one {clause_name}"))
        .label(second_span, "second occurrence")
        .label(first_span, "first occurrence");
    match clause_name {
        "guard" => {
            diagnostic.hint("join conditions with `&&`; an `else` needs a transition of its own")
        }
        "event" => diagnostic.hint("write one transition for each event"),
        "`covers`" => diagnostic.hint("list the requirements with commas: `covers \"A\", \"B\"`"),
        _ => diagnostic,
    }
}

//! Checks a profile specification such as `cl(cycles = 2)`, from a file or the command line.

use crate::check::diagnostics::build_repeated_entry_error;
use crate::check::resolve::context::ContextKind;
use crate::check::{Checker, Options};
use crate::diagnostic::Diagnostic;
use crate::ir::{Model, ProfileSpec, Type, Value};
use crate::source::Sources;
use crate::syntax::{self, ast};
use crate::text::format_name_list;
use rustc_hash::FxHashMap;

/// Resolves `text`, such as `payday` or `cl(cycles=3)`, to a profile of `model`. An error has no
/// labels, because `text` is not in a file.
pub fn parse_profile_spec(model: &Model, text: &str) -> Result<ProfileSpec, Diagnostic> {
    let names = model.profiles.iter().map(|profile| profile.name.as_str());
    if let Some(index) = names.clone().position(|name| name == text) {
        return Ok(ProfileSpec::Named(index));
    }
    let build_syntax_error = || {
        Diagnostic::error(format!("`{text}` is not the name of a profile"))
            .hint("write a name such as `uniform`, or one with an option: `cl(cycles=3)`")
    };
    let mut sources = Sources::default();
    let file = sources.add("", text.to_owned()).map_err(|_| build_syntax_error())?;
    let (call, errors) = syntax::parse_profile_call(file);
    if !errors.is_empty() {
        return Err(build_syntax_error());
    }
    let mut checker = Checker::new(&Options::default());
    let declared_index = names.clone().position(|name| name == call.name.text);
    let spec = check_profile_call(&mut checker, &call, declared_index, names);
    match (spec, checker.diagnostics.finish().into_iter().next()) {
        (Some(spec), None) => Ok(spec),
        (_, error) => {
            Err(Diagnostic { labels: Vec::new(), ..error.unwrap_or_else(build_syntax_error) })
        }
    }
}

/// Returns the names of the profiles that `model` declares, followed by the built-in ones.
pub fn list_profile_names(model: &Model) -> impl Iterator<Item = &str> {
    let declared_names = model.profiles.iter().map(|profile| profile.name.as_str());
    declared_names.chain(ProfileSpec::BUILT_IN.iter().map(|built_in| built_in.0))
}

pub fn is_built_in_profile(name: &str) -> bool {
    ProfileSpec::find_built_in(name).is_some()
}

/// Checks a profile name and its options. `declared_index` is the index of the declared profile
/// with that name, if any. `declared_names` are used for suggestions.
pub fn check_profile_call<'a>(
    checker: &mut Checker,
    call: &ast::ProfileCall,
    declared_index: Option<usize>,
    declared_names: impl Iterator<Item = &'a str> + Clone,
) -> Option<ProfileSpec> {
    let name = &call.name;
    let Some(mut spec) =
        ProfileSpec::find_built_in(&name.text).or(declared_index.map(ProfileSpec::Named))
    else {
        let error = Diagnostic::error(format!("unknown profile `{}`", name.text))
            .label(name.span, "not declared");
        let valid_names =
            declared_names.chain(ProfileSpec::BUILT_IN.iter().map(|built_in| built_in.0));
        let error = checker.diagnostics.suggest_or_list_names(error, name, valid_names);
        checker.diagnostics.report_unknown(&name.text, error);
        return None;
    };
    let mut key_spans = FxHashMap::default();
    for (key, value) in &call.arguments {
        if !spec.option_names().contains(&key.text.as_str()) {
            checker.report(build_unknown_option_error(spec, name, key));
            return None;
        }
        if let Some(first_span) = key_spans.insert(&key.text, key.span) {
            checker.report(build_repeated_entry_error(
                &format!("`{}`", key.text),
                key.span,
                first_span,
            ));
        }
        match &mut spec {
            ProfileSpec::Ch { balance, .. } | ProfileSpec::Cl { balance, .. }
                if key.text == "balance" =>
            {
                let is_fraction = |number| (0.0..=1.0).contains(&number);
                let number = check_number_option(checker, key, value, "from 0 to 1", is_fraction)?;
                // `abs` turns -0.0 into 0.0, so that the profile has one name.
                *balance = Some(number.abs());
            }
            ProfileSpec::Ch { min_leaves, .. } => {
                *min_leaves = checker.evaluate_ast_constant(value, &Type::Bool, "an option")?
                    == Value::Bool(true);
            }
            ProfileSpec::Cl { cycles, .. } => *cycles = check_positive_option(checker, key, value)?,
            ProfileSpec::Opt { length } => {
                *length = Some(check_positive_option(checker, key, value)?)
            }
            _ => {}
        }
    }
    Some(spec)
}

fn check_positive_option(checker: &mut Checker, key: &ast::Name, value: &ast::Expr) -> Option<f64> {
    check_number_option(checker, key, value, "above zero", |number| number > 0.0)
}

/// `requirement` describes the numbers that `is_valid` accepts.
fn check_number_option(
    checker: &mut Checker,
    key: &ast::Name,
    value: &ast::Expr,
    requirement: &str,
    is_valid: fn(f64) -> bool,
) -> Option<f64> {
    let context = ContextKind::Constant("an option");
    let expr =
        checker.with_context(context, |checker| match checker.check_expr(value, &Type::Float) {
            integer_expr if integer_expr.ty == Type::Int => integer_expr,
            expr => checker.coerce_expr(expr, Some(value), &Type::Float, key.span),
        });
    let number = checker.evaluate_constant(&expr)?.as_f64()?;
    if !is_valid(number) {
        checker.report(
            Diagnostic::error(format!("`{}` must be {requirement}", key.text))
                .label(value.span, format!("this is {number}")),
        );
    }
    is_valid(number).then_some(number)
}

fn build_unknown_option_error(spec: ProfileSpec, name: &ast::Name, key: &ast::Name) -> Diagnostic {
    let (name, option) = (&name.text, &key.text);
    let hint = match spec.option_names() {
        [] if matches!(spec, ProfileSpec::Named(_)) && option == "balance" => format!(
            "set `balance` in the declaration of `{name}`, on the `cl` or `ch` that it is based on: `cl(balance = 0)`"
        ),
        [] => format!("write `{name}` alone"),
        [only_option] => format!("its only option is `{only_option}`"),
        options => format!("its options are {}", format_name_list(options, "and")),
    };
    Diagnostic::error(format!("profile `{name}` has no option `{option}`"))
        .label(key.span, "unknown option")
        .hint(hint)
}

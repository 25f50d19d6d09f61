//! Builds profiles: a model's probabilities as declared, as a `profile` block overrides them, or
//! generated from the structure of its graph. Generation ignores guards; walks still obey them.

mod balance;
mod ch;
mod cl;
mod json;
mod opt;
mod postman;
mod region_graph;
mod submodel_graph;
mod to_ast;
mod weights;

pub(crate) use balance::{DEFAULT_MAX_STEPS, describe_default_balance};
pub(crate) use json::build_profile_json;
#[doc(hidden)]
pub use postman::{EdgeRequirement, Postman, Route};
pub(crate) use region_graph::is_guard_free;
#[doc(hidden)]
pub use to_ast::{build_named_profile_ast, build_profile_ast};

use crate::diagnostic::Diagnostic;
use crate::ir::{Model, NamedProfile, Profile, ProfileSpec};
use balance::{DEFAULT_BALANCES, apply_balance};
use weights::{ExtendedFloat, Weights};

/// Builds the profile that `spec` describes; [`crate::check::parse_profile_spec`] parses one from a
/// name. Fails only if `opt` cannot reach the requested mean length.
pub fn build(model: &Model, spec: ProfileSpec) -> Result<Profile, Diagnostic> {
    let (base, blocks) = resolve_base(model, spec);
    build_from_base(model, base, &blocks, format_profile_name(model, spec))
}

/// Returns the first profile of `specs` whose fingerprint is `hash`.
///
/// A spec that leaves `balance` to its default is also tried with each value that the default
/// can have. Results that were stored under `cl` when it meant other probabilities are therefore
/// found as those of, for example, `cl(balance=0)`, and those of a `profile` block `payday` that
/// is based on `cl` as `payday(balance=0)`.
pub fn find_profile_by_hash(
    model: &Model,
    specs: impl IntoIterator<Item = ProfileSpec>,
    hash: &str,
) -> Option<Profile> {
    let find_variant = |spec| {
        let (base, blocks) = resolve_base(model, spec);
        let explicit = DEFAULT_BALANCES.into_iter().filter_map(|balance| {
            let base = base.with_explicit_balance(balance)?;
            let variant_name = if blocks.is_empty() {
                format_profile_name(model, base)
            } else {
                format!("{}(balance={balance})", format_profile_name(model, spec))
            };
            Some((base, variant_name))
        });
        std::iter::once((base, format_profile_name(model, spec)))
            .chain(explicit)
            .filter_map(|(base, name)| build_from_base(model, base, &blocks, name).ok())
            .find(|profile| profile.compute_fingerprint(model) == hash)
    };
    specs.into_iter().find_map(find_variant)
}

/// Returns the built-in spec that `spec` derives from, and the `profile` blocks that override it,
/// most derived first.
fn resolve_base(model: &Model, mut spec: ProfileSpec) -> (ProfileSpec, Vec<&NamedProfile>) {
    let mut blocks = Vec::new();
    while let ProfileSpec::Named(index) = spec {
        blocks.push(&model.profiles[index]);
        spec = model.profiles[index].base;
    }
    (spec, blocks)
}

fn build_from_base(
    model: &Model,
    base: ProfileSpec,
    blocks: &[&NamedProfile],
    name: String,
) -> Result<Profile, Diagnostic> {
    let mut profile = match base {
        ProfileSpec::Default | ProfileSpec::Named(_) => model.default_profile.clone(),
        ProfileSpec::Uniform => Weights::ones(model).to_profile_with(model, |_| ExtendedFloat::ONE),
        ProfileSpec::Cpp => Postman::new(model).to_weights().to_profile(model),
        ProfileSpec::Ch { min_leaves, balance } => {
            apply_balance(model, ch::compute_weights(model, min_leaves).to_profile(model), balance)
        }
        ProfileSpec::Cl { cycles, balance } => {
            apply_balance(model, cl::compute_weights(model, cycles).to_profile(model), balance)
        }
        ProfileSpec::Opt { length } => opt::build_profile(model, length)?,
    };
    for block in blocks.iter().rev() {
        profile.apply_overrides(model, &block.overrides);
    }
    profile.name = name;
    Ok(profile)
}

/// Formats `spec` as `--profile` accepts it, omitting the arguments that have their default values.
pub fn format_profile_name(model: &Model, spec: ProfileSpec) -> String {
    let (name, argument, balance) = match spec {
        ProfileSpec::Default => ("default", None, None),
        ProfileSpec::Named(index) => (model.profiles[index].name.as_str(), None, None),
        ProfileSpec::Uniform => ("uniform", None, None),
        ProfileSpec::Cpp => ("cpp", None, None),
        ProfileSpec::Ch { min_leaves, balance } => {
            ("ch", min_leaves.then(|| "min_leaves=true".into()), balance)
        }
        ProfileSpec::Cl { cycles, balance } => {
            ("cl", (cycles != 1.0).then(|| format!("cycles={cycles}")), balance)
        }
        ProfileSpec::Opt { length } => {
            ("opt", length.map(|length| format!("length={length}")), None)
        }
    };
    let balance = balance.map(|balance| format!("balance={balance}"));
    let arguments: Vec<String> = argument.into_iter().chain(balance).collect();
    if arguments.is_empty() { name.into() } else { format!("{name}({})", arguments.join(", ")) }
}

//! Usage profiles: the probabilities of a model, stored separately from its structure.

use super::*;
use compact_str::CompactString;

/// The maximum difference between 1 and the sum of a probability distribution.
pub const PROBABILITY_TOLERANCE: f64 = 1e-9;

/// Every probability of a model as declared, before guards and asynchronous transitions rescale it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The name in the syntax of `--profile`.
    pub name: String,
    /// Indexed by `ChoiceId`: the probability within the choice's state and pool or, for an
    /// asynchronous choice, per step.
    pub choices: Vec<f64>,
    /// Indexed by `TransitionId`: the probability within the fork and pool; 1 outside a fork.
    pub branches: Vec<f64>,
    /// Indexed by `ClassId`: the probability within the class's [`InputPart`].
    pub classes: Vec<f64>,
    /// Indexed by `RootId`.
    pub roots: Vec<f64>,
    /// The `balance` that `cl` or `ch` selected by default; 0 if the option was set explicitly, or
    /// the profile has no such option.
    pub default_balance: f64,
}

/// Identifies one probability of a [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ProbabilityId {
    Choice(ChoiceId),
    Branch(TransitionId),
    Class(ClassId),
    Root(RootId),
}

/// A `profile` block.
#[derive(Clone, Debug)]
pub struct NamedProfile {
    pub name: CompactString,
    pub base: ProfileSpec,
    /// The checker guarantees that every distribution still sums to 1 and `End` stays reachable.
    pub overrides: Vec<(ProbabilityId, f64)>,
}

/// Specifies how to build a profile. `docs/profiles.md` defines the generated profiles `uniform`,
/// `cpp`, `ch`, `cl` and `opt`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProfileSpec {
    Default,
    /// An index into [`Model::profiles`].
    Named(usize),
    Uniform,
    Cpp,
    Ch {
        min_leaves: bool,
        /// The fraction of the steps that follow `cpp`; `None` to select it from the model.
        balance: Option<f64>,
    },
    Cl {
        cycles: f64,
        /// As in [`ProfileSpec::Ch`].
        balance: Option<f64>,
    },
    Opt {
        length: Option<f64>,
    },
}

impl ProfileSpec {
    /// `ch` with no options.
    pub const CH: ProfileSpec = ProfileSpec::Ch { min_leaves: false, balance: None };
    /// `cl` with no options.
    pub const CL: ProfileSpec = ProfileSpec::Cl { cycles: 1.0, balance: None };

    /// The profiles that every model has, by name.
    pub(crate) const BUILT_IN: [(&str, ProfileSpec); 6] = [
        ("default", ProfileSpec::Default),
        ("uniform", ProfileSpec::Uniform),
        ("cpp", ProfileSpec::Cpp),
        ("ch", ProfileSpec::CH),
        ("cl", ProfileSpec::CL),
        ("opt", ProfileSpec::Opt { length: None }),
    ];

    pub(crate) fn find_built_in(name: &str) -> Option<ProfileSpec> {
        let entry = ProfileSpec::BUILT_IN.iter().find(|built_in| built_in.0 == name);
        entry.map(|built_in| built_in.1)
    }

    pub(crate) fn option_names(self) -> &'static [&'static str] {
        match self {
            ProfileSpec::Ch { .. } => &["min_leaves", "balance"],
            ProfileSpec::Cl { .. } => &["cycles", "balance"],
            ProfileSpec::Opt { .. } => &["length"],
            ProfileSpec::Default
            | ProfileSpec::Named(_)
            | ProfileSpec::Uniform
            | ProfileSpec::Cpp => &[],
        }
    }

    /// Returns this spec with `balance` set to `value`. `None` if the spec has no `balance` option
    /// or already sets it.
    pub(crate) fn with_explicit_balance(mut self, value: f64) -> Option<ProfileSpec> {
        let (ProfileSpec::Ch { balance, .. } | ProfileSpec::Cl { balance, .. }) = &mut self else {
            return None;
        };
        balance.replace(value).is_none().then_some(self)
    }
}

impl Profile {
    /// Sets the probabilities in `overrides`. Their siblings divide the remainder in proportion to
    /// their current probabilities, or equally if those are all 0.
    pub fn apply_overrides(&mut self, model: &Model, overrides: &[(ProbabilityId, f64)]) {
        let overridden: rustc_hash::FxHashMap<ProbabilityId, f64> =
            overrides.iter().copied().collect();
        let mut updated_ids = rustc_hash::FxHashSet::default();
        for &(id, _) in overrides {
            if updated_ids.contains(&id) {
                continue;
            }
            let siblings = model.find_siblings(id);
            let overridden_total: f64 =
                siblings.iter().filter_map(|sibling| overridden.get(sibling)).sum();
            let remainder = if overridden_total > 1.0 - PROBABILITY_TOLERANCE {
                0.0
            } else {
                1.0 - overridden_total
            };
            let other_ids = || siblings.iter().filter(|sibling| !overridden.contains_key(sibling));
            let (other_count, other_total) =
                (other_ids().count(), other_ids().map(|&sibling| self[sibling]).sum::<f64>());
            for sibling in siblings {
                self[sibling] = match overridden.get(&sibling) {
                    Some(&probability) => probability,
                    None if other_total > 0.0 => remainder * self[sibling] / other_total,
                    None => remainder / other_count as f64,
                };
                updated_ids.insert(sibling);
            }
        }
    }

    /// Returns the declared probability of `transition`: that of its choice times that of its
    /// branch.
    pub fn transition_probability(&self, model: &Model, transition: TransitionId) -> f64 {
        self.choices[model[transition].choice.index()] * self.branches[transition.index()]
    }
}

impl std::ops::Index<ProbabilityId> for Profile {
    type Output = f64;

    fn index(&self, probability_id: ProbabilityId) -> &f64 {
        match probability_id {
            ProbabilityId::Choice(id) => &self.choices[id.index()],
            ProbabilityId::Branch(id) => &self.branches[id.index()],
            ProbabilityId::Class(id) => &self.classes[id.index()],
            ProbabilityId::Root(id) => &self.roots[id.index()],
        }
    }
}

impl std::ops::IndexMut<ProbabilityId> for Profile {
    fn index_mut(&mut self, probability_id: ProbabilityId) -> &mut f64 {
        match probability_id {
            ProbabilityId::Choice(id) => &mut self.choices[id.index()],
            ProbabilityId::Branch(id) => &mut self.branches[id.index()],
            ProbabilityId::Class(id) => &mut self.classes[id.index()],
            ProbabilityId::Root(id) => &mut self.roots[id.index()],
        }
    }
}

impl Model {
    /// Returns the id of every probability in a profile of this model.
    pub fn probability_ids(&self) -> impl Iterator<Item = ProbabilityId> {
        self.choice_ids()
            .map(ProbabilityId::Choice)
            .chain(self.transition_ids().map(ProbabilityId::Branch))
            .chain(self.class_ids().map(ProbabilityId::Class))
            .chain(self.root_ids().map(ProbabilityId::Root))
    }

    /// Returns the ids of the distribution that contains `probability_id`, including that id. For
    /// an asynchronous choice, returns only that id.
    pub fn find_siblings(&self, probability_id: ProbabilityId) -> Vec<ProbabilityId> {
        match probability_id {
            ProbabilityId::Choice(choice) => match self[choice].source {
                ChoiceSource::State(state) => self
                    .choices_of(state)
                    .iter()
                    .filter(|&&other| self[other].pool == self[choice].pool)
                    .map(|&other| ProbabilityId::Choice(other))
                    .collect(),
                _ => vec![probability_id],
            },
            ProbabilityId::Branch(branch) => self[self[branch].choice]
                .transitions
                .iter()
                .filter(|&other| self[other].pool == self[branch].pool)
                .map(ProbabilityId::Branch)
                .collect(),
            ProbabilityId::Class(class) => {
                self.part_of(class).classes.iter().map(ProbabilityId::Class).collect()
            }
            ProbabilityId::Root(_) => self.root_ids().map(ProbabilityId::Root).collect(),
        }
    }
}

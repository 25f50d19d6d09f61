//! What a goal adds to a model to measure the coverage that transitions and classes do not show. It
//! changes neither the behavior of the model nor its fingerprint.

use super::*;
use crate::source::Span;
use rustc_hash::FxHashMap;

/// Empty unless the goal has `holds`, `mcdc`, `pairwise` or `combinations`.
#[derive(Clone, Debug, Default)]
pub struct Instrumentation {
    /// Indexed by `ProbeId`.
    pub probes: Vec<Probe>,
    /// Whether `probes` has the condition outcomes of every guard.
    pub measures_mcdc: bool,
    pub combinations: Option<Combinations>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProbeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CombinationId(pub u32);

/// A condition that the interpreter evaluates only to record that it was true: a *hit*.
#[derive(Clone, Debug)]
pub struct Probe {
    pub kind: ProbeKind,
    /// The name of the probe's coverage item.
    pub name: String,
    pub span: Span,
    /// The probe is hit when any of its checks is true.
    pub checks: Vec<ProbeCheck>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    /// The condition of a goal `holds`.
    Holds,
    /// One value of one condition of a guard, at which that condition decides the guard.
    Mcdc,
}

/// A condition of a probe, at one site. It counts as false if it raises a runtime error.
#[derive(Clone, Debug)]
pub struct ProbeCheck {
    pub site: ProbeSite,
    pub condition: Expr,
}

/// When a check is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProbeSite {
    /// After each step that ends in the instance, once each variable of the check has a value.
    Instance(InstanceId),
    /// In each configuration in which the guard of the choice is evaluated to list the moves.
    Choice(ChoiceId),
    /// Whenever the guard of the branch is evaluated.
    Branch(TransitionId),
}

/// The combinations of input classes that a goal counts.
#[derive(Clone, Debug, Default)]
pub struct Combinations {
    /// The number of classes in a combination, unless its event has fewer parts.
    pub strength: usize,
    /// Indexed by `CombinationId`.
    pub items: Vec<Combination>,
    pub groups: Vec<InputGroup>,
    /// The index in `groups` for each choice that has combinations.
    pub group_indices: FxHashMap<ChoiceId, usize>,
}

/// Classes of distinct input parts, which one step with `event` must draw together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Combination {
    pub event: EventId,
    /// Sorted.
    pub classes: Vec<ClassId>,
}

/// The input parts that the choices with one event and the same class restrictions draw. A *row*
/// has a class index for each part, and a *tuple* has one for each part of one subset.
#[derive(Clone, Debug)]
pub struct InputGroup {
    /// The classes that each part may be drawn from, sorted.
    pub parts: Vec<Vec<ClassId>>,
    pub subsets: Vec<PartSubset>,
    /// The combination of each tuple, indexed by [`InputGroup::find_tuple`].
    pub tuples: Vec<CombinationId>,
}

#[derive(Clone, Debug)]
pub struct PartSubset {
    /// Indices into [`InputGroup::parts`].
    pub parts: Vec<usize>,
    /// The index of the subset's first tuple. The others follow in lexicographic order.
    pub first_tuple: usize,
}

impl Instrumentation {
    pub fn probe(&self, id: ProbeId) -> &Probe {
        &self.probes[id.0 as usize]
    }

    pub fn list_probes(&self) -> impl Iterator<Item = (ProbeId, &Probe)> {
        (0..).map(ProbeId).zip(&self.probes)
    }

    /// Returns the checks of the `holds` probes, which can read variables that no guard reads.
    pub fn list_holds_checks(&self) -> impl Iterator<Item = &ProbeCheck> {
        let probes = self.probes.iter().filter(|probe| probe.kind == ProbeKind::Holds);
        probes.flat_map(|probe| &probe.checks)
    }

    /// Returns all the combinations, indexed by `CombinationId`.
    pub fn list_combinations(&self) -> &[Combination] {
        self.combinations.as_ref().map_or(&[], |combinations| &combinations.items)
    }
}

impl Combinations {
    pub fn find_group(&self, choice: ChoiceId) -> Option<&InputGroup> {
        self.group_indices.get(&choice).map(|&index| &self.groups[index])
    }
}

impl InputGroup {
    /// Returns the index of the tuple that `row` has in `subset`, or `None` if `row` has no class
    /// for one of its parts.
    pub fn find_tuple(&self, subset: &PartSubset, row: &[Option<usize>]) -> Option<usize> {
        let append_digit =
            |offset: usize, &part: &usize| Some(offset * self.parts[part].len() + row[part]?);
        Some(subset.first_tuple + subset.parts.iter().try_fold(0, append_digit)?)
    }

    /// Sets the classes of `row` for the parts of `subset` to those of `tuple`.
    pub fn write_tuple(&self, subset: &PartSubset, tuple: usize, row: &mut [Option<usize>]) {
        let mut offset = tuple - subset.first_tuple;
        for &part in subset.parts.iter().rev() {
            row[part] = Some(offset % self.parts[part].len());
            offset /= self.parts[part].len();
        }
    }
}

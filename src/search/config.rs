//! Configures which configurations a search distinguishes, which input values it tries, and which
//! coverage items it records.

use crate::coverage::CoverageKind;
use crate::dataflow::Precision;
use enum_map::EnumMap;

#[derive(Clone, Copy, PartialEq)]
pub struct SearchConfig {
    pub precision: Precision,
    pub sampling: InputSampling,
    /// Whether edges list the items of each kind. Transitions are always listed.
    pub tracked_kinds: EnumMap<CoverageKind, bool>,
    /// Whether the search omits edges of probability 0.
    pub excludes_zero_probability: bool,
}

/// Which values of an input are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputSampling {
    /// The values that are likely to change the result of a comparison.
    Heuristic,
    /// A value of every equivalence class. The search stops if there are too many.
    Exhaustive,
    /// Like `Exhaustive`, but uses quantiles for a domain with too many values.
    ExhaustiveOrQuantiles,
    /// Like `ExhaustiveOrQuantiles`, but uses quantiles for all but the smallest domains.
    Quantiles,
}

impl SearchConfig {
    pub fn new(kinds: impl IntoIterator<Item = CoverageKind>) -> SearchConfig {
        let mut config = SearchConfig {
            precision: Precision::Guards,
            sampling: InputSampling::Heuristic,
            tracked_kinds: EnumMap::default(),
            excludes_zero_probability: false,
        };
        kinds
            .into_iter()
            .chain([CoverageKind::Transitions])
            .for_each(|kind| config.tracked_kinds[kind] = true);
        config.tracked_kinds[CoverageKind::Classes] |= config.tracks(CoverageKind::Combinations);
        config
    }

    pub fn tracks(self, kind: CoverageKind) -> bool {
        self.tracked_kinds[kind]
    }

    pub fn tracks_probes(self) -> bool {
        self.tracks(CoverageKind::Mcdc) || self.tracks(CoverageKind::Holds)
    }
}

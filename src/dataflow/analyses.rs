//! Caches the static analyses of one model.

use super::distances::Distances;
use super::relevance::{Precision, Relevance};
use crate::ir::Model;
use std::sync::{Arc, OnceLock};

/// The analyses that do not depend on a profile. Each is computed on first use.
pub struct ModelAnalyses<'m> {
    model: &'m Model,
    distances: OnceLock<Distances>,
    /// Indexed by `Precision`.
    relevance: [OnceLock<Arc<Relevance>>; 2],
    probe_relevance: [OnceLock<Arc<Relevance>>; 2],
}

impl<'m> ModelAnalyses<'m> {
    pub fn new(model: &'m Model) -> ModelAnalyses<'m> {
        ModelAnalyses {
            model,
            distances: OnceLock::new(),
            relevance: Default::default(),
            probe_relevance: Default::default(),
        }
    }

    /// Returns the distances to `End` along all the transitions.
    pub fn distances(&self) -> &Distances {
        self.distances.get_or_init(|| Distances::new(self.model, |_| true))
    }

    pub fn relevance(&self, precision: Precision) -> &Arc<Relevance> {
        self.relevance[precision as usize]
            .get_or_init(|| Relevance::new(self.model, precision).into())
    }

    /// See [`Relevance::with_probes`].
    pub fn probe_relevance(&self, precision: Precision) -> &Arc<Relevance> {
        self.probe_relevance[precision as usize]
            .get_or_init(|| Relevance::with_probes(self.model, precision).into())
    }
}

//! Static analyses of a model: effects, relevance, liveness, value ranges and distances to `End`.

mod analyses;
mod distances;
pub(crate) mod effects;
mod error_sites;
pub(crate) mod intervals;
mod liveness;
pub(crate) mod relevance;

pub(crate) use analyses::ModelAnalyses;
pub(crate) use distances::Distances;
pub(crate) use error_sites::{ErrorDependence, ErrorSites, can_fail};
pub(crate) use relevance::{Precision, Relevance};

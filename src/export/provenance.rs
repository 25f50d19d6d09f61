//! The parameters that identify a generated test, as they are saved with it.

use crate::generate::Request;
use crate::ir::{Model, Profile};
use serde::{Deserialize, Serialize};

/// The parameters that generated a test. Together with the test's id, they identify it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The fingerprint of the model.
    pub model: Option<String>,
    pub profile: Option<String>,
    pub profile_hash: Option<String>,
    /// The name of the strategy. A test that its seed does not reproduce has `manual` (as for an
    /// interactive walk), `adapted` or `shrunk`.
    pub strategy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

impl Provenance {
    pub fn new(model: &Model, profile: &Profile, request: &Request) -> Provenance {
        Provenance {
            seed: Some(request.seed),
            model: Some(model.compute_fingerprint()),
            profile: Some(profile.name.clone()),
            profile_hash: Some(profile.compute_fingerprint(model)),
            strategy: Some(request.strategy.name().into()),
            until: request.until.as_ref().map(|goal| goal.text().into()),
        }
    }
}

//! The reason why a suite does not cover an item.

/// The reason why an item is not covered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UncoveredReason {
    /// The item may be feasible. The text, if any, names the limit that was reached.
    NotReached(Option<String>),
    /// Every path to the item has probability 0 under this profile.
    Excluded,
    /// The item is proved unreachable; the text gives the reason.
    Infeasible(String),
}

impl UncoveredReason {
    pub fn name(&self) -> &'static str {
        match self {
            UncoveredReason::NotReached(_) | UncoveredReason::Excluded => "not reached",
            UncoveredReason::Infeasible(_) => "infeasible",
        }
    }

    pub fn detail(&self) -> Option<&str> {
        match self {
            UncoveredReason::NotReached(detail) => detail.as_deref(),
            UncoveredReason::Excluded => Some("the profile gives it probability 0"),
            UncoveredReason::Infeasible(explanation) => Some(explanation),
        }
    }
}

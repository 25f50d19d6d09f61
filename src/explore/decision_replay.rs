//! Records the decisions of one step, so that the step can be replayed or varied.

use super::domain_index::{DomainIndex, IndexedDomain};
use crate::eval::EvalResult;
use crate::interp::{DecisionSource, Domain, DrawnInput, InputRequest, Weighted};
use crate::ir::*;
use crate::random::SeededRng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Draw(ClassId, DomainIndex),
    Delay(DomainIndex),
    Branch(TransitionId),
    SynchronizedChoice(ChoiceId),
}

/// A drawn value with its class. The class is `None` for a delay.
pub type DrawnValue = (Option<ClassId>, Value);

/// The domain of each class of an input. A delay has one domain, with class `None`.
pub type ClassDomains = Vec<(Option<ClassId>, Domain)>;

/// A decision source that replays `decisions`, and repairs invalid ones: an ordinal is clamped to
/// its domain, and a class, branch or choice that is not offered becomes the first that is.
#[derive(Default)]
pub struct DecisionReplay<'a> {
    pub decisions: Vec<Decision>,
    /// The number of decisions made so far.
    pub decision_count: usize,
    pub drawn_values: Vec<DrawnValue>,
    /// If `Some`, collects the domains of each decision.
    pub domains: Option<Vec<ClassDomains>>,
    pub randomized_inputs: Option<RandomizedInputs<'a>>,
    /// A branch that is taken whenever it is enabled, regardless of `decisions`.
    pub forced_branch: Option<TransitionId>,
}

/// Selects the variable slots that are drawn at random instead of being replayed.
pub struct RandomizedInputs<'a> {
    pub rng: &'a mut SeededRng,
    pub is_randomized: &'a dyn Fn(VariableSlot) -> bool,
    pub clock_slot: VariableSlot,
    /// Whether a randomized input keeps its replayed class, so that only its value is random.
    pub keeps_classes: bool,
}

impl Decision {
    /// The decision to draw `ordinal` from `class`, or to delay by it if `class` is `None`.
    pub fn from_ordinal(class: Option<ClassId>, ordinal: DomainIndex) -> Decision {
        class.map_or(Decision::Delay(ordinal), |class| Decision::Draw(class, ordinal))
    }

    /// Returns the class, domain and ordinal of a draw or delay, looked up in `class_domains`.
    pub fn locate(
        self,
        class_domains: &ClassDomains,
    ) -> Option<(Option<ClassId>, IndexedDomain<'_>, DomainIndex)> {
        let (class, ordinal) = match self {
            Decision::Draw(class, ordinal) => (Some(class), ordinal),
            Decision::Delay(ordinal) => (None, ordinal),
            Decision::Branch(_) | Decision::SynchronizedChoice(_) => return None,
        };
        let (_, domain) = class_domains.iter().find(|(other, _)| *other == class)?;
        Some((class, IndexedDomain::new(domain), ordinal))
    }
}

impl DecisionReplay<'_> {
    pub fn new(decisions: &[Decision]) -> Self {
        DecisionReplay { decisions: decisions.to_vec(), ..DecisionReplay::default() }
    }

    /// Passes the next planned decision to `resolve`, and stores the result in its position.
    fn resolve_decision(&mut self, resolve: impl FnOnce(Option<Decision>) -> Decision) -> Decision {
        let decision = resolve(self.decisions.get(self.decision_count).copied());
        match self.decisions.get_mut(self.decision_count) {
            Some(planned) => *planned = decision,
            None => self.decisions.push(decision),
        }
        self.decision_count += 1;
        if let Some(domains) = &mut self.domains {
            domains.resize(self.decision_count, Vec::new());
        }
        decision
    }

    fn resolve_value(&mut self, class: Option<ClassId>, domain: &Domain) -> Value {
        let indexed_domain = IndexedDomain::new(domain);
        let mut ordinal = indexed_domain.low;
        self.resolve_decision(|planned| {
            ordinal = match planned {
                Some(Decision::Draw(_, ordinal) | Decision::Delay(ordinal)) => {
                    indexed_domain.clamp(ordinal)
                }
                _ => indexed_domain.typical_ordinal(),
            };
            Decision::from_ordinal(class, ordinal)
        });
        self.drawn_values.push((class, indexed_domain.value_at(ordinal)));
        indexed_domain.value_at(ordinal)
    }

    fn resolve_selection<T: Copy>(
        &mut self,
        candidates: &[Weighted<T>],
        to_decision: fn(T) -> Decision,
    ) -> usize {
        let mut index = 0;
        self.resolve_decision(|planned| {
            index = candidates
                .iter()
                .position(|candidate| Some(to_decision(candidate.id)) == planned)
                .unwrap_or(0);
            to_decision(candidates[index].id)
        });
        index
    }
}

impl DecisionSource for DecisionReplay<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let class = match self.decisions.get(self.decision_count) {
            Some(&Decision::Draw(class, _))
                if request.classes.iter().any(|candidate| candidate.id == class) =>
            {
                class
            }
            _ => request.classes[0].id,
        };
        if let Some(randomized) = &mut self.randomized_inputs
            && (randomized.is_randomized)(request.variable.0)
        {
            self.decision_count += 1;
            return if randomized.keeps_classes {
                request.draw_from_class(class, |domain| domain.sample(randomized.rng))
            } else {
                randomized.rng.draw_input(request)
            };
        }
        if let Some(domains) = &mut self.domains {
            let classes = request.classes.iter().map(|candidate| candidate.id);
            let nonempty =
                classes.filter_map(|id| Some((Some(id), request.evaluate_domain(id).ok()?)));
            domains.push(nonempty.collect());
        }
        request.draw_from_class(class, |domain| self.resolve_value(Some(class), domain))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        if let Some(randomized) = &mut self.randomized_inputs
            && (randomized.is_randomized)(randomized.clock_slot)
        {
            self.decision_count += 1;
            return randomized.rng.draw_delay(domain);
        }
        if let Some(domains) = &mut self.domains {
            domains.push(vec![(None, domain.clone())]);
        }
        Ok(self.resolve_value(None, domain))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        if let Some(forced) = self
            .forced_branch
            .filter(|&forced| branches.iter().any(|candidate| candidate.id == forced))
        {
            self.decisions.resize(
                self.decisions.len().max(self.decision_count + 1),
                Decision::Branch(forced),
            );
            self.decisions[self.decision_count] = Decision::Branch(forced);
        }
        Ok(self.resolve_selection(branches, Decision::Branch))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.resolve_selection(choices, Decision::SynchronizedChoice))
    }
}

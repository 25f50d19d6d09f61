//! Draws the inputs of a candidate step. Every value lies in a class of its input, but values that
//! often reveal faults are far more likely than under the profile.

use super::history::{DELAY_GROUP, TestHistory, UsedValue};
use super::novelty::hash_words;
use super::tables::FuzzTables;
use crate::coverage::item::has_boundary;
use crate::eval::{EvalResult, compute_value_size};
use crate::explore::{Decision, DecisionReplay, DomainIndex, IndexedDomain};
use crate::interp::{DecisionSource, Domain, DrawnInput, InputRequest, Weighted};
use crate::ir::*;
use crate::random::SeededRng;

/// How the inputs of a step are drawn.
#[derive(Clone, Copy, PartialEq)]
pub enum ValuePolicy {
    /// Each input from a random [`ValueKind`].
    Mixed,
    /// Values that the test has not used, which fill a collection.
    Unused,
    /// For each input, the last value of its group.
    Same,
    /// For each input, one of several kinds, selected by a hash of its group and this salt.
    Fixed(u64),
}

#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    /// A sample of the declared distribution.
    Sample,
    Unused,
    /// The minimum, or the shortest member.
    Min,
    /// The maximum, or the longest member.
    Max,
    /// A number next to the minimum or the maximum.
    NearEnd,
    /// The number nearest to 0 in the domain, or one within 3 of it.
    Small,
    /// A number whose order of magnitude is uniform.
    Magnitude,
    /// A power of 2 or 10, or a number next to it.
    Power,
    /// The last value of an input of the same group.
    Last,
    /// Any earlier value of an input of the same group, more likely a recent one.
    Earlier,
    /// An earlier value of any input or observed variable.
    OtherInput,
    /// A value in the model's variables, or a number next to it.
    State,
    /// A constant of the model, or a number next to it.
    Constant,
}

/// The probabilities of the kinds under [`ValuePolicy::Mixed`].
const MIXED_KINDS: [(ValueKind, f64); 12] = [
    (ValueKind::Sample, 0.16),
    (ValueKind::Min, 0.08),
    (ValueKind::Max, 0.08),
    (ValueKind::NearEnd, 0.02),
    (ValueKind::Small, 0.08),
    (ValueKind::Magnitude, 0.08),
    (ValueKind::Power, 0.04),
    (ValueKind::Last, 0.16),
    (ValueKind::Earlier, 0.16),
    (ValueKind::OtherInput, 0.04),
    (ValueKind::State, 0.06),
    (ValueKind::Constant, 0.04),
];

/// The limit on the classes, members and earlier values that are searched for one value.
const MAX_SEARCHED_ITEMS: usize = 256;

/// A decision source that draws by a [`ValuePolicy`], and records its decisions.
pub struct FuzzDecisions<'a> {
    pub tables: &'a FuzzTables<'a>,
    pub history: &'a TestHistory,
    /// The values of the model's variables before the step.
    pub variable_values: &'a [Value],
    pub policy: ValuePolicy,
    pub rng: &'a mut SeededRng,
    pub replay: DecisionReplay<'a>,
    /// The index in `replay` and the domain of each decision that drew from an interval.
    pub intervals: Vec<(usize, Domain)>,
}

impl FuzzDecisions<'_> {
    fn select_kind(&mut self, group: u64) -> ValueKind {
        use ValueKind::*;
        match self.policy {
            ValuePolicy::Mixed => {
                let probabilities = MIXED_KINDS.iter().map(|&(_, probability)| probability);
                MIXED_KINDS[self.rng.sample_weighted_index(probabilities)].0
            }
            ValuePolicy::Unused if group == DELAY_GROUP => Small,
            ValuePolicy::Unused => Unused,
            ValuePolicy::Same => Last,
            ValuePolicy::Fixed(salt) => {
                [Unused, Last, Last, Max, Small][(hash_words([salt, group]) >> 32) as usize % 5]
            }
        }
    }

    /// Returns a value of `kind` from the test's earlier values or the model's variables or
    /// constants. `None` if there is none, or if values of `kind` are generated from the domain.
    fn find_existing_value(&mut self, kind: ValueKind, group: u64) -> Option<Value> {
        let current_values = self.replay.drawn_values.iter().rev().map(|(class, value)| {
            (class.map_or(DELAY_GROUP, |class| self.tables.input_group(class)), value)
        });
        let past_values = self.history.values.iter().rev().map(|used| (used.group, &used.value));
        let same_group = |&(other, _): &(u64, &Value)| other == group;
        let earlier_values = current_values.chain(past_values.clone()).take(MAX_SEARCHED_ITEMS);
        let value = match kind {
            ValueKind::Last => past_values.take(MAX_SEARCHED_ITEMS).find(same_group)?.1,
            ValueKind::Earlier => {
                select_recent(self.rng, &Vec::from_iter(earlier_values.filter(same_group)))?.1
            }
            ValueKind::OtherInput => select_recent(self.rng, &Vec::from_iter(earlier_values))?.1,
            ValueKind::State => {
                let variable_value = select_item(self.rng, self.variable_values)?;
                return Some(select_part(self.rng, variable_value));
            }
            ValueKind::Constant => select_item(self.rng, &self.tables.constants)?,
            _ => return None,
        };
        Some(value.clone())
    }

    /// Returns the ordinal of `value` in `domain`, or sometimes of an adjacent number if `kind` is
    /// `State` or `Constant`. `None` if `value` is not in `domain`, or is outside the range of
    /// [`find_ends`].
    fn locate_value(
        &mut self,
        kind: ValueKind,
        value: &Value,
        class: Option<ClassId>,
        domain: &Domain,
    ) -> Option<DomainIndex> {
        let indexed_domain = IndexedDomain::new(domain);
        let ordinal = indexed_domain.find_ordinal(value, MAX_SEARCHED_ITEMS)?;
        if !indexed_domain.is_interval() {
            return Some(ordinal);
        }
        let (low, high) = find_ends(indexed_domain, class.map(|class| &self.tables.model[class]));
        let includes_neighbors = matches!(kind, ValueKind::State | ValueKind::Constant);
        let offset = if includes_neighbors { sample_offset(self.rng) } else { 0 };
        (low..=high).contains(&ordinal).then_some(ordinal + offset)
    }

    /// Returns an ordinal of `domain`. `class` is `None` for a delay.
    fn generate_ordinal(
        &mut self,
        kind: ValueKind,
        class: Option<ClassId>,
        domain: &Domain,
    ) -> DomainIndex {
        let indexed_domain = IndexedDomain::new(domain);
        let group = class.map_or(DELAY_GROUP, |class| self.tables.input_group(class));
        if kind == ValueKind::Unused {
            let samples = std::iter::repeat_with(|| indexed_domain.sample_ordinal(self.rng));
            let is_unused = |&ordinal: &DomainIndex| {
                let value = UsedValue { group, value: indexed_domain.value_at(ordinal) };
                self.history.find_behaviors(&value).is_none()
            };
            if let Some(ordinal) = samples.take(8).find(is_unused) {
                return ordinal;
            }
        }
        if indexed_domain.is_interval() {
            let ends = find_ends(indexed_domain, class.map(|class| &self.tables.model[class]));
            generate_number(self.rng, kind, indexed_domain, ends)
        } else {
            select_member(self.rng, kind, indexed_domain)
        }
    }

    fn record_decision(&mut self, class: Option<ClassId>, ordinal: DomainIndex, domain: Domain) {
        if IndexedDomain::new(&domain).is_interval() {
            self.intervals.push((self.replay.decisions.len(), domain));
        }
        self.replay.decisions.push(Decision::from_ordinal(class, ordinal));
    }

    /// Records a uniform selection among the `alternatives` that the profile allows.
    fn record_selection<T: Copy>(
        &mut self,
        alternatives: &[Weighted<T>],
        to_decision: fn(T) -> Decision,
    ) {
        let selected = select_item(self.rng, &list_possible(alternatives)).copied();
        self.replay.decisions.extend(selected.map(to_decision));
    }
}

impl DecisionSource for FuzzDecisions<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let mut classes = list_possible(request.classes);
        let first_index = self.rng.sample_index(classes.len());
        classes.rotate_left(first_index);
        let group = self.tables.input_group(classes[0]);
        let kind = self.select_kind(group);
        let existing = self.find_existing_value(kind, group).and_then(|value| {
            classes.iter().take(MAX_SEARCHED_ITEMS).find_map(|&class| {
                let domain = request.evaluate_domain(class).ok()?;
                Some((class, self.locate_value(kind, &value, Some(class), &domain)?, domain))
            })
        });
        match existing {
            Some((class, ordinal, domain)) => self.record_decision(Some(class), ordinal, domain),
            None => match request.evaluate_domain(classes[0]) {
                Ok(domain) => {
                    let ordinal = self.generate_ordinal(kind, Some(classes[0]), &domain);
                    self.record_decision(Some(classes[0]), ordinal, domain);
                }
                // The replay of this decision reports the error.
                Err(_) => self.replay.decisions.push(Decision::Draw(classes[0], 0)),
            },
        }
        self.replay.draw_input(request)
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        let kind = self.select_kind(DELAY_GROUP);
        let existing = self.find_existing_value(kind, DELAY_GROUP);
        let ordinal = existing
            .and_then(|value| self.locate_value(kind, &value, None, domain))
            .unwrap_or_else(|| self.generate_ordinal(kind, None, domain));
        self.record_decision(None, ordinal, domain.clone());
        self.replay.draw_delay(domain)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        self.record_selection(branches, Decision::Branch);
        self.replay.select_branch(branches)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        self.record_selection(choices, Decision::SynchronizedChoice);
        self.replay.select_synchronized_choice(choices)
    }
}

/// Returns the alternatives that have a positive probability, or all of them if none has.
fn list_possible<T: Copy>(alternatives: &[Weighted<T>]) -> Vec<T> {
    let has_possible = alternatives.iter().any(|alternative| alternative.probability > 0.0);
    let possible =
        alternatives.iter().filter(|alternative| alternative.probability > 0.0 || !has_possible);
    possible.map(|alternative| alternative.id).collect()
}

/// Returns the lowest and highest ordinals to generate. Where a distribution has no declared bound,
/// the result is the end of its plausible range, not the limit of its type.
pub fn find_ends(domain: IndexedDomain, class: Option<&Class>) -> (DomainIndex, DomainIndex) {
    let (low, high) = domain.plausible_range();
    let is_declared = |is_max, end| match class {
        Some(class) => has_boundary(class, is_max),
        None => !matches!(domain.value_at(end), Value::Duration(i64::MAX)),
    };
    (
        if is_declared(false, domain.low) { domain.low } else { low },
        if is_declared(true, domain.high) { domain.high } else { high },
    )
}

fn generate_number(
    rng: &mut SeededRng,
    kind: ValueKind,
    domain: IndexedDomain,
    (low, high): (DomainIndex, DomainIndex),
) -> DomainIndex {
    // A duration is counted in milliseconds.
    let unit = if matches!(domain.source, Domain::Integer { is_duration: true, .. }) {
        1000.0
    } else {
        1.0
    };
    let (min, max) = (domain.number_at(low) / unit, domain.number_at(high) / unit);
    let is_negative = max <= 0.0 || min < 0.0 && rng.sample_index(2) == 0;
    let (sign, max_magnitude) = if is_negative { (-unit, -min) } else { (unit, max) };
    let origin = domain.number_at(domain.nearest_ordinal(0.0));
    let ordinal = match kind {
        ValueKind::Min => low,
        ValueKind::Max => high,
        ValueKind::NearEnd => [low + 1, high - 1][rng.sample_index(2)],
        ValueKind::Small => domain
            .nearest_ordinal(origin + sign * [0.0, 0.0, 1.0, 1.0, 2.0, 3.0][rng.sample_index(6)]),
        ValueKind::Magnitude => {
            let exponent = rng.next_f64() * libm::log2(max_magnitude.max(1.0));
            domain.nearest_ordinal(origin + sign * libm::exp2(exponent))
        }
        ValueKind::Power => {
            let base = [2.0, 2.0, 10.0][rng.sample_index(3)];
            let max_exponent = libm::log2(max_magnitude.max(1.0)) / libm::log2(base);
            let exponent = rng.sample_index(max_exponent as usize + 1) as f64;
            domain.nearest_ordinal(sign * libm::pow(base, exponent)) + sample_offset(rng)
        }
        _ => return domain.sample_ordinal(rng),
    };
    ordinal.clamp(low, high)
}

fn select_member(rng: &mut SeededRng, kind: ValueKind, domain: IndexedDomain) -> DomainIndex {
    let ordinals = (domain.low..=domain.high).take(MAX_SEARCHED_ITEMS);
    let size = |&ordinal: &DomainIndex| compute_value_size(&domain.value_at(ordinal));
    let member = match kind {
        ValueKind::Min => ordinals.min_by_key(size),
        ValueKind::Max => ordinals.chain([domain.high]).max_by_key(size),
        _ => None,
    };
    member.unwrap_or_else(|| domain.sample_ordinal(rng))
}

/// Returns -1, 0 or 1, of which 0 is the most likely.
pub fn sample_offset(rng: &mut SeededRng) -> DomainIndex {
    [-1, 0, 0, 1][rng.sample_index(4)]
}

pub fn select_item<'a, T>(rng: &mut SeededRng, items: &'a [T]) -> Option<&'a T> {
    items.get(rng.sample_index(items.len()))
}

/// Selects the oldest of `items`, one of the four newest, or any. `items` is ordered newest first.
fn select_recent<'a, T>(rng: &mut SeededRng, items: &'a [T]) -> Option<&'a T> {
    match rng.sample_index(8) {
        0 => items.last(),
        1..=4 => select_item(rng, &items[..items.len().min(4)]),
        _ => select_item(rng, items),
    }
}

/// Returns `value` if it is a scalar, and otherwise a random key, item, field or length within it,
/// at any depth.
fn select_part(rng: &mut SeededRng, value: &Value) -> Value {
    let (length, part) = match value {
        Value::Map(map) => {
            let entry = map.get_index(rng.sample_index(map.len()));
            (map.len(), entry.map(|(key, item)| [key, key, item][rng.sample_index(3)]))
        }
        Value::List(items) | Value::Tuple(items) => (items.len(), select_item(rng, items)),
        _ => return value.clone(),
    };
    match part.filter(|_| rng.sample_index(5) > 0) {
        Some(part) => select_part(rng, part),
        None => Value::Int(length as i64),
    }
}

//! Creates an unknown for each integer, duration or character that a step draws, and converts their
//! solved values back to decisions.

use super::evaluator::SymbolicEvaluator;
use super::term::Term;
use crate::explore::{ClassDomains, Decision, DomainIndex, IndexedDomain};
use crate::interp::{DistributionShape, Domain};
use crate::ir::*;
use crate::search::integer_solver::{Bounds, Formula, LinearForm};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

/// A drawn value that is an unknown. Its solved value may be in any of the input's classes.
pub struct UnknownDraw {
    form: LinearForm,
    /// The difference between adjacent values of an interval.
    stride: i64,
    ranges: Vec<ClassRange>,
}

/// An interval of a class, or one member of a class that is not an interval.
struct ClassRange {
    class: Option<ClassId>,
    low: LinearForm,
    high: LinearForm,
    member_ordinal: Option<DomainIndex>,
}

/// The maximum number of members of a `one_of` among which an unknown can choose.
const MAX_MEMBERS: DomainIndex = 64;

/// In a uniform interval with an extreme end, the magnitude below which values are preferred.
const PREFERRED_MAGNITUDE: DomainIndex = 1 << 32;

impl UnknownDraw {
    /// Returns the decision that draws the unknown's value in `solution`.
    pub fn to_decision(&self, solution: &[BigInt]) -> Option<Decision> {
        let value = self.form.evaluate(solution);
        let contains_value = |range: &&ClassRange| {
            range.low.evaluate(solution) <= value && value <= range.high.evaluate(solution)
        };
        let range = self.ranges.iter().find(contains_value)?;
        let ordinal = range.member_ordinal.or((value / self.stride).to_i128())?;
        Some(Decision::from_ordinal(range.class, ordinal))
    }
}

impl SymbolicEvaluator<'_> {
    /// Assigns the value that `decision` draws from `class_domains`, and returns its unknown if it
    /// has one. Does nothing if no guard depends on the drawn variable. With `is_randomized`, the
    /// unknown's current value is a random one of its class.
    pub fn bind_draw(
        &mut self,
        decision: Decision,
        class_domains: &ClassDomains,
        is_randomized: bool,
    ) -> Option<UnknownDraw> {
        let (model, (class, domain, ordinal)) = (self.model, decision.locate(class_domains)?);
        let slot = class.map_or(model.clock_slot(), |class| model[class].variable.0);
        if !self.relevance.is_relevant(slot) {
            return None;
        }
        let dependent = class.and_then(|class| self.evaluate_dependent_value(class, ordinal));
        let value = match is_randomized && domain.is_interval() {
            true => domain.source.sample(self.condition.rng),
            false => domain.value_at(ordinal),
        };
        let integer = encode_as_integer(&value).filter(|_| dependent.is_none());
        let draw =
            integer.and_then(|integer| self.add_unknown_draw(class_domains, domain, integer));
        let term = dependent.or(draw.as_ref().map(|draw| match value {
            Value::String(_) => Term::Sequence(vec![Term::Integer(draw.form.clone())]),
            _ => Term::Integer(draw.form.clone()),
        }));
        let term = term.unwrap_or(Term::Constant(domain.value_at(ordinal)));
        let Some(class) = class else {
            self.now = Term::Integer(self.now.to_form()? + term.to_form()?);
            return draw;
        };
        let part = model.part_of(class);
        self.terms.extend(part.local.map(|local| (PlaceRoot::Local(local), term.clone())));
        let path = part.field_path.iter().copied().map(Projection::Field).collect();
        let place = Place { root: PlaceRoot::Variable(model[class].variable), path };
        self.update_place(&place, |_, target, _| Some(std::mem::replace(target, term)))?;
        draw
    }

    /// Returns the value at `ordinal` of a class that is a single value or a `one_of`, if earlier
    /// unknowns determine it.
    fn evaluate_dependent_value(&mut self, class: ClassId, ordinal: DomainIndex) -> Option<Term> {
        let term = match &self.model[class].sample {
            SampleSpec::Value(value) => self.evaluate(value)?,
            SampleSpec::OneOf(collection) => {
                let member =
                    self.evaluate(collection)?.get_field(usize::try_from(ordinal).ok()?)?;
                if matches!(collection.ty, Type::Map(_)) { member.get_field(0)? } else { member }
            }
            _ => return None,
        };
        term.has_unknowns().then_some(term)
    }

    /// Adds an unknown for the union of `class_domains`. Its current value is `value`, which is in
    /// `current_domain`. Returns `None` if the union has fewer than two values, or the budget is
    /// exhausted.
    fn add_unknown_draw(
        &mut self,
        class_domains: &ClassDomains,
        current_domain: IndexedDomain,
        value: i64,
    ) -> Option<UnknownDraw> {
        let stride = match current_domain.source {
            Domain::Integer { stride, .. } => *stride,
            _ => 1,
        };
        let mut ranges = Vec::new();
        for (class, domain) in class_domains {
            self.list_class_ranges(*class, domain, stride, &mut ranges);
        }
        self.condition.budget.charge(8 * ranges.len() as u64)?;
        let problem = &mut self.condition.problem;
        let hulls = ranges.iter().map(|range| {
            range
                .low
                .compute_bounds(&problem.bounds)
                .join(range.high.compute_bounds(&problem.bounds))
        });
        let hull = hulls.reduce(Bounds::join).filter(|hull| hull.low != hull.high)?;
        let bounds = Bounds::new(hull.low / stride, hull.high / stride);
        let preferred = compute_preferred_ordinals(current_domain)
            .and_then(|preferred| preferred.intersect(&bounds));
        let form = problem.add_unknown(bounds, (value / stride).into()) * stride;
        if let Some(preferred) = preferred {
            *problem.preferred_bounds.last_mut()? = preferred;
        }
        let intervals = merge_adjacent_ranges(&ranges, stride).into_iter();
        let is_in_class = Formula::build_any(
            intervals.map(|[low, high]| problem.build_between(low, &form, high)),
        );
        self.condition.add_constraint(is_in_class);
        Some(UnknownDraw { form, stride, ranges })
    }

    /// Appends the values of `domain` to `ranges`: an integer interval only if its stride is
    /// `stride`, and each of the first [`MAX_MEMBERS`] members that is a multiple of `stride`.
    fn list_class_ranges(
        &mut self,
        class: Option<ClassId>,
        domain: &Domain,
        stride: i64,
        ranges: &mut Vec<ClassRange>,
    ) {
        match *domain {
            Domain::Integer { low, high, stride: class_stride, .. } if class_stride == stride => {
                let model = self.model;
                let interval = class.and_then(|class| model[class].sample.interval());
                let mut evaluate_bound =
                    |bound: &Expr| self.evaluate(bound).filter(Term::has_unknowns)?.to_form();
                let dependent_low = interval.and_then(|interval| evaluate_bound(&interval.low));
                let dependent_high = interval.and_then(|interval| {
                    Some(
                        evaluate_bound(&interval.high)?
                            - LinearForm::from_constant(u8::from(!interval.is_inclusive)),
                    )
                });
                ranges.push(ClassRange {
                    class,
                    low: dependent_low.unwrap_or(LinearForm::from_constant(low)),
                    high: dependent_high.unwrap_or(LinearForm::from_constant(high)),
                    member_ordinal: None,
                });
            }
            Domain::Single(_) | Domain::Members(_) => {
                let members = IndexedDomain::new(domain);
                for ordinal in 0..members.count().min(MAX_MEMBERS) {
                    if let Some(member) = encode_as_integer(&members.value_at(ordinal))
                        .filter(|member| member % stride == 0)
                    {
                        let member = LinearForm::from_constant(member);
                        ranges.push(ClassRange {
                            class,
                            low: member.clone(),
                            high: member,
                            member_ordinal: Some(ordinal),
                        });
                    }
                }
            }
            _ => {}
        }
    }
}

/// Returns an `int`, a duration in microseconds, or the code point of a string of one character.
fn encode_as_integer(value: &Value) -> Option<i64> {
    match value {
        Value::Int(integer) | Value::Duration(integer) => Some(*integer),
        Value::String(text) => {
            text.parse::<char>().ok().map(|character| u32::from(character).into())
        }
        _ => None,
    }
}

/// Returns the ordinals in which a solution is sought first, or `None` if all are plausible.
fn compute_preferred_ordinals(domain: IndexedDomain) -> Option<Bounds> {
    let ((low, high), typical) = (domain.plausible_range(), domain.typical_ordinal());
    domain.has_tails().then(|| match domain.source.shape() {
        DistributionShape::Uniform => {
            Bounds::new(typical - PREFERRED_MAGNITUDE, typical + PREFERRED_MAGNITUDE)
        }
        _ => Bounds::new(low, high),
    })
}

/// Returns the lower and upper bounds of `ranges`, with overlapping or adjacent constant ranges
/// merged, so that classes without gaps need no disjunction.
fn merge_adjacent_ranges(ranges: &[ClassRange], stride: i64) -> Vec<[LinearForm; 2]> {
    let mut intervals: Vec<_> =
        ranges.iter().map(|range| [range.low.clone(), range.high.clone()]).collect();
    intervals.sort_by(|[first, _], [second, _]| first.constant.cmp(&second.constant));
    intervals.dedup_by(|next, previous| {
        let is_adjacent = next.iter().chain(&*previous).all(|bound| bound.as_constant().is_some())
            && next[0].constant <= &previous[1].constant + stride;
        if is_adjacent && next[1].constant > previous[1].constant {
            previous[1] = next[1].clone();
        }
        is_adjacent
    });
    intervals
}

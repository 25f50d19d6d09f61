//! Solves linear equations and inequalities over bounded integers.
//!
//! Disjunctions are split lazily: only one that the current solution violates is branched on. A
//! conjunction is simplified by bounds propagation and then solved by lattice reduction. Every
//! solution is exact, but a failure proves nothing, because the search has a budget.

mod formula;
mod lattice;

pub use formula::{Bounds, Formula, LinearForm};

use crate::explore::WorkBudget;
use formula::{Coefficients, UnknownId};
use lattice::Lattice;
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, Zero};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct IntegerProblem {
    /// Indexed by unknown: its allowed values.
    pub bounds: Vec<Bounds>,
    /// Indexed by unknown: the part of `bounds` in which a solution is sought first.
    pub preferred_bounds: Vec<Bounds>,
    /// Indexed by unknown: the value that it keeps unless a violated constraint involves it.
    pub values: Vec<BigInt>,
    pub constraints: Vec<Formula>,
}

/// The constraints of one branch of the search over disjunctions.
#[derive(Clone, Default)]
struct Branch<'a> {
    /// The forms that must be nonnegative. An equation contributes two.
    inequalities: Vec<LinearForm>,
    /// The alternatives of each disjunction that has not been split.
    disjunctions: Vec<&'a [Formula]>,
    values: Vec<BigInt>,
}

const MAX_PROPAGATION_ROUNDS: usize = 8;

impl IntegerProblem {
    /// Adds an unknown whose value is the one in `bounds` nearest to `value`, and returns its form.
    pub fn add_unknown(&mut self, bounds: Bounds, value: BigInt) -> LinearForm {
        let coefficients = Coefficients::from([(self.values.len(), BigInt::from(1))]);
        self.values.push(value.clamp(bounds.low.clone(), bounds.high.clone()));
        self.preferred_bounds.push(bounds.clone());
        self.bounds.push(bounds);
        LinearForm { constant: BigInt::ZERO, coefficients }
    }

    /// Builds `left == right`, which is a constant if the bounds of the unknowns decide it.
    pub fn build_equal(&self, left: LinearForm, right: LinearForm) -> Formula {
        let difference = left - right;
        let bounds = difference.compute_bounds(&self.bounds);
        match bounds.contains(&BigInt::ZERO) {
            true if bounds.low != bounds.high => Formula::Zero(difference),
            truth => Formula::from_truth(truth),
        }
    }

    /// Builds `left <= right`, which is a constant if the bounds of the unknowns decide it.
    pub fn build_at_most(&self, left: LinearForm, right: LinearForm) -> Formula {
        let difference = right - left;
        let bounds = difference.compute_bounds(&self.bounds);
        match (bounds.low.is_negative(), bounds.high.is_negative()) {
            (true, false) => Formula::NonNegative(difference),
            (is_negative, _) => Formula::from_truth(!is_negative),
        }
    }

    /// Builds `low <= form && form <= high`.
    pub fn build_between(&self, low: LinearForm, form: &LinearForm, high: LinearForm) -> Formula {
        Formula::build_all([
            self.build_at_most(low, form.clone()),
            self.build_at_most(form.clone(), high),
        ])
    }

    /// Returns a value for each unknown that satisfies all constraints, or `None` if the search
    /// finds none within `budget`.
    pub fn solve(&self, budget: &mut WorkBudget) -> Option<Vec<BigInt>> {
        let mut root = Branch { values: self.values.clone(), ..Branch::default() };
        self.constraints.iter().for_each(|constraint| root.add_constraint(constraint));
        if root.disjunctions.iter().any(|alternatives| alternatives.is_empty()) {
            return None;
        }
        let size: usize = self.constraints.iter().map(Formula::compute_size).sum();
        let mut branches = vec![root];
        while let Some(mut branch) = branches.pop() {
            budget.charge(8 + size as u64)?;
            if self.solve_inequalities(&branch.inequalities, &mut branch.values, budget).is_none() {
                continue;
            }
            let mut violated =
                branch.disjunctions.iter().enumerate().filter(|(_, alternatives)| {
                    !alternatives.iter().any(|alternative| alternative.evaluate(&branch.values))
                });
            // The last constraints are those of the target, which restrict the solution most.
            let Some((index, _)) = violated.next_back() else {
                return Some(branch.values);
            };
            for alternative in branch.disjunctions.remove(index).iter().rev() {
                budget.charge(size as u64 / 2)?;
                let mut child = branch.clone();
                child.add_constraint(alternative);
                branches.push(child);
            }
        }
        None
    }

    /// Changes `values` so that all `inequalities` hold. Returns `None`, and may leave `values`
    /// changed, if it finds no solution within `budget`.
    fn solve_inequalities(
        &self,
        inequalities: &[LinearForm],
        values: &mut [BigInt],
        budget: &mut WorkBudget,
    ) -> Option<()> {
        let inequalities = select_connected_inequalities(inequalities, values, budget)?;
        if inequalities.is_empty() {
            return Some(());
        }
        let mut bounds = self.bounds.clone();
        propagate_bounds(&inequalities, &mut bounds, budget)?;
        let windows = self.preferred_bounds.iter().zip(&bounds);
        let windows: Vec<Bounds> =
            windows.map(|(preferred, bounds)| fit_window(preferred, bounds)).collect();
        let unknowns: BTreeSet<UnknownId> =
            inequalities.iter().flat_map(|form| form.coefficients.keys().copied()).collect();
        // The lattice has one coordinate for each unknown, followed by one for each constraint.
        let mut coordinates: Vec<(Coefficients, Bounds)> = unknowns
            .iter()
            .map(|&id| (Coefficients::from([(id, 1.into())]), bounds[id].clone()))
            .collect();
        coordinates.extend(merge_parallel_inequalities(&inequalities, &bounds)?);
        budget.charge((coordinates.len() * (4 + unknowns.len() / 4)) as u64)?;
        let build_basis_vector = |id: &UnknownId| {
            let entries = coordinates.iter().map(|(coefficients, _)| coefficients.get(id));
            entries.map(|entry| entry.cloned().unwrap_or_default()).collect()
        };
        let free_unknowns = unknowns.iter().filter(|&&id| !bounds[id].width().is_zero());
        let basis = free_unknowns.map(build_basis_vector).collect();
        let mut lattice =
            Lattice { basis, offset: Vec::new(), bounds: Vec::new(), windows: Vec::new() };
        unknowns.iter().for_each(|&id| values[id] = bounds[id].low.clone());
        for (coefficients, bounds) in coordinates {
            let form = LinearForm { constant: BigInt::ZERO, coefficients };
            lattice.offset.push(form.evaluate(values));
            lattice.windows.push(fit_window(&form.compute_bounds(&windows), &bounds));
            lattice.bounds.push(bounds);
        }
        let point = lattice.find_point(budget)?;
        unknowns.into_iter().zip(point).for_each(|(id, value)| values[id] = value);
        Some(())
    }
}

impl<'a> Branch<'a> {
    fn add_constraint(&mut self, constraint: &'a Formula) {
        match constraint {
            Formula::Zero(form) => self.inequalities.extend([form.clone(), -form.clone()]),
            Formula::NonNegative(form) => self.inequalities.push(form.clone()),
            Formula::All(operands) => {
                operands.iter().for_each(|operand| self.add_constraint(operand))
            }
            Formula::Any(alternatives) => self.disjunctions.push(alternatives),
        }
    }
}

/// Returns the inequalities that `values` violate, and those that are connected to them by shared
/// unknowns.
fn select_connected_inequalities<'a>(
    inequalities: &'a [LinearForm],
    values: &[BigInt],
    budget: &mut WorkBudget,
) -> Option<Vec<&'a LinearForm>> {
    let (mut selected, mut others): (Vec<_>, Vec<_>) =
        inequalities.iter().partition(|form| form.evaluate(values).is_negative());
    let (mut is_involved, mut marked_count) = (vec![false; values.len()], 0);
    while marked_count < selected.len() {
        budget.charge(others.len() as u64 / 4)?;
        let unknowns = selected[marked_count..].iter().flat_map(|form| form.coefficients.keys());
        unknowns.for_each(|&id| is_involved[id] = true);
        marked_count = selected.len();
        selected.extend(
            others.extract_if(.., |form| form.coefficients.keys().any(|&id| is_involved[id])),
        );
    }
    Some(selected)
}

/// Removes from `bounds` the values with which one of `inequalities` cannot hold. Returns `None` if
/// an unknown has no value left, or `budget` is exhausted.
fn propagate_bounds(
    inequalities: &[&LinearForm],
    bounds: &mut [Bounds],
    budget: &mut WorkBudget,
) -> Option<()> {
    for _ in 0..MAX_PROPAGATION_ROUNDS {
        let mut has_changed = false;
        for form in inequalities {
            budget.charge(1 + 2 * form.coefficients.len() as u64)?;
            let slack =
                Some(form.compute_bounds(bounds).high).filter(|slack| !slack.is_negative())?;
            for (&id, coefficient) in &form.coefficients {
                let (max_width, bounds) = (slack.div_floor(&coefficient.abs()), &mut bounds[id]);
                if max_width < bounds.width() {
                    has_changed = true;
                    match coefficient.is_negative() {
                        true => bounds.high = &bounds.low + max_width,
                        false => bounds.low = &bounds.high - max_width,
                    }
                }
            }
        }
        if !has_changed {
            break;
        }
    }
    Some(())
}

/// Returns the allowed values of each distinct linear combination of unknowns in `inequalities`,
/// ignoring the inequalities that `bounds` imply. Returns `None` if a combination has no allowed
/// value.
fn merge_parallel_inequalities(
    inequalities: &[&LinearForm],
    bounds: &[Bounds],
) -> Option<BTreeMap<Coefficients, Bounds>> {
    let mut merged = BTreeMap::new();
    for &form in inequalities {
        let range = form.compute_bounds(bounds);
        if !range.low.is_negative() {
            continue;
        }
        let mut allowed = Bounds::new(-&form.constant, range.high - &form.constant);
        let mut form = form.clone();
        if form.coefficients.values().next()?.is_negative() {
            (form, allowed) = (-form, Bounds::new(-allowed.high, -allowed.low));
        }
        let entry = merged.entry(form.coefficients).or_insert_with(|| allowed.clone());
        *entry = entry.intersect(&allowed)?;
    }
    Some(merged)
}

/// Returns the part of `preferred` within `bounds` or, if there is none, the nearest part of
/// `bounds` that is at most as wide.
fn fit_window(preferred: &Bounds, bounds: &Bounds) -> Bounds {
    preferred.intersect(bounds).unwrap_or_else(|| {
        let width = preferred.width().min(bounds.width());
        match preferred.high < bounds.low {
            true => Bounds::new(bounds.low.clone(), &bounds.low + width),
            false => Bounds::new(&bounds.high - width, bounds.high.clone()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::SeededRng;

    #[test]
    fn small_random_problem_is_solved_exactly_if_brute_force_solves_it() {
        let mut rng = SeededRng::new(1, 0);
        let mut sample = |max: i64| rng.sample_inclusive(2 * max as u64) as i64 - max;
        for problem_index in 0..200 {
            let mut problem = IntegerProblem::default();
            let unknowns = [0; 3].map(|_| problem.add_unknown(Bounds::new(-3, 4), BigInt::ZERO));
            for _ in 0..3 {
                let constant = LinearForm::from_constant(sample(20));
                let form = unknowns
                    .iter()
                    .fold(constant, |sum, unknown| sum + unknown.clone() * sample(9));
                problem.constraints.push(match sample(2) {
                    -2 => Formula::Zero(form).negate(),
                    -1 | 0 => Formula::Zero(form),
                    _ => Formula::NonNegative(form),
                });
            }
            let is_solution = |values: &[BigInt]| {
                values.iter().all(|value| Bounds::new(-3, 4).contains(value))
                    && problem.constraints.iter().all(|constraint| constraint.evaluate(values))
            };
            let is_solvable = (0..512).any(|index| {
                is_solution(&[0, 3, 6].map(|shift| BigInt::from((index >> shift) % 8 - 3)))
            });
            let solution = problem.solve(&mut WorkBudget::new(100_000));
            assert_eq!(
                solution.map(|values| is_solution(&values)),
                is_solvable.then_some(true),
                "problem {problem_index}"
            );
        }
    }
}

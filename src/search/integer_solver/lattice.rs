//! Finds a point of an integer lattice inside a box, by the method of Aardal, Hurkens and Lenstra.
//!
//! The Euclidean algorithm eliminates each coordinate that has only one allowed value. The other
//! coordinates are scaled so that the box is a cube, LLL reduces the basis, and Schnorr-Euchner
//! enumeration visits the points near the center. Floats only guide the search: all points and
//! basis vectors are exact.

use super::formula::Bounds;
use crate::explore::WorkBudget;
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub type Vector = Vec<BigInt>;

/// The points `offset + Σ tᵢ basis[i]` for all integers `tᵢ`, and the box to search.
pub struct Lattice {
    pub offset: Vector,
    pub basis: Vec<Vector>,
    /// Indexed by coordinate: the allowed values.
    pub bounds: Vec<Bounds>,
    /// Indexed by coordinate: the part of `bounds` around whose center the search begins.
    pub windows: Vec<Bounds>,
}

/// A scaled basis, with its Gram-Schmidt orthogonalization.
#[derive(Default)]
struct ScaledBasis {
    /// Indexed by coordinate: the factor that gives its window a width of 2.
    scales: Vec<f64>,
    vectors: Vec<Vec<f64>>,
    orthogonal_vectors: Vec<Vec<f64>>,
    /// The squared length of each of `orthogonal_vectors`.
    squared_lengths: Vec<f64>,
}

/// The number of times that the windows are narrowed before the search fails.
const MAX_ROUNDS: usize = 32;

/// The size of an entry above which the basis is reduced between two eliminations.
const MAX_ENTRY_BITS: u64 = 100;

impl Lattice {
    /// Returns a point within `bounds`, or `None` if the search finds none within `budget`.
    pub fn find_point(mut self, budget: &mut WorkBudget) -> Option<Vector> {
        for coordinate in 0..self.bounds.len() {
            if self.bounds[coordinate].width().is_zero() {
                self.eliminate_coordinate(coordinate, budget)?;
                if self.basis.iter().flatten().any(|entry| entry.bits() > MAX_ENTRY_BITS) {
                    self.reduce_basis(budget)?;
                }
            }
        }
        for round in 0..MAX_ROUNDS {
            let scaled_basis = self.reduce_basis(budget)?;
            let point = self.complete_point(self.offset.clone());
            if point.is_some() || self.basis.len() <= 1 {
                return point;
            }
            let line_count = if round == 0 { 8 * self.basis.len().pow(2) } else { 16 };
            if let Some(point) = self.enumerate_lines(&scaled_basis, line_count, budget) {
                return Some(point);
            }
            self.narrow_windows();
        }
        None
    }

    /// Restricts the lattice to the points that have the only allowed value of `coordinate`.
    /// Returns `None` if there is no such point, or `budget` is exhausted.
    fn eliminate_coordinate(&mut self, coordinate: usize, budget: &mut WorkBudget) -> Option<()> {
        let deficit = &self.bounds[coordinate].low - &self.offset[coordinate];
        loop {
            let nonzero =
                (0..self.basis.len()).filter(|&index| !self.basis[index][coordinate].is_zero());
            let Some(index) =
                nonzero.min_by_key(|&index| self.basis[index][coordinate].magnitude())
            else {
                return deficit.is_zero().then_some(());
            };
            let pivot = self.basis.swap_remove(index);
            for vector in self.basis.iter_mut().filter(|vector| !vector[coordinate].is_zero()) {
                budget.charge(pivot.len() as u64 / 2)?;
                let quotient = &vector[coordinate] / &pivot[coordinate];
                add_multiple(vector, &pivot, &-quotient);
            }
            if self.basis.iter().all(|vector| vector[coordinate].is_zero()) {
                let (quotient, remainder) = deficit.div_rem(&pivot[coordinate]);
                add_multiple(&mut self.offset, &pivot, &quotient);
                return remainder.is_zero().then_some(());
            }
            self.basis.push(pivot);
        }
    }

    /// Reduces the basis by LLL, and moves `offset` near the center of the windows.
    fn reduce_basis(&mut self, budget: &mut WorkBudget) -> Option<ScaledBasis> {
        let scales = self.windows.iter().map(|window| 2.0 / (to_float(&window.width()) + 1.0));
        let mut scaled_basis = ScaledBasis { scales: scales.collect(), ..ScaledBasis::default() };
        while scaled_basis.vectors.len() < self.basis.len() {
            let index = scaled_basis.vectors.len();
            let (reduced, rest) = self.basis.split_at_mut(index);
            let scaled = scaled_basis.reduce_vector(&mut rest[0], reduced, None, budget)?;
            let mut orthogonal = scaled.clone();
            let mut last_projection = 0.0;
            for level in 0..index {
                last_projection = scaled_basis.project(&orthogonal, level);
                add_scaled(
                    &mut orthogonal,
                    &scaled_basis.orthogonal_vectors[level],
                    -last_projection,
                );
            }
            let squared_length = compute_dot_product(&orthogonal, &orthogonal);
            let breaks_lovasz_condition =
                scaled_basis.squared_lengths.last().is_some_and(|previous| {
                    squared_length < (0.9 - last_projection * last_projection) * previous
                });
            if breaks_lovasz_condition {
                self.basis.swap(index - 1, index);
                scaled_basis.vectors.pop();
                scaled_basis.orthogonal_vectors.pop();
                scaled_basis.squared_lengths.pop();
            } else {
                scaled_basis.vectors.push(scaled);
                scaled_basis.orthogonal_vectors.push(orthogonal);
                scaled_basis.squared_lengths.push(squared_length);
            }
        }
        scaled_basis.reduce_vector(&mut self.offset, &self.basis, Some(&self.windows), budget)?;
        Some(scaled_basis)
    }

    /// Returns a point within `bounds` on one of up to `line_count` lines in the direction of the
    /// first basis vector. Each line is given by the multipliers of the other vectors. The partial
    /// assignment of multipliers that is nearest to the center of the windows is extended first.
    fn enumerate_lines(
        &self,
        scaled_basis: &ScaledBasis,
        line_count: usize,
        budget: &mut WorkBudget,
    ) -> Option<Vector> {
        let (rank, coordinate_count) = (self.basis.len(), self.offset.len());
        let scale_point = |point: &[BigInt]| scaled_basis.scale_vector(point, Some(&self.windows));
        let scaled_offset = scale_point(&self.offset);
        let (lows, highs): (Vector, Vector) =
            self.bounds.iter().map(|bounds| (bounds.low.clone(), bounds.high.clone())).unzip();
        let (lows, highs) = (scale_point(&lows), scale_point(&highs));
        // An entry is the bit pattern of a squared distance, the multipliers of the last basis
        // vectors in reverse order, and the rank of the next multiplier by its distance.
        let mut queue = BinaryHeap::from([Reverse((0, Vec::<i64>::new(), 0))]);
        for _ in 0..line_count {
            budget.charge(8 + (rank * coordinate_count) as u64 / 16)?;
            let Reverse((_, mut multipliers, mut candidate_rank)) = queue.pop()?;
            let (mut point, mut squared_distance) = (scaled_offset.clone(), 0.0);
            for (depth, level) in (1..rank).rev().enumerate() {
                let center = -scaled_basis.project(&point, level);
                let compute_cost = |multiplier: i64| {
                    let deviation = multiplier as f64 - center;
                    deviation * deviation * scaled_basis.squared_lengths[level]
                };
                if depth == multipliers.len() {
                    let next_distance = squared_distance
                        + compute_cost(select_near_integer(center, candidate_rank + 1));
                    queue.push(Reverse((
                        next_distance.to_bits(),
                        multipliers.clone(),
                        candidate_rank + 1,
                    )));
                    multipliers
                        .push(select_near_integer(center, std::mem::take(&mut candidate_rank)));
                }
                squared_distance += compute_cost(multipliers[depth]);
                add_scaled(&mut point, &scaled_basis.vectors[level], multipliers[depth] as f64);
            }
            if may_intersect_box(&point, &scaled_basis.vectors[0], &lows, &highs) {
                budget.charge((rank * coordinate_count) as u64 / 2)?;
                let mut point = self.offset.clone();
                for (vector, multiplier) in self.basis.iter().rev().zip(multipliers) {
                    add_multiple(&mut point, vector, &multiplier.into());
                }
                if let Some(point) = self.complete_point(point) {
                    return Some(point);
                }
            }
        }
        None
    }

    /// Adds the smallest multiple of the first basis vector that moves `point` within `bounds`.
    /// Returns the moved point, or `None` if no multiple does.
    fn complete_point(&self, mut point: Vector) -> Option<Vector> {
        for (coordinate, direction) in self.basis.first().into_iter().flatten().enumerate() {
            let Bounds { low, high } = &self.bounds[coordinate];
            let deficit = (&point[coordinate]).clamp(low, high) - &point[coordinate];
            if !deficit.is_zero() && !direction.is_zero() {
                let multiplier = Integer::div_ceil(&deficit.abs(), &direction.abs());
                add_multiple(
                    &mut point,
                    &self.basis[0],
                    &(multiplier * deficit.signum() * direction.signum()),
                );
            }
        }
        self.bounds
            .iter()
            .zip(&point)
            .all(|(bounds, entry)| bounds.contains(entry))
            .then_some(point)
    }

    /// Narrows the window of each coordinate in which `offset` exceeds a bound to a quarter of its
    /// width, next to that bound. This gives the coordinate more weight in the next round.
    fn narrow_windows(&mut self) {
        for ((window, bounds), entry) in self.windows.iter_mut().zip(&self.bounds).zip(&self.offset)
        {
            let width = window.width() / 4;
            if *entry < bounds.low {
                *window = Bounds::new(bounds.low.clone(), &bounds.low + width);
            } else if *entry > bounds.high {
                *window = Bounds::new(&bounds.high - width, bounds.high.clone());
            }
        }
    }
}

impl ScaledBasis {
    /// Scales `vector`. With `windows`, it is a point, and the result is relative to their center.
    fn scale_vector(&self, vector: &[BigInt], windows: Option<&[Bounds]>) -> Vec<f64> {
        let scale_entry = |(coordinate, entry): (usize, &BigInt)| match windows {
            Some(windows) => {
                let scale = self.scales[coordinate];
                (to_float(&(entry - &windows[coordinate].low)) + 0.5) * scale - 1.0
            }
            None => to_float(entry) * self.scales[coordinate],
        };
        vector.iter().enumerate().map(scale_entry).collect()
    }

    /// Returns the coefficient of the orthogonal vector at `level` in `vector`.
    fn project(&self, vector: &[f64], level: usize) -> f64 {
        compute_dot_product(vector, &self.orthogonal_vectors[level]) / self.squared_lengths[level]
    }

    /// Shortens `vector` by multiples of `basis`, with Babai's nearest plane algorithm, and returns
    /// it scaled. One pass is limited by the precision of a float, so a pass with a large
    /// multiplier is followed by another.
    fn reduce_vector(
        &self,
        vector: &mut Vector,
        basis: &[Vector],
        windows: Option<&[Bounds]>,
        budget: &mut WorkBudget,
    ) -> Option<Vec<f64>> {
        let mut scaled = self.scale_vector(vector, windows);
        loop {
            budget.charge(2 + ((8 + basis.len()) * vector.len()) as u64 / 32)?;
            let (previous_length, mut max_multiplier) =
                (compute_dot_product(&scaled, &scaled), 0.0);
            for (level, basis_vector) in basis.iter().enumerate().rev() {
                let multiplier = -libm::round(self.project(&scaled, level));
                if multiplier != 0.0 {
                    budget.charge(vector.len() as u64 / 3)?;
                    add_multiple(vector, basis_vector, &BigInt::from_f64(multiplier)?);
                    add_scaled(&mut scaled, &self.vectors[level], multiplier);
                    max_multiplier = multiplier.abs().max(max_multiplier);
                }
            }
            if max_multiplier > 0.0 {
                scaled = self.scale_vector(vector, windows);
            }
            if max_multiplier < 1e6 || compute_dot_product(&scaled, &scaled) > previous_length / 2.0
            {
                return Some(scaled);
            }
        }
    }
}

/// Returns `false` if no `point + t * direction` with an integer `t` is between `lows` and `highs`,
/// even with a tolerance for rounding.
fn may_intersect_box(point: &[f64], direction: &[f64], lows: &[f64], highs: &[f64]) -> bool {
    const TOLERANCE: f64 = 1e-9;
    let (mut min_multiplier, mut max_multiplier) = (f64::MIN, f64::MAX);
    for (coordinate, entry) in point.iter().enumerate() {
        // Dividing by a zero direction gives infinities, which allow all multipliers or none.
        let [first, second] = [lows[coordinate] - TOLERANCE, highs[coordinate] + TOLERANCE]
            .map(|bound| (bound - entry) / direction[coordinate]);
        min_multiplier = min_multiplier.max(first.min(second));
        max_multiplier = max_multiplier.min(first.max(second));
    }
    libm::ceil(min_multiplier) <= max_multiplier
}

/// Returns the integer at position `rank` in ascending order of distance from `center`.
fn select_near_integer(center: f64, rank: i64) -> i64 {
    let nearest = libm::round(center);
    let is_above = (center >= nearest) == (rank % 2 == 1);
    (nearest as i64).saturating_add((rank + 1) / 2 * if is_above { 1 } else { -1 })
}

fn add_multiple(vector: &mut [BigInt], other: &[BigInt], multiplier: &BigInt) {
    for (entry, other) in vector.iter_mut().zip(other).filter(|(_, other)| !other.is_zero()) {
        *entry += other * multiplier;
    }
}

fn add_scaled(vector: &mut [f64], other: &[f64], factor: f64) {
    vector.iter_mut().zip(other).for_each(|(entry, other)| *entry += other * factor);
}

fn compute_dot_product(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn to_float(number: &BigInt) -> f64 {
    number.to_f64().unwrap_or(f64::NAN)
}

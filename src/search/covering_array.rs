//! Builds covering arrays: few rows of classes that together contain every combination of an
//! event's inputs. The algorithm is the randomized greedy one of AETG: each row is the best of
//! several candidates, which start from an uncovered tuple and take the best class of each other
//! part. A *part* is an input, or a field of one, that has its own classes.

use crate::ir::*;
use crate::random::SeededRng;
use std::sync::OnceLock;

/// The covering array of each input group of a model, built on first use.
pub(super) struct CoveringArrays<'m> {
    combinations: Option<&'m Combinations>,
    arrays: Vec<OnceLock<CoveringArray>>,
}

pub(super) struct CoveringArray {
    /// Each row has one class of each part. Earlier rows have more new tuples.
    pub rows: Vec<Vec<ClassId>>,
    /// The product of the class counts of all parts, saturating at `usize::MAX`.
    pub possible_row_count: usize,
}

/// The index of the selected class of each part, if one is selected yet.
type Row = Vec<Option<usize>>;

/// The approximate number of tuple lookups for one array. It limits the candidates and attempts.
const LOOKUP_BUDGET: usize = 4_000_000;
const MAX_CANDIDATES: usize = 30;
const MAX_ATTEMPTS: usize = 10;

impl<'m> CoveringArrays<'m> {
    pub fn new(model: &'m Model) -> CoveringArrays<'m> {
        let combinations = model.instrumentation.combinations.as_ref();
        let groups = combinations.iter().flat_map(|combinations| &combinations.groups);
        CoveringArrays { combinations, arrays: groups.map(|_| OnceLock::new()).collect() }
    }

    /// Returns `None` if `choice` has no combinations.
    pub fn get(&self, choice: ChoiceId) -> Option<&CoveringArray> {
        let combinations = self.combinations?;
        let &index = combinations.group_indices.get(&choice)?;
        Some(self.arrays[index].get_or_init(|| build_array(&combinations.groups[index])))
    }
}

fn build_array(group: &InputGroup) -> CoveringArray {
    let class_counts = group.parts.iter().map(Vec::len);
    // An array has a few times as many rows as a subset has tuples.
    let lookups_per_candidate = 3 * group.tuples.len() * class_counts.clone().max().unwrap_or(1);
    let affordable_count = LOOKUP_BUDGET / lookups_per_candidate.max(1);
    let candidate_count = affordable_count.clamp(1, MAX_CANDIDATES);
    let attempt_count = (affordable_count / candidate_count).clamp(1, MAX_ATTEMPTS);
    let attempts =
        (0..attempt_count as u64).map(|seed| ArrayBuilder::new(group, seed).build(candidate_count));
    let to_classes = |row: Row| {
        row.into_iter().flatten().zip(&group.parts).map(|(index, classes)| classes[index]).collect()
    };
    CoveringArray {
        rows: attempts.min_by_key(Vec::len).into_iter().flatten().map(to_classes).collect(),
        possible_row_count: class_counts.fold(1, usize::saturating_mul),
    }
}

struct ArrayBuilder<'a> {
    group: &'a InputGroup,
    /// Indexed by part: the subsets that contain it.
    subsets_by_part: Vec<Vec<&'a PartSubset>>,
    /// Indexed by tuple.
    is_covered: Vec<bool>,
    /// Contains every uncovered tuple. A covered one is removed when it is sampled.
    open_tuples: Vec<usize>,
    rng: SeededRng,
}

impl<'a> ArrayBuilder<'a> {
    fn new(group: &'a InputGroup, seed: u64) -> ArrayBuilder<'a> {
        let mut subsets_by_part = vec![Vec::new(); group.parts.len()];
        for subset in &group.subsets {
            subset.parts.iter().for_each(|&part| subsets_by_part[part].push(subset));
        }
        ArrayBuilder {
            group,
            subsets_by_part,
            is_covered: vec![false; group.tuples.len()],
            open_tuples: (0..group.tuples.len()).collect(),
            rng: SeededRng::new(seed, 0),
        }
    }

    fn build(mut self, candidate_count: usize) -> Vec<Row> {
        let (group, mut rows) = (self.group, Vec::new());
        loop {
            let candidates: Vec<Row> =
                (0..candidate_count).map_while(|_| self.build_candidate()).collect();
            let count_gain = |row: &Row| self.count_new_tuples(&group.subsets, row);
            let Some(row) = candidates.into_iter().max_by_key(count_gain) else {
                return rows;
            };
            for tuple in group.subsets.iter().filter_map(|subset| group.find_tuple(subset, &row)) {
                self.is_covered[tuple] = true;
            }
            rows.push(row);
        }
    }

    /// Returns a row with at least one uncovered tuple, or `None` if all tuples are covered.
    fn build_candidate(&mut self) -> Option<Row> {
        let (group, tuple) = (self.group, self.sample_uncovered_tuple()?);
        let subset_index = group.subsets.partition_point(|subset| subset.first_tuple <= tuple) - 1;
        let mut row = vec![None; group.parts.len()];
        group.write_tuple(&group.subsets[subset_index], tuple, &mut row);
        let mut open_parts: Vec<usize> =
            (0..row.len()).filter(|&part| row[part].is_none()).collect();
        self.rng.shuffle(&mut open_parts);
        for part in open_parts {
            let mut classes: Vec<usize> = (0..group.parts[part].len()).collect();
            self.rng.shuffle(&mut classes);
            let best_class = classes.into_iter().max_by_key(|&class| {
                row[part] = Some(class);
                self.count_new_tuples(self.subsets_by_part[part].iter().copied(), &row)
            });
            row[part] = best_class;
        }
        Some(row)
    }

    fn sample_uncovered_tuple(&mut self) -> Option<usize> {
        while !self.open_tuples.is_empty() {
            let index = self.rng.sample_index(self.open_tuples.len());
            if !self.is_covered[self.open_tuples[index]] {
                return Some(self.open_tuples[index]);
            }
            self.open_tuples.swap_remove(index);
        }
        None
    }

    fn count_new_tuples(
        &self,
        subsets: impl IntoIterator<Item = &'a PartSubset>,
        row: &Row,
    ) -> usize {
        let tuples = subsets.into_iter().filter_map(|subset| self.group.find_tuple(subset, row));
        tuples.filter(|&tuple| !self.is_covered[tuple]).count()
    }
}

//! Counts the tests that are missing from results in format 1, which record no campaign. The
//! missing tests could be exactly those that failed.

use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

const MIN_PERIOD_COUNT: usize = 8;
const MAX_MERGED_SHARDS: usize = 256;

/// Returns a lower bound on the number of missing tests. `ids` are the ids of one seed, in file
/// order.
///
/// Each increasing run of ids is treated as a shard, which has every Nth id up to its last. An
/// entirely absent shard and the remainder of an interrupted shard are not counted.
pub fn count_missing_tests(ids: &[u64]) -> u64 {
    let present_ids: FxHashSet<u64> = ids.iter().copied().filter(|&id| id > 0).collect();
    let absent_count = present_ids.iter().max().unwrap_or(&0) - present_ids.len() as u64;
    if absent_count == 0 || are_merged_shards(&present_ids) {
        return 0;
    }
    let mut last_id_by_shard = BTreeMap::new();
    for run in ids.chunk_by(|a, b| a < b) {
        let stride = run.iter().fold(0, |stride, id| num_integer::gcd(stride, id - run[0])).max(1);
        let last_id = last_id_by_shard.entry((stride, run[0] % stride)).or_insert(0);
        *last_id = run[run.len() - 1].max(*last_id);
    }
    let mut missing_count = 0u64;
    for ((stride, _), last_id) in last_id_by_shard {
        if missing_count >= absent_count {
            break;
        }
        let expected_count = last_id.div_ceil(stride);
        let present_count = if expected_count <= present_ids.len() as u64 {
            (0..expected_count)
                .filter(|index| present_ids.contains(&(last_id - index * stride)))
                .count()
        } else {
            present_ids.iter().filter(|&&id| id <= last_id && (last_id - id) % stride == 0).count()
        };
        missing_count = missing_count.saturating_add(expected_count - present_count as u64);
    }
    missing_count.min(absent_count)
}

/// Returns `true` if the absent ids are periodic over at least `MIN_PERIOD_COUNT` periods, as when
/// the results of some of the shards are merged and sorted.
fn are_merged_shards(present_ids: &FxHashSet<u64>) -> bool {
    let mut ids = Vec::from_iter(present_ids.iter().copied());
    ids.sort_unstable();
    (2..=(ids.len() / MIN_PERIOD_COUNT).min(MAX_MERGED_SHARDS)).any(|shard_count| {
        let stride = ids[shard_count] - ids[0];
        ids[shard_count - 1] <= stride
            && ids.iter().zip(&ids[shard_count..]).all(|(a, b)| b - a == stride)
    })
}

#[cfg(test)]
mod tests {
    use super::count_missing_tests;

    #[test]
    fn complete_or_interrupted_shards_have_no_missing_tests() {
        assert_eq!(count_missing_tests(&[1, 2, 3, 4]), 0);
        assert_eq!(count_missing_tests(&[3, 1, 4, 2, 4]), 0);
        assert_eq!(count_missing_tests(&[2, 5, 8, 11]), 0);
        assert_eq!(count_missing_tests(&[3, 6, 9, 12, 1, 4]), 0);
    }

    #[test]
    fn merged_shards_have_no_missing_tests() {
        let mut ids: Vec<u64> = (1..=100).filter(|id| id % 3 != 0).collect();
        assert_eq!(count_missing_tests(&ids), 0);
        ids.remove(20);
        assert!(count_missing_tests(&ids) > 0);
    }

    #[test]
    fn deleted_or_selected_tests_count_as_missing() {
        assert_eq!(count_missing_tests(&[1, 2, 4, 5, 7]), 2);
        assert_eq!(count_missing_tests(&[2, 3, 4]), 1);
        assert_eq!(count_missing_tests(&[2, 5, 11, 1, 4, 7]), 1);
        assert_eq!(count_missing_tests(&[u64::MAX]), u64::MAX - 1);
    }
}

//! The state table: gives equivalent configurations the same id, by hash compaction.

use crate::eval::compute_value_size;
use crate::interp::Machine;
use crate::ir::{StateId, Value};
use rustc_hash::FxHashMap;
use std::hash::{Hash, Hasher};

/// Defines which configurations are equivalent: those with equal keys.
pub trait StateAbstraction {
    /// Appends the key of the configuration of `machine` to the empty `key`.
    fn write_key(&self, machine: &Machine, key: &mut StateKey);
}

/// Distinguishes all configurations.
pub struct FullConfiguration;

impl StateAbstraction for FullConfiguration {
    fn write_key(&self, machine: &Machine, key: &mut StateKey) {
        machine.save_configuration().hash(key);
    }
}

/// The bytes that identify a configuration. Any [`Hash`] value can be appended.
#[derive(Default)]
pub struct StateKey {
    bytes: Vec<u8>,
    /// The state that was pushed last.
    last_state: Option<StateId>,
    item_count: usize,
}

impl StateKey {
    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.last_state, self.item_count) = (None, 0);
    }

    pub fn push_state(&mut self, state: StateId) {
        state.hash(self);
        self.last_state = Some(state);
        self.item_count += 2;
    }

    pub fn push_value(&mut self, value: &Value) {
        value.hash(self);
        self.item_count += 1 + compute_value_size(value);
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the size of the pushed states and values, in items: 2 per state, and 1 per value
    /// plus its collection items and string bytes.
    pub fn item_count(&self) -> usize {
        self.item_count
    }

    /// Returns a 128-bit hash, for which collisions are assumed not to occur.
    pub fn digest(&self) -> u128 {
        xxhash_rust::xxh3::xxh3_128(&self.bytes)
    }

    /// Returns the state, if the key consists of one state and nothing else.
    fn as_single_state(&self) -> Option<StateId> {
        self.last_state.filter(|_| self.bytes.len() == size_of::<StateId>())
    }
}

impl Hasher for StateKey {
    fn write(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.digest() as u64
    }
}

/// Numbers configurations consecutively from 0. All calls must use the same abstraction.
#[derive(Default)]
pub struct StateInterner {
    /// Indexed by `StateId`: the id of the key that consists of only that state. It saves hashing
    /// in a large model without data.
    id_by_state: Vec<Option<u32>>,
    id_by_digest: FxHashMap<u128, u32>,
    id_count: u32,
    key: StateKey,
}

impl StateInterner {
    pub fn id_count(&self) -> usize {
        self.id_count as usize
    }

    /// Returns the key of the configuration that was last interned or looked up.
    pub fn last_key(&self) -> &StateKey {
        &self.key
    }

    /// Returns the id of the configuration of `machine`, and `true` if the id is new.
    pub fn intern(
        &mut self,
        abstraction: &impl StateAbstraction,
        machine: &Machine,
    ) -> (u32, bool) {
        self.key.clear();
        abstraction.write_key(machine, &mut self.key);
        let id = match self.key.as_single_state() {
            Some(state) => {
                self.id_by_state.resize(machine.model().states.len(), None);
                *self.id_by_state[state.index()].get_or_insert(self.id_count)
            }
            None => *self.id_by_digest.entry(self.key.digest()).or_insert(self.id_count),
        };
        let is_new = id == self.id_count;
        self.id_count += u32::from(is_new);
        (id, is_new)
    }

    /// Returns the id of the configuration of `machine`, or `None` if it has not been interned.
    pub fn find_id(
        &mut self,
        abstraction: &impl StateAbstraction,
        machine: &Machine,
    ) -> Option<u32> {
        self.key.clear();
        abstraction.write_key(machine, &mut self.key);
        match self.key.as_single_state() {
            Some(state) => *self.id_by_state.get(state.index())?,
            None => self.id_by_digest.get(&self.key.digest()).copied(),
        }
    }
}

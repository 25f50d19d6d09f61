//! Finds a value to draw that is new to the collections which store it, by rejection sampling.
//! Boundary values alone are the same in every configuration, so they cannot make a set grow.

use crate::dataflow::Relevance;
use crate::eval::{Frame, FrameLayout, Slot};
use crate::explore::{DomainIndex, IndexedDomain};
use crate::ir::*;
use crate::random::SeededRng;

/// The relevant variables that some code writes and that contain a list or a map.
pub struct CollectionSlots(Vec<Slot>);

/// The values of [`CollectionSlots`] in one configuration.
pub struct CollectionContents(Vec<Value>);

const MAX_SAMPLES: usize = 12;

impl CollectionSlots {
    pub fn new<'m>(
        model: &Model,
        relevance: &Relevance,
        layout: &FrameLayout,
        code: impl Iterator<Item = &'m Expr>,
    ) -> CollectionSlots {
        let written = code.flat_map(Expr::written_variables);
        let collections =
            written.filter(|&id| relevance.is_relevant(id.0) && has_collection(&model[id].ty));
        let mut variables: Vec<VariableId> = collections.collect();
        variables.sort_unstable();
        variables.dedup();
        CollectionSlots(variables.into_iter().map(|id| layout.slot(id)).collect())
    }

    pub fn read_contents(&self, frame: &Frame) -> CollectionContents {
        CollectionContents(self.0.iter().map(|&slot| frame.get(slot)).collect())
    }
}

impl CollectionContents {
    /// Returns a fresh ordinal of `domain`. Returns `None` if the collections are empty, one of
    /// `candidates` is already fresh, or none of [`MAX_SAMPLES`] samples is. A fresh value does not
    /// occur in the collections and, if they contain a nonempty map, adds a key. `store_value`
    /// returns the contents after a value has been drawn and stored.
    pub fn find_fresh_ordinal(
        &self,
        domain: IndexedDomain,
        candidates: &[DomainIndex],
        mut store_value: impl FnMut(Value) -> CollectionContents,
    ) -> Option<DomainIndex> {
        let (item_count, key_count) =
            (self.count_nested(|value| value.items().len()), self.count_keys());
        if item_count + key_count == 0 {
            return None;
        }
        let mut is_fresh = |&ordinal: &DomainIndex| {
            let value = domain.value_at(ordinal);
            self.count_nested(|other| usize::from(*other == value)) == 0
                && (key_count == 0 || store_value(value).count_keys() > key_count)
        };
        if candidates.iter().any(&mut is_fresh) {
            return None;
        }
        // Collections of one size get the same value, which limits the number of nodes.
        let mut rng = SeededRng::new((item_count + key_count) as u64, 0);
        std::iter::repeat_with(|| domain.sample_ordinal(&mut rng)).take(MAX_SAMPLES).find(is_fresh)
    }

    fn count_keys(&self) -> usize {
        self.count_nested(|value| if let Value::Map(map) = value { map.len() } else { 0 })
    }

    /// Returns the sum of `count` over the values, and over all that are nested in them.
    fn count_nested(&self, count: impl Fn(&Value) -> usize) -> usize {
        let (mut pending, mut total) = (Vec::from_iter(&self.0), 0);
        while let Some(value) = pending.pop() {
            total += count(value);
            match value {
                Value::Map(map) => pending.extend(map.keys().chain(map.values())),
                _ => pending.extend(value.items()),
            }
        }
        total
    }
}

fn has_collection(ty: &Type) -> bool {
    match ty.strip_optional() {
        Type::List(_) | Type::Map(_) => true,
        Type::Tuple(fields) => fields.iter().any(has_collection),
        Type::Record(record) => record.fields.iter().any(|(_, ty)| has_collection(ty)),
        _ => false,
    }
}

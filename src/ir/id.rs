//! Dense ids. Each id type indexes a [`Model`]: `model[state]`.

use super::*;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

pub trait Id: Copy {
    fn from_index(index: usize) -> Self;
}

/// A half-open range of consecutive ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdRange<T> {
    start: u32,
    end: u32,
    id_type: PhantomData<T>,
}

impl<T: Id> IdRange<T> {
    pub fn new(range: std::ops::Range<usize>) -> IdRange<T> {
        IdRange { start: range.start as u32, end: range.end as u32, id_type: PhantomData }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone {
        self.range().map(T::from_index)
    }

    pub fn get(self, offset: usize) -> T {
        T::from_index(self.start as usize + offset)
    }

    pub fn len(self) -> usize {
        self.range().len()
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

macro_rules! ids {
    ($($id:ident => $field:ident, $iterator:ident: $item:ty;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(pub u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Id for $id {
            fn from_index(index: usize) -> $id {
                $id(index as u32)
            }
        }

        impl Index<$id> for Model {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for Model {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }

        impl Model {
            pub fn $iterator(&self) -> impl DoubleEndedIterator<Item = $id> + Clone + use<> {
                (0..self.$field.len() as u32).map($id)
            }
        }
    )*};
}

ids! {
    StateId => states, state_ids: State;
    ChoiceId => choices, choice_ids: Choice;
    TransitionId => transitions, transition_ids: Transition;
    InstanceId => instances, instance_ids: Instance;
    RegionId => regions, region_ids: Region;
    RootId => roots, root_ids: Root;
    EventId => events, event_ids: compact_str::CompactString;
    RequirementId => requirements, requirement_ids: compact_str::CompactString;
    VariableId => variables, variable_ids: Variable;
    ClassId => classes, class_ids: Class;
    FunctionId => functions, function_ids: Function;
    LocalId => locals, local_ids: Type;
    ExpectationId => expectations, expectation_ids: Expectation;
}

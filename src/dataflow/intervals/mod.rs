//! Abstract interpretation over finite sets and strided intervals.

pub(crate) mod abstract_value;
pub(crate) mod arithmetic;
pub(crate) mod evaluate;
pub(crate) mod fixpoint;

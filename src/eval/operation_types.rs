//! The static types that an operator needs at run time.

use crate::ir::Type;

pub(super) struct OperationTypes {
    pub first_operand: Type,
    pub result: Type,
}

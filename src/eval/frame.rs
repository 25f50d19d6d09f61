//! The storage of variables and locals during evaluation.

use super::Budget;
use crate::ir::{ExpectationId, LocalId, Type, Value, Variable, VariableId};
use rustc_hash::FxHashMap;

/// The evaluation state. In both `words` and `values`, variables precede locals.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The scalars, each encoded as an `i64` *word*. See `ScalarKind`.
    pub words: Vec<i64>,
    pub values: Vec<Value>,
    /// The test's clock, in microseconds.
    pub now: i64,
    pub budget: Budget,
    /// The outputs that were assigned since this list was last cleared.
    pub assigned_outputs: Vec<VariableId>,
    /// The `expect` statements that ran since this list was last cleared, and whether each was true
    /// every time.
    pub expectations: Vec<(ExpectationId, bool)>,
    /// The comparisons that were evaluated since this list was last cleared. It stays empty unless
    /// the code was compiled with `Compiler::logs_comparisons`.
    pub comparisons: Vec<Comparison>,
}

/// One evaluation of a comparison, or of a test for membership.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// Identifies the expression.
    pub site: u64,
    /// The left side minus the right, if both are numbers. Durations are in microseconds.
    pub difference: Option<f64>,
    /// Whether the sides are equal or adjacent: at most 1 apart, or 1 ms for durations.
    pub is_near: bool,
    pub outcome: bool,
}

/// The location of a variable or local in a [`Frame`].
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Word(u32, ScalarKind),
    Value(u32),
}

/// The type that a word encodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarKind {
    Bool,
    Int,
    Float,
    Duration,
    Variant,
}

/// Assigns a [`Slot`] to each variable and local.
#[derive(Clone, Debug, Default)]
pub struct FrameLayout {
    variables: Vec<Slot>,
    /// Allocated on first use, so that the cost of evaluating a constant is independent of model
    /// size.
    locals: FxHashMap<LocalId, Slot>,
    word_count: u32,
    value_count: u32,
    variable_counts: (usize, usize),
}

impl Frame {
    pub fn new(layout: &FrameLayout) -> Frame {
        Frame {
            words: vec![0; layout.word_count as usize],
            values: vec![Value::None; layout.value_count as usize],
            now: 0,
            budget: Budget::new(),
            assigned_outputs: Vec::new(),
            expectations: Vec::new(),
            comparisons: Vec::new(),
        }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Value {
        match slot {
            Slot::Word(index, scalar) => scalar.decode_word(self.words[index as usize]),
            Slot::Value(index) => self.values[index as usize].clone(),
        }
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, value: Value) {
        match slot {
            Slot::Word(index, _) => self.words[index as usize] = encode_word(&value),
            Slot::Value(index) => self.values[index as usize] = value,
        }
    }

    /// Drops a local's value. A stale reference would force a copy on the next write to a variable.
    pub(super) fn release(&mut self, slot: Slot) {
        if let Slot::Value(index) = slot {
            self.values[index as usize] = Value::None;
        }
    }

    pub fn mark_assigned(&mut self, output: VariableId) {
        if !self.assigned_outputs.contains(&output) {
            self.assigned_outputs.push(output);
        }
    }
}

impl ScalarKind {
    pub(super) fn from_type(ty: &Type) -> Option<ScalarKind> {
        match ty {
            Type::Bool => Some(ScalarKind::Bool),
            Type::Int => Some(ScalarKind::Int),
            Type::Float => Some(ScalarKind::Float),
            Type::Duration => Some(ScalarKind::Duration),
            Type::Enum(_) => Some(ScalarKind::Variant),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn decode_word(self, word: i64) -> Value {
        match self {
            ScalarKind::Bool => Value::Bool(word != 0),
            ScalarKind::Int => Value::Int(word),
            ScalarKind::Float => Value::Float(f64::from_bits(word as u64)),
            ScalarKind::Duration => Value::Duration(word),
            ScalarKind::Variant => Value::Variant(word as u32),
        }
    }
}

#[inline]
pub(super) fn encode_word(value: &Value) -> i64 {
    match value {
        Value::Float(number) => number.to_bits() as i64,
        other => other.as_i64().unwrap_or(0),
    }
}

impl FrameLayout {
    pub(super) fn new(variables: &[Variable]) -> FrameLayout {
        let mut layout = FrameLayout::default();
        layout.variables =
            variables.iter().map(|variable| layout.allocate_slot(&variable.ty)).collect();
        layout.variable_counts = (layout.word_count as usize, layout.value_count as usize);
        layout
    }

    pub fn slot(&self, variable: VariableId) -> Slot {
        self.variables[variable.index()]
    }

    /// Returns the number of words and the number of values in a frame that hold variables.
    pub fn variable_counts(&self) -> (usize, usize) {
        self.variable_counts
    }

    pub(super) fn allocate_local(&mut self, local: LocalId, ty: &Type) -> Slot {
        if let Some(&slot) = self.locals.get(&local) {
            return slot;
        }
        let slot = self.allocate_slot(ty);
        self.locals.insert(local, slot);
        slot
    }

    fn allocate_slot(&mut self, ty: &Type) -> Slot {
        let post_increment = |count: &mut u32| std::mem::replace(count, *count + 1);
        match ScalarKind::from_type(ty) {
            Some(scalar) => Slot::Word(post_increment(&mut self.word_count), scalar),
            None => Slot::Value(post_increment(&mut self.value_count)),
        }
    }
}

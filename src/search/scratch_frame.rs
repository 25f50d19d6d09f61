//! A frame for evaluating model code outside any test. The results only guide a search.

use crate::eval::{Frame, FrameLayout};
use crate::explore::DrawnValue;
use crate::interp::Configuration;
use crate::ir::*;
use std::sync::Arc;

pub struct ScratchFrame {
    pub frame: Frame,
    pub layout: FrameLayout,
}

impl ScratchFrame {
    pub fn new(layout: &FrameLayout) -> ScratchFrame {
        ScratchFrame { frame: Frame::new(layout), layout: layout.clone() }
    }

    /// Loads the variables and clock of `from`, and then applies `drawn_values`.
    pub fn load<'a>(
        &mut self,
        model: &Model,
        from: &Configuration,
        drawn_values: impl IntoIterator<Item = &'a DrawnValue>,
    ) {
        from.copy_into(&mut self.frame);
        self.frame.budget.reset();
        self.frame.assigned_outputs.clear();
        self.frame.expectations.clear();
        for (class, value) in drawn_values {
            let Some(class) = *class else {
                self.frame.now = self.frame.now.saturating_add(value.as_i64().unwrap_or(0));
                continue;
            };
            let slot = self.layout.slot(model[class].variable);
            let mut variable_value = self.frame.get(slot);
            let mut fields = model.part_of(class).field_path.iter();
            let field_value = fields.try_fold(&mut variable_value, |record, &field| match record {
                Value::Tuple(fields) => Arc::make_mut(fields).get_mut(field),
                _ => None,
            });
            field_value.into_iter().for_each(|field_value| *field_value = value.clone());
            self.frame.set(slot, variable_value);
        }
    }
}

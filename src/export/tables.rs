//! Prints test data for a simulation bench: a CSV table for each input, with one column per field.

use super::csv::{begin_row, write_text_cell, write_value_cell};
use super::{Exporter, OutputStream};
use crate::generate::Case;
use crate::interp::StepDetail;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone)]
pub(super) struct InputTablePrinter<'m> {
    model: &'m Model,
    /// One input for each table. Inputs with the same name and type share a table, because the
    /// system under test cannot distinguish them.
    inputs: Vec<&'m Variable>,
    /// Indexed by `VariableId`: the index of an input's table.
    table_indices: Vec<usize>,
}

impl<'m> InputTablePrinter<'m> {
    pub fn new(model: &'m Model) -> InputTablePrinter<'m> {
        let mut inputs: Vec<&Variable> = Vec::new();
        let mut tables_by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        let mut table_indices = vec![0; model.variables.len()];
        for stimulus in model.choices.iter().flat_map(Choice::stimuli) {
            if let Stimulus::Draw(draw) = stimulus {
                let input = &model[draw.variable];
                let same_name_tables = tables_by_name.entry(&input.name).or_default();
                let existing_table =
                    same_name_tables.iter().copied().find(|&table| inputs[table].ty == input.ty);
                table_indices[draw.variable.index()] = existing_table.unwrap_or_else(|| {
                    same_name_tables.push(inputs.len());
                    inputs.push(input);
                    inputs.len() - 1
                });
            }
        }
        InputTablePrinter { model, inputs, table_indices }
    }

    /// Returns a file name for each table. The names are distinct even if letter case is ignored.
    fn generate_table_names(&self) -> impl Iterator<Item = String> {
        let mut used_names = FxHashSet::default();
        self.inputs.iter().map(move |input| {
            let safe_characters = input
                .name
                .chars()
                .map(|character| if character.is_alphanumeric() { character } else { '_' });
            let stem: String = safe_characters.take(60).collect();
            let numbered = (2..).map(|number| format!("{stem}-{number}"));
            let mut candidates = std::iter::once(stem.clone()).chain(numbered);
            candidates.find(|name| used_names.insert(name.to_lowercase())).unwrap_or_default()
        })
    }
}

impl Exporter for InputTablePrinter<'_> {
    fn list_streams(&self) -> Vec<OutputStream> {
        self.generate_table_names().map(OutputStream::Table).collect()
    }

    fn write_headers(&self, buffers: &mut [Vec<u8>]) {
        for (input, out) in self.inputs.iter().zip(buffers) {
            out.extend_from_slice(b"test,step,time_ms");
            let path = if matches!(input.ty, Type::Record(_)) { "" } else { &input.name };
            write_column_names(path, &input.ty, out);
            out.push(b'\n');
        }
    }

    fn write_test(&mut self, case: &Case, buffers: &mut [Vec<u8>]) {
        let mut now = 0;
        for (index, step) in case.test.steps().enumerate() {
            now += step.wait().unwrap_or(0);
            for detail in step.details {
                let StepDetail::Input(input, value) = detail else {
                    continue;
                };
                let out = &mut buffers[self.table_indices[input.index()]];
                begin_row(out, case, index);
                write_value_cell(out, Value::Duration(now).display(&Type::Duration));
                write_value_cells(value, &self.model[*input].ty, out);
                out.push(b'\n');
            }
        }
    }

    fn clone_boxed(&self) -> Box<dyn Exporter + '_> {
        Box::new(self.clone())
    }
}

fn write_column_names(path: &str, ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::Record(record) => {
            let dot = if path.is_empty() { "" } else { "." };
            record
                .fields
                .iter()
                .for_each(|(name, ty)| write_column_names(&format!("{path}{dot}{name}"), ty, out));
        }
        _ if ["test", "step", "time_ms"].contains(&path) => {
            write_text_cell(out, &format!("inputs.{path}"))
        }
        _ => write_text_cell(out, path),
    }
}

fn write_value_cells(value: &Value, ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::Record(record) => {
            let fields = value.items().iter().zip(&record.fields);
            fields.for_each(|(field, (_, ty))| write_value_cells(field, ty, out));
        }
        _ => write_value_cell(out, value.display(ty)),
    }
}

//! Prints tests as CSV: one row per step, with a column for each input, observed value and output.

use super::Exporter;
use super::fragment_cache::{BufferExt, FragmentCache};
use crate::generate::Case;
use crate::interp::{Step, StepDetail};
use crate::ir::*;
use indexmap::IndexSet;
use std::borrow::Cow;

#[derive(Clone)]
pub(super) struct CsvPrinter<'m> {
    model: &'m Model,
    has_use_cases: bool,
    is_timed: bool,
    has_regions: bool,
    /// The group, such as `inputs`, and the name of each value column.
    columns: IndexSet<(&'static str, &'m str), rustc_hash::FxBuildHasher>,
    /// Indexed by `TransitionId`: the cells `transition`, `from`, `to` and `event`.
    step_prefixes: FragmentCache,
    /// Indexed by column: the index of the detail of the current step that the column shows.
    detail_indices: Vec<Option<usize>>,
}

impl<'m> CsvPrinter<'m> {
    pub fn new(model: &'m Model) -> CsvPrinter<'m> {
        let stimulus_columns =
            model.choices.iter().flat_map(Choice::stimuli).filter_map(|stimulus| match stimulus {
                Stimulus::Draw(draw) => Some(("inputs", model[draw.variable].name.as_str())),
                Stimulus::Compute(name, _) => Some(("inputs", name.as_str())),
                Stimulus::Observe(draw) => Some(("observed", model[draw.variable].name.as_str())),
                Stimulus::Wait(_) => None,
            });
        let outputs =
            model.variables.iter().filter(|variable| variable.role == VariableRole::Output);
        let mut columns: IndexSet<_, _> = stimulus_columns
            .chain(outputs.map(|output| ("outputs", output.name.as_str())))
            .collect();
        columns.sort_by_key(|column| column.0);
        CsvPrinter {
            model,
            has_use_cases: model.roots.iter().any(|root| root.use_case.is_some()),
            is_timed: model.is_timed(),
            has_regions: model.regions.len() > 1,
            detail_indices: vec![None; columns.len()],
            columns,
            step_prefixes: FragmentCache::new(model.transitions.len()),
        }
    }

    fn build_header(&self) -> Vec<u8> {
        let mut out = b"test,step,transition,from,to,event".to_vec();
        let optional_columns = [
            (self.has_use_cases, "usecase"),
            (self.is_timed, "time_ms"),
            (self.has_regions, "also"),
        ];
        optional_columns
            .into_iter()
            .filter(|&(is_present, _)| is_present)
            .for_each(|(_, name)| write_text_cell(&mut out, name));
        self.columns
            .iter()
            .for_each(|(group, name)| write_text_cell(&mut out, &format!("{group}.{name}")));
        out.push(b'\n');
        out
    }

    fn print(&mut self, case: &Case, out: &mut Vec<u8>) {
        let model = self.model;
        let mut now = 0;
        for (index, step) in case.test.steps().enumerate() {
            begin_row(out, case, index);
            match step.details.first() {
                Some(StepDetail::From(_)) => write_step_prefix(model, step, out),
                _ => self.step_prefixes.append(step.transition.index(), out, |out| {
                    write_step_prefix(model, step, out)
                }),
            }
            if let Some(use_case) = &model[case.test.root()].use_case {
                write_text_cell(out, &use_case.name);
            }
            if self.is_timed {
                now += step.wait().unwrap_or(0);
                write_value_cell(out, Value::Duration(now).display(&Type::Duration));
            }
            if self.has_regions {
                let synchronized: Vec<String> = step
                    .synchronized_transitions()
                    .map(|(transition, _)| model.transition_name(transition))
                    .collect();
                write_text_cell(out, &synchronized.join("; "));
            }
            self.write_values(step, out);
            out.push(b'\n');
        }
    }

    #[inline]
    fn write_values(&mut self, step: Step, out: &mut Vec<u8>) {
        for (detail_index, detail) in step.details.iter().enumerate() {
            let group = match detail {
                StepDetail::Observed(..) => "observed",
                StepDetail::Output(..) => "outputs",
                _ => "inputs",
            };
            if let Some(column) = detail
                .to_named_value(self.model)
                .and_then(|(name, _)| self.columns.get_index_of(&(group, name)))
            {
                self.detail_indices[column] = Some(detail_index);
            }
        }
        for cell in &mut self.detail_indices {
            match cell
                .take()
                .and_then(|detail_index| step.details[detail_index].to_named_value(self.model))
            {
                Some((_, value)) => write_value_cell(out, value),
                None => out.push(b','),
            }
        }
    }
}

impl Exporter for CsvPrinter<'_> {
    fn write_headers(&self, buffers: &mut [Vec<u8>]) {
        buffers[0].extend(self.build_header());
    }

    fn write_test(&mut self, case: &Case, buffers: &mut [Vec<u8>]) {
        self.print(case, &mut buffers[0]);
    }

    fn clone_boxed(&self) -> Box<dyn Exporter + '_> {
        Box::new(self.clone())
    }
}

fn write_step_prefix(model: &Model, step: Step, out: &mut Vec<u8>) {
    out.push(b',');
    out.push_integer(step.transition.0);
    write_text_cell(out, &model.state_name(step.source_state(model)));
    write_text_cell(out, &model.state_name(model[step.transition].target));
    write_text_cell(out, step.event(model).unwrap_or(""));
}

#[inline]
pub(super) fn begin_row(out: &mut Vec<u8>, case: &Case, index: usize) {
    out.push_integer(case.id);
    out.push(b',');
    out.push_integer(index + 1);
}

/// Writes a comma and `value`: a scalar as in JSON but without quotes, and a collection as JSON.
pub(super) fn write_value_cell(out: &mut Vec<u8>, value: ValueDisplay) {
    match value.value {
        Value::String(text) => write_text_cell(out, text),
        Value::Variant(_) => write_text_cell(out, value.variant_name().unwrap_or("")),
        Value::Tuple(_) | Value::List(_) | Value::Map(_) => {
            write_text_cell(out, &serde_json::to_string(&value).unwrap_or_default());
        }
        _ => {
            out.push(b',');
            out.push_json(&value);
        }
    }
}

/// Writes a comma and `text`, escaped and quoted if necessary.
pub(super) fn write_text_cell(out: &mut Vec<u8>, text: &str) {
    let text = escape_formula_cell(text);
    out.push(b',');
    if text.contains([',', ';', '"', '\t', '\r', '\n']) {
        out.push_text(&format!("\"{}\"", text.replace('"', "\"\"")));
    } else {
        out.push_text(&text);
    }
}

/// Prevents formula injection: prefixes an apostrophe to text that a spreadsheet could evaluate.
/// Text that starts with an apostrophe gets one too, so that the escaping is reversible.
fn escape_formula_cell(text: &str) -> Cow<'_, str> {
    if text.starts_with(['\'', '\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
    {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

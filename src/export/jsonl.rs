//! Prints each test as one line of JSON, which [`crate::export::saved_test`] can read.

use super::fragment_cache::{BufferExt, FragmentCache};
use super::saved_test::list_given_variables;
use super::{Exporter, Provenance};
use crate::generate::Case;
use crate::interp::{Machine, NamedValue, Program, Step, StepDetail, Trace};
use crate::ir::*;
use serde::Serialize;

#[derive(Clone)]
pub struct JsonlPrinter<'m> {
    model: &'m Model,
    is_timed: bool,
    /// The [`Provenance`] of the tests as a JSON object, without its braces.
    provenance: Vec<u8>,
    /// Indexed by `RootId`: the key `variables`, or nothing. Empty if no use case assigns any.
    given_variables: Vec<Vec<u8>>,
    /// Indexed by `TransitionId`: the JSON of a step, up to and including its event.
    step_prefixes: FragmentCache,
    /// Indexed by `ClassId`: the key and value in `classes`.
    classes: FragmentCache,
}

impl<'m> JsonlPrinter<'m> {
    pub fn new(model: &'m Model, provenance: &Provenance) -> JsonlPrinter<'m> {
        JsonlPrinter {
            model,
            is_timed: model.is_timed(),
            provenance: format_keys(provenance),
            given_variables: format_given_variables(model),
            step_prefixes: FragmentCache::new(model.transitions.len()),
            classes: FragmentCache::new(model.classes.len()),
        }
    }

    /// Appends the line of `case` to `out`.
    pub fn print(&mut self, case: &Case, out: &mut Vec<u8>) {
        self.print_with_fields(case, &serde_json::Map::new(), out);
    }

    /// Like [`JsonlPrinter::print`], with `extra_fields` before the steps.
    pub fn print_with_fields(
        &mut self,
        case: &Case,
        extra_fields: &serde_json::Map<String, serde_json::Value>,
        out: &mut Vec<u8>,
    ) {
        let model = self.model;
        out.push_text("{\"id\":");
        out.push_integer(case.id);
        out.push(b',');
        out.extend_from_slice(&self.provenance);
        if let Some(use_case) = &model[case.test.root()].use_case {
            write_use_case(use_case, out);
            let variables = self.given_variables.get(case.test.root().index());
            out.extend(variables.into_iter().flatten());
        }
        if case.is_truncated {
            write_field(out, "cut", &true);
        }
        case.probability
            .iter()
            .for_each(|probability| write_field(out, "probability", probability));
        extra_fields.iter().for_each(|(key, value)| write_field(out, key, value));
        out.push_text(",\"steps\":[");
        let mut now = 0;
        for step in case.test.steps() {
            match step.details.first() {
                Some(&StepDetail::From(from)) => {
                    write_step_prefix(model, step.transition, from, out)
                }
                _ => self.step_prefixes.append(step.transition.index(), out, |out| {
                    write_step_prefix(model, step.transition, step.source_state(model), out)
                }),
            }
            if self.is_timed {
                now += step.wait().unwrap_or(0);
                out.push_text(",\"time_ms\":");
                out.push_json(&Value::Duration(now).display(&Type::Duration));
            }
            if !step.details.is_empty() {
                self.write_details(step, out);
            }
            out.push_text("},");
        }
        out.pop_if(|last| *last == b',');
        out.push_text("]}\n");
    }

    fn write_details(&mut self, step: Step, out: &mut Vec<u8>) {
        let model = self.model;
        if let Some(wait) = step.wait() {
            out.push_text(",\"after_ms\":");
            out.push_json(&Value::Duration(wait).display(&Type::Duration));
        }
        write_nonempty_collection(
            out,
            ",\"inputs\":{",
            step.inputs(model),
            b'}',
            write_named_value,
        );
        write_nonempty_collection(
            out,
            ",\"observed\":{",
            step.observed(model),
            b'}',
            write_named_value,
        );
        let significant_classes = step
            .classes()
            .filter(|&class| model[class].is_named || model.part_of(class).classes.len() > 1);
        write_nonempty_collection(
            out,
            ",\"classes\":{",
            significant_classes,
            b'}',
            |out, class| {
                self.classes.append(class.index(), out, |out| {
                    write_key_value(out, &model.part_of(class).name, model[class].name.as_str())
                });
            },
        );
        write_nonempty_collection(
            out,
            ",\"outputs\":{",
            step.outputs(model),
            b'}',
            write_named_value,
        );
        write_nonempty_collection(
            out,
            ",\"expect\":[",
            step.expectations(),
            b']',
            |out, (id, _)| out.push_json(&model[id].text),
        );
        write_nonempty_collection(
            out,
            ",\"also\":[",
            step.synchronized_transitions(),
            b']',
            |out, (transition, from)| {
                write_step_prefix(model, transition, from, out);
                out.push(b'}');
            },
        );
    }
}

impl Exporter for JsonlPrinter<'_> {
    fn set_provenance(&mut self, provenance: &Provenance) {
        self.provenance = format_keys(provenance);
    }

    fn write_test(&mut self, case: &Case, buffers: &mut [Vec<u8>]) {
        self.print(case, &mut buffers[0]);
    }

    fn clone_boxed(&self) -> Box<dyn Exporter + '_> {
        Box::new(self.clone())
    }
}

fn format_keys(provenance: &Provenance) -> Vec<u8> {
    let mut object = Vec::new();
    object.push_json(provenance);
    object[1..object.len() - 1].to_vec()
}

/// Formats the values that each use case's `given` assigns, indexed by `RootId`. The values are
/// saved only if the text of `given` does not state them literally, as in `balance = LIMIT`, so
/// that changing `LIMIT` makes the test obsolete.
fn format_given_variables(model: &Model) -> Vec<Vec<u8>> {
    let mut use_cases = model.roots.iter().flat_map(|root| &root.use_case);
    if use_cases.all(|use_case| use_case.setup.is_none()) {
        return Vec::new();
    }
    let program = Program::new(model);
    let mut machine = Machine::new(&program, &model.default_profile);
    let format_root = |root: RootId| {
        let mut out = Vec::new();
        if machine.start(root, &mut Trace::default()).is_err() {
            return out;
        }
        let variables = list_given_variables(&machine, root);
        let values = variables
            .iter()
            .map(|(variable, value)| (&*variable.name, value.display(&variable.ty)));
        let assignments =
            Vec::from_iter(values.clone().map(|(name, value)| format!("{name} = {value}")));
        let mut given = model[root].use_case.iter().flat_map(|use_case| &use_case.given);
        if !given.any(|text| *text == assignments.join("; ")) {
            write_nonempty_collection(
                &mut out,
                ",\"variables\":{",
                values,
                b'}',
                write_named_value,
            );
        }
        out
    };
    model.root_ids().map(format_root).collect()
}

fn write_use_case(use_case: &UseCase, out: &mut Vec<u8>) {
    write_field(out, "usecase", use_case.name.as_str());
    write_nonempty_collection(out, ",\"given\":[", use_case.given.iter(), b']', |out, given| {
        out.push_json(given)
    });
    write_nonempty_collection(
        out,
        ",\"ensures\":[",
        use_case.ensures.iter(),
        b']',
        |out, ensures| out.push_json(&ensures.text),
    );
    if let Some(micros) = use_case.within {
        write_field(out, "within_ms", &Value::Duration(micros).display(&Type::Duration));
    }
    write_field(out, "pass_rule", &super::text::format_pass_rule(use_case));
}

fn write_step_prefix(model: &Model, transition: TransitionId, from: StateId, out: &mut Vec<u8>) {
    out.push_text("{\"transition\":");
    out.push_integer(transition.0);
    write_field(out, "from", &model.state_name(from));
    write_field(out, "to", &model.state_name(model[transition].target));
    if let Some(event) = model.event_name(model[transition].choice) {
        write_field(out, "event", event);
    }
}

fn write_field(out: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) {
    out.push(b',');
    write_key_value(out, key, value);
}

fn write_named_value(out: &mut Vec<u8>, (name, value): NamedValue) {
    write_key_value(out, name, &value);
}

#[inline]
fn write_key_value(out: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) {
    out.push_json(key);
    out.push(b':');
    out.push_json(value);
}

/// Writes `open`, the comma-separated `items` and `close`, or nothing if there are no items.
#[inline]
fn write_nonempty_collection<T>(
    out: &mut Vec<u8>,
    open: &str,
    items: impl Iterator<Item = T>,
    close: u8,
    mut write_item: impl FnMut(&mut Vec<u8>, T),
) {
    let start = out.len();
    for item in items {
        out.push_text(if out.len() == start { open } else { "," });
        write_item(out, item);
    }
    if out.len() > start {
        out.push(close);
    }
}

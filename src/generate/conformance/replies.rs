//! The output alphabet of a model's Mealy machine: the outputs that a reply has to contain.

use crate::ir::*;

/// The expected outputs of one reply, sorted by name. The test oracle accepts any value, or none,
/// for an output that is not among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ExpectedReply(Vec<(VariableId, Value)>);

impl ExpectedReply {
    /// Expects `value` for `output`, instead of any earlier value under the same name.
    pub fn set_output(&mut self, model: &Model, output: VariableId, value: Value) {
        match self.find_output(model, output) {
            Ok(index) => self.0[index] = (output, value),
            Err(index) => self.0.insert(index, (output, value)),
        }
    }

    /// Adds the outputs of a `later` step, which replace those of the same name.
    pub fn update(&mut self, model: &Model, later: &ExpectedReply) {
        later.0.iter().for_each(|(output, value)| self.set_output(model, *output, value.clone()));
    }

    /// Returns `true` only if no reply can satisfy both `self` and `other`.
    pub fn conflicts_with(&self, model: &Model, other: &ExpectedReply) -> bool {
        self.0.iter().any(|(output, value)| {
            other.find_output(model, *output).is_ok_and(|index| {
                let (other_output, other_value) = &other.0[index];
                are_disjoint(&model[*output], value, &model[*other_output], other_value)
            })
        })
    }

    pub fn format(&self, model: &Model) -> String {
        let outputs = self.0.iter().map(|(output, value)| {
            let Variable { name, ty, .. } = &model[*output];
            format!("`{name} = {}`", value.display(ty).to_truncated_string())
        });
        match self.0.is_empty() {
            true => "no output".to_owned(),
            false => outputs.collect::<Vec<_>>().join(" and "),
        }
    }

    fn find_output(&self, model: &Model, output: VariableId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&&model[output].name, |(other, _)| &model[*other].name)
    }
}

/// Returns `true` only if no value is accepted for both expected values. It returns `false` for
/// outputs of different types, and for collections with a tolerance.
fn are_disjoint(
    first: &Variable,
    first_value: &Value,
    second: &Variable,
    second_value: &Value,
) -> bool {
    if first.ty != second.ty {
        return false;
    }
    if first.tolerance.is_none() && second.tolerance.is_none() {
        return !first_value.equals(second_value);
    }
    let tolerances = first.tolerance.iter().chain(&second.tolerance);
    let tolerance: f64 = tolerances.filter_map(Value::as_f64).map(f64::abs).sum();
    first_value.as_f64().zip(second_value.as_f64()).is_some_and(|(a, b)| {
        let rounding_error = 8.0 * f64::EPSILON * (a.abs() + b.abs() + tolerance);
        (a - b).abs() > tolerance + rounding_error
    })
}

/// Maps each output to the first output with the same name, type and tolerance, and any other
/// variable to itself. The instances of a sub-model have separate variables for one output of the
/// system.
pub(super) fn list_canonical_outputs(model: &Model) -> Vec<VariableId> {
    let mut distinct: Vec<VariableId> = Vec::new();
    let find_canonical = |id: VariableId| {
        let get_key = |id: VariableId| (&model[id].name, &model[id].ty, &model[id].tolerance);
        if model[id].role != VariableRole::Output {
            return id;
        }
        distinct.iter().copied().find(|&other| get_key(other) == get_key(id)).unwrap_or_else(|| {
            distinct.push(id);
            id
        })
    };
    model.variable_ids().map(find_canonical).collect()
}

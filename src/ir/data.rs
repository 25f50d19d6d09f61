//! Variables, input distributions, and the stimuli of events.

use super::*;
use crate::source::Span;
use compact_str::CompactString;

#[derive(Clone, Debug)]
pub struct Variable {
    /// The unqualified name; see [`Model::variable_name`].
    pub name: CompactString,
    pub role: VariableRole,
    pub ty: Type,
    /// The declaring instance; `None` for a variable that all instances share.
    pub instance: Option<InstanceId>,
    /// The initializer. If `None`, the checker guarantees that every read follows an assignment.
    pub initial: Option<Expr>,
    /// `None` for an `observed` variable that gets a unique placeholder, and for a variable that is
    /// never drawn.
    pub distribution: Option<Distribution>,
    /// The comparison tolerance of an output: an `int`, `float` or duration, which applies to every
    /// number of that type in the output.
    pub tolerance: Option<Value>,
    /// `true` for a `held` output, whose last value is also expected at every later step.
    pub is_held: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableRole {
    Var,
    Input,
    Output,
    Observed,
}

#[derive(Clone, Debug)]
pub struct Distribution {
    /// In drawing order. Exactly one part, unless a record has a distribution for each field.
    pub parts: Vec<InputPart>,
    /// For a record that is drawn field by field, the expression that builds it from the parts'
    /// locals.
    pub constructor: Option<Expr>,
}

/// A value that is sampled as a unit: an entire input, or one field of an input.
#[derive(Clone, Debug)]
pub struct InputPart {
    /// `amount`, or `air.speed` for a field.
    pub name: CompactString,
    /// The field indices that lead from the entire input to this part.
    pub field_path: Vec<usize>,
    /// The local that stores a field's value for [`Distribution::constructor`] and for the bounds
    /// of later fields.
    pub local: Option<LocalId>,
    pub classes: IdRange<ClassId>,
}

/// An equivalence class of an [`InputPart`].
#[derive(Clone, Debug)]
pub struct Class {
    /// Unique within the part. An unnamed class is named after its value: `Card`, `true`, `milk`,
    /// `0..10`.
    pub name: CompactString,
    pub is_named: bool,
    pub variable: VariableId,
    /// An index into the parts of `variable`.
    pub part: usize,
    pub sample: SampleSpec,
    pub span: Span,
}

/// Specifies how a value is sampled. Intervals are of `int`, `float` or duration. The parameters of
/// a normal or exponential distribution are durations for a duration, and floats otherwise.
#[derive(Clone, Debug)]
pub enum SampleSpec {
    Value(Expr),
    Uniform(Interval),
    Normal {
        /// The result type. An `int` or a duration is rounded to the nearest value.
        ty: Type,
        mean: Expr,
        deviation: Expr,
        bounds: Option<Interval>,
    },
    Exponential {
        ty: Type,
        mean: Expr,
        bounds: Option<Interval>,
    },
    /// An item of a list, or a key of a map.
    OneOf(Expr),
}

#[derive(Clone, Debug)]
pub struct Interval {
    pub low: Expr,
    pub high: Expr,
    pub is_inclusive: bool,
}

#[derive(Clone, Debug)]
pub enum Stimulus {
    /// `after …`
    Wait(Box<SampleSpec>),
    Draw(Draw),
    Compute(CompactString, Expr),
    Observe(Draw),
}

#[derive(Clone, Debug)]
pub struct Draw {
    pub variable: VariableId,
    /// `x { low @ 10%, high }`: a part with classes in this list is drawn only from them, with
    /// these probabilities under every profile.
    pub class_overrides: Vec<(ClassId, f64)>,
    pub span: Span,
}

/// An `expect` statement. All the instances of a model share it.
#[derive(Clone, Debug)]
pub struct Expectation {
    /// The text of the condition, for the tester.
    pub text: String,
    pub covers: Vec<RequirementId>,
    pub span: Span,
}

impl Stimulus {
    /// Returns the draw of an input or observed value; `None` for other stimuli.
    pub fn draw(&self) -> Option<&Draw> {
        match self {
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => Some(draw),
            Stimulus::Wait(_) | Stimulus::Compute(..) => None,
        }
    }

    /// Returns the expressions that the stimulus may evaluate, except constant class parameters.
    pub fn expressions<'a>(&'a self, model: &'a Model) -> Vec<&'a Expr> {
        match self {
            Stimulus::Wait(sample) => sample.expressions().collect(),
            Stimulus::Compute(_, value) => vec![value],
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => draw
                .possible_classes(model)
                .flat_map(|class| model[class].sample.expressions())
                .filter(|expr| expr.as_constant().is_none())
                .collect(),
        }
    }
}

impl InputPart {
    /// Returns this part of `input_value`, the value of the entire input.
    pub fn project<'v>(&self, input_value: &'v Value) -> Option<&'v Value> {
        self.field_path.iter().try_fold(input_value, |value, &field| value.items().get(field))
    }
}

impl Draw {
    /// Returns the classes that the draw may select, for all parts of the variable.
    pub fn possible_classes<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = ClassId> + 'a {
        let parts = model[self.variable].parts().iter();
        let classes = parts.flat_map(|part| self.classes(part, &model.default_profile));
        classes.map(|(class, _)| class)
    }

    /// Returns the classes that `part` is drawn from, with their probabilities.
    #[inline]
    pub fn classes<'a>(
        &'a self,
        part: &'a InputPart,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (ClassId, f64)> + 'a {
        let overrides = self
            .class_overrides
            .iter()
            .copied()
            .filter(|(class, _)| part.classes.range().contains(&class.index()));
        let profile_probabilities = if overrides.clone().next().is_some() {
            &[]
        } else {
            &profile.classes[part.classes.range()]
        };
        overrides.chain(part.classes.iter().zip(profile_probabilities.iter().copied()))
    }
}

impl Variable {
    /// Returns `true` if, without a system under test, the variable gets a placeholder: a value
    /// that is unique within the test.
    pub fn needs_placeholder(&self) -> bool {
        self.role == VariableRole::Observed && self.distribution.is_none()
    }

    pub fn parts(&self) -> &[InputPart] {
        self.distribution.as_ref().map_or(&[], |distribution| &distribution.parts)
    }
}

impl SampleSpec {
    /// Returns the interval that the value is drawn from or truncated to.
    pub fn interval(&self) -> Option<&Interval> {
        match self {
            SampleSpec::Uniform(interval) => Some(interval),
            SampleSpec::Normal { bounds, .. } | SampleSpec::Exponential { bounds, .. } => {
                bounds.as_ref()
            }
            SampleSpec::Value(_) | SampleSpec::OneOf(_) => None,
        }
    }

    pub(crate) fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let (parameters, interval) = match self {
            SampleSpec::Value(value) | SampleSpec::OneOf(value) => ([Some(value), None], None),
            SampleSpec::Uniform(interval) => ([None, None], Some(interval)),
            SampleSpec::Normal { mean, deviation, bounds, .. } => {
                ([Some(mean), Some(deviation)], bounds.as_mut())
            }
            SampleSpec::Exponential { mean, bounds, .. } => ([Some(mean), None], bounds.as_mut()),
        };
        let bounds =
            interval.into_iter().flat_map(|interval| [&mut interval.low, &mut interval.high]);
        parameters.into_iter().flatten().chain(bounds)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let parameters = match self {
            SampleSpec::Value(value) | SampleSpec::OneOf(value) => [Some(value), None],
            SampleSpec::Uniform(_) => [None, None],
            SampleSpec::Normal { mean, deviation, .. } => [Some(mean), Some(deviation)],
            SampleSpec::Exponential { mean, .. } => [Some(mean), None],
        };
        let bounds = self.interval().into_iter();
        parameters
            .into_iter()
            .flatten()
            .chain(bounds.flat_map(|interval| [&interval.low, &interval.high]))
    }
}

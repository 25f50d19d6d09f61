//! The coverage items of a model, and their kinds.

use crate::interp::Trace;
use crate::ir::*;
use crate::source::Span;
use enum_map::Enum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CoverageItem {
    State(StateId),
    Transition(TransitionId),
    Requirement(RequirementId),
    /// A class of an input that some transition draws from.
    Class(ClassId),
    /// The minimum or, if `is_max`, the maximum value of the interval of such a class.
    Boundary {
        class: ClassId,
        is_max: bool,
    },
    /// Two consecutive transitions of one region.
    Pair(TransitionId, TransitionId),
    /// One value of one condition of a guard, at which that condition decides the guard.
    Mcdc(ProbeId),
    /// Classes of several inputs of one event.
    Combination(CombinationId),
    /// The condition of a goal `holds`.
    Holds(ProbeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum CoverageKind {
    States,
    Transitions,
    Requirements,
    Classes,
    Boundaries,
    Pairs,
    Mcdc,
    Combinations,
    Holds,
}

impl CoverageKind {
    pub const ALL: [CoverageKind; 9] = [
        CoverageKind::States,
        CoverageKind::Transitions,
        CoverageKind::Requirements,
        CoverageKind::Classes,
        CoverageKind::Boundaries,
        CoverageKind::Pairs,
        CoverageKind::Mcdc,
        CoverageKind::Combinations,
        CoverageKind::Holds,
    ];

    /// Returns the name that `--until` accepts.
    pub fn name(self) -> &'static str {
        [
            "states",
            "transitions",
            "requirements",
            "classes",
            "boundaries",
            "pairs",
            "mcdc",
            "combinations",
            "holds",
        ][self as usize]
    }

    /// Returns what a message calls the items of this kind.
    pub fn plural_noun(self) -> &'static str {
        match self {
            CoverageKind::Mcdc => "MC/DC outcomes",
            CoverageKind::Holds => "goal conditions",
            _ => self.name(),
        }
    }

    /// Returns `true` if a model has items of this kind only when its goal asks for them.
    pub fn needs_instrumentation(self) -> bool {
        matches!(self, CoverageKind::Mcdc | CoverageKind::Combinations | CoverageKind::Holds)
    }
}

impl CoverageItem {
    pub(crate) fn from_probe(id: ProbeId, probe: &Probe) -> CoverageItem {
        match probe.kind {
            ProbeKind::Holds => CoverageItem::Holds(id),
            ProbeKind::Mcdc => CoverageItem::Mcdc(id),
        }
    }

    /// Returns the items of the probes that `test` has hit. There are none if the probes of `model`
    /// were removed after the test was generated.
    pub(crate) fn list_probe_items(
        model: &Model,
        test: &Trace,
    ) -> impl Iterator<Item = CoverageItem> {
        let probes = &model.instrumentation.probes;
        (test.list_probe_hits())
            .filter_map(|id| Some(CoverageItem::from_probe(id, probes.get(id.0 as usize)?)))
    }

    pub(crate) fn probe(self) -> Option<ProbeId> {
        match self {
            CoverageItem::Mcdc(id) | CoverageItem::Holds(id) => Some(id),
            _ => None,
        }
    }

    pub fn kind(self) -> CoverageKind {
        match self {
            CoverageItem::State(_) => CoverageKind::States,
            CoverageItem::Transition(_) => CoverageKind::Transitions,
            CoverageItem::Requirement(_) => CoverageKind::Requirements,
            CoverageItem::Class(_) => CoverageKind::Classes,
            CoverageItem::Boundary { .. } => CoverageKind::Boundaries,
            CoverageItem::Pair(..) => CoverageKind::Pairs,
            CoverageItem::Mcdc(_) => CoverageKind::Mcdc,
            CoverageItem::Combination(_) => CoverageKind::Combinations,
            CoverageItem::Holds(_) => CoverageKind::Holds,
        }
    }

    pub fn format_name(self, model: &Model) -> String {
        let class_name =
            |id: ClassId| format!("class {} of {}", model[id].name, model.input_name(id));
        match self {
            CoverageItem::State(state) => format!("state {}", model.state_name(state)),
            CoverageItem::Transition(transition) => model.transition_name(transition),
            CoverageItem::Requirement(requirement) => format!("requirement {}", model[requirement]),
            CoverageItem::Class(class) => class_name(class),
            CoverageItem::Boundary { class, is_max: false } => {
                format!("the minimum value of {}", class_name(class))
            }
            CoverageItem::Boundary { class, is_max: true } => {
                format!("the maximum value of {}", class_name(class))
            }
            CoverageItem::Pair(first, second) => {
                format!("{}, then {}", model.transition_name(first), model.transition_name(second))
            }
            CoverageItem::Mcdc(id) | CoverageItem::Holds(id) => {
                model.instrumentation.probe(id).name.clone()
            }
            CoverageItem::Combination(_) => {
                let Combination { event, classes } =
                    &model.instrumentation.list_combinations()[self.index()];
                let format_class =
                    |&id: &ClassId| format!("{}: {}", model.input_name(id), model[id].name);
                let classes: Vec<String> = classes.iter().map(format_class).collect();
                format!("{}({})", model[*event], classes.join(", "))
            }
        }
    }

    pub fn span(self, model: &Model) -> Span {
        match self {
            CoverageItem::State(state) => model[state].span,
            CoverageItem::Transition(transition) | CoverageItem::Pair(_, transition) => {
                model[transition].span
            }
            CoverageItem::Class(class) | CoverageItem::Boundary { class, .. } => model[class].span,
            CoverageItem::Requirement(_) => Span::DUMMY,
            CoverageItem::Mcdc(id) | CoverageItem::Holds(id) => {
                model.instrumentation.probe(id).span
            }
            CoverageItem::Combination(_) => {
                model[model.instrumentation.list_combinations()[self.index()].classes[0]].span
            }
        }
    }

    /// Returns the item's index among the items of its kind. It is not unique for pairs.
    pub(super) fn index(self) -> usize {
        match self {
            CoverageItem::State(id) => id.index(),
            CoverageItem::Transition(id) | CoverageItem::Pair(id, _) => id.index(),
            CoverageItem::Requirement(id) => id.index(),
            CoverageItem::Class(id) => id.index(),
            CoverageItem::Boundary { class, is_max } => 2 * class.index() + usize::from(is_max),
            CoverageItem::Mcdc(ProbeId(index))
            | CoverageItem::Holds(ProbeId(index))
            | CoverageItem::Combination(CombinationId(index)) => index as usize,
        }
    }
}

/// Returns `true` if the minimum or, if `is_max`, the maximum of the interval of `class` is a
/// coverage item. The omitted bound of `normal(…) in 0..` is stored as the limit of the type, and
/// is not an item.
pub(crate) fn has_boundary(class: &Class, is_max: bool) -> bool {
    let Some(interval) = class.sample.interval() else {
        return false;
    };
    let end = if is_max { &interval.high } else { &interval.low };
    let is_type_limit = match end.as_constant() {
        Some(Value::Float(number)) => number.abs() == f64::MAX,
        Some(value) => matches!(value.as_i64(), Some(i64::MIN | i64::MAX)),
        None => false,
    };
    match class.sample {
        SampleSpec::Uniform(_) => true,
        SampleSpec::Exponential { .. } if !is_max => true,
        _ => !is_type_limit,
    }
}

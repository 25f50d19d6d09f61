//! Finds the control-relevant variables: the backward slice of the guards, by a flow-insensitive
//! dependence analysis. Other variables must not distinguish configurations, because one counter
//! that no guard reads would make the state space infinite.

use super::error_sites::{ErrorDependence, ErrorSites};
use super::{effects, liveness};
use crate::graph::Adjacency;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// The future behavior that two configurations must share to be merged into one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The results of all guards. One configuration may still have a runtime error that the other
    /// lacks.
    Guards,
    /// The results of all guards, and the runtime errors.
    RuntimeErrors,
}

pub struct Relevance {
    /// Indexed by slot and then, for [`Precision::Guards`], by the other nodes of
    /// [`DependenceGraph`].
    relevant: Vec<bool>,
    /// Indexed by slot.
    uses: Vec<ValueUse>,
    /// The live slots of each state. `None` if no slot is relevant or the lists would be too long.
    live: Option<Adjacency<VariableSlot>>,
    relevant_slots: Vec<VariableSlot>,
    /// Whether the results of the model's probes are preserved too.
    pub includes_probes: bool,
}

/// How the relevant code uses the value of a slot.
#[derive(Clone, PartialEq)]
enum ValueUse {
    /// The value is only compared with these constants, which are sorted.
    Compared(Vec<Value>),
    /// The value is only compared with constants up to this one, and only grows until it is
    /// reassigned.
    Counter(i64),
    Any,
}

impl Relevance {
    pub fn new(model: &Model, precision: Precision) -> Relevance {
        match precision {
            Precision::Guards => Relevance::from_error_sites(model, &ErrorSites::default()),
            Precision::RuntimeErrors => {
                let read = find_all_read_slots(model);
                let uses = vec![ValueUse::Any; read.len()];
                Relevance::with_liveness(model, read, uses)
            }
        }
    }

    /// Like [`Relevance::new`], plus the variables that decide whether a probe is hit.
    pub(crate) fn with_probes(model: &Model, precision: Precision) -> Relevance {
        let checks = || model.instrumentation.list_holds_checks();
        let mut slots_by_site: FxHashMap<ProbeSite, Vec<VariableSlot>> = FxHashMap::default();
        for check in checks() {
            let slots = effects::find_read_slots(model, &check.condition);
            slots_by_site.entry(check.site).or_default().extend(slots);
        }
        let mut relevance = match precision {
            Precision::Guards => {
                let sites = ErrorSites::default();
                let mut graph = DependenceGraph::from_model(model, &sites);
                for check in checks() {
                    graph.visit(&check.condition, Some(graph.path_node()), None);
                }
                graph.solve()
            }
            Precision::RuntimeErrors => {
                let mut read = find_all_read_slots(model);
                slots_by_site.values().flatten().for_each(|&slot| read[slot as usize] = true);
                let uses = vec![ValueUse::Any; read.len()];
                Relevance::with_liveness(model, read, uses)
            }
        };
        relevance.live = relevance.live.map(|live| {
            let mut entries = Vec::new();
            for state in model.state_ids() {
                let instances = model.enclosing_instances(model[state].instance);
                let probed = instances.filter_map(|id| slots_by_site.get(&ProbeSite::Instance(id)));
                let slots = live[state.0].iter().chain(probed.flatten());
                entries.extend(slots.map(|&slot| (state.0, slot)));
            }
            entries.sort_unstable();
            entries.dedup();
            Adjacency::new(model.states.len(), entries.iter().copied())
        });
        Relevance { includes_probes: true, ..relevance }
    }

    /// Like [`Precision::Guards`], plus the variables that decide whether one of `sites` has a
    /// runtime error.
    pub(crate) fn from_error_sites(model: &Model, sites: &ErrorSites) -> Relevance {
        DependenceGraph::from_model(model, sites).solve()
    }

    /// Finds the variables that can affect a guard or one of `extra_exprs`, ignoring requirement
    /// coverage.
    pub fn from_guards<'m>(model: &'m Model, extra_exprs: &[&'m Expr]) -> Relevance {
        let sites = ErrorSites::default();
        let mut graph = DependenceGraph::from_model(model, &sites);
        extra_exprs.iter().for_each(|expr| graph.visit(expr, Some(graph.path_node()), None));
        graph.requirement_controls.clear();
        graph.solve()
    }

    fn with_liveness(model: &Model, relevant: Vec<bool>, uses: Vec<ValueUse>) -> Relevance {
        Relevance {
            live: liveness::compute_live_slots(model, &relevant[..uses.len()]),
            relevant_slots: (0..uses.len() as VariableSlot)
                .filter(|&slot| relevant[slot as usize])
                .collect(),
            relevant,
            uses,
            includes_probes: false,
        }
    }

    /// Whether `other` has the same relevant variables, and distinguishes the same values of each.
    pub(crate) fn has_same_uses(&self, other: &Relevance) -> bool {
        self.relevant_slots == other.relevant_slots && self.uses == other.uses
    }

    pub fn is_relevant(&self, slot: VariableSlot) -> bool {
        self.relevant[slot as usize]
    }

    pub fn is_local_relevant(&self, local: LocalId) -> bool {
        self.relevant.get(self.uses.len() + 1 + local.index()) != Some(&false)
    }

    /// Returns a relevant observed variable that gets placeholder values, if there is one.
    pub fn find_placeholder_variable(&self, model: &Model) -> Option<VariableId> {
        let variables = self.relevant_slots.iter().filter(|&&slot| slot != model.clock_slot());
        variables.map(|&slot| VariableId(slot)).find(|&id| model[id].needs_placeholder())
    }

    /// The relevant slots that are live in `state`.
    pub fn live_at(&self, state: StateId) -> &[VariableSlot] {
        self.live.as_ref().map_or(&self.relevant_slots, |live| &live[state.0])
    }

    /// The constants that `slot` is compared with, or `None` if it has other uses. Two values that
    /// compare alike with every breakpoint are equivalent.
    pub fn breakpoints(&self, slot: VariableSlot) -> Option<&[Value]> {
        match &self.uses[slot as usize] {
            ValueUse::Compared(breakpoints) => Some(breakpoints),
            ValueUse::Counter(_) | ValueUse::Any => None,
        }
    }

    /// The bound above which all values of a counter are equivalent. `None` if `slot` is not a
    /// counter.
    pub fn saturation_bound(&self, slot: VariableSlot) -> Option<i64> {
        match self.uses[slot as usize] {
            ValueUse::Counter(bound) => Some(bound),
            ValueUse::Compared(_) | ValueUse::Any => None,
        }
    }

    /// Returns [`Relevance::live_at`] for every state. `None` if every relevant slot counts as live
    /// everywhere.
    pub fn into_live(self) -> Option<Adjacency<VariableSlot>> {
        self.live
    }
}

/// Returns, for each slot, whether an expression reads it. In a model with several regions, every
/// slot counts as read.
fn find_all_read_slots(model: &Model) -> Vec<bool> {
    let mut read = vec![model.regions.len() > 1; model.variables.len() + 1];
    for slot in model.expressions().flat_map(|expr| effects::find_read_slots(model, expr)) {
        read[slot as usize] = true;
    }
    read
}

/// The data and control dependencies of a model, ignoring the order of steps. The nodes are the
/// variable slots, one node for the test's path, the locals, and one for each statement and
/// condition.
struct DependenceGraph<'m> {
    model: &'m Model,
    sites: &'m ErrorSites,
    /// Indexed by function: whether it, or a function that it calls, contains one of `sites`.
    has_site: Vec<bool>,
    node_count: u32,
    dependencies: Vec<Dependency<'m>>,
    /// The nodes that decide whether an `expect` that covers a requirement runs.
    requirement_controls: Vec<u32>,
    /// The variable and step of each `variable += step`. The variable's dependency on itself is not
    /// in `dependencies`.
    increments: Vec<(VariableId, &'m Expr)>,
    /// The nodes to which an action or another region may assign anything but a nonnegative
    /// constant.
    arbitrarily_assigned: FxHashSet<u32>,
}

struct Dependency<'m> {
    from: u32,
    to: u32,
    /// `Some` if `to` depends only on how `from` compares with this constant.
    breakpoint: Option<&'m Value>,
}

impl<'m> DependenceGraph<'m> {
    fn from_model(model: &'m Model, sites: &'m ErrorSites) -> DependenceGraph<'m> {
        let mut graph = DependenceGraph {
            model,
            sites,
            has_site: sites.find_in_functions(model),
            node_count: model.clock_slot() + 2 + model.locals.len() as u32,
            dependencies: Vec::new(),
            requirement_controls: Vec::new(),
            increments: Vec::new(),
            arbitrarily_assigned: FxHashSet::default(),
        };
        let conditions = model.choices.iter().flat_map(Choice::conditions);
        for guard in conditions.chain(model.transitions.iter().filter_map(Transition::guard)) {
            graph.visit(guard, Some(graph.path_node()), None);
        }
        let hooks = model.all_hooks().flat_map(|hooks| hooks.entry.iter().chain(&hooks.exit));
        let use_cases = model.roots.iter().flat_map(|root| &root.use_case);
        let actions = model.transitions.iter().filter_map(Transition::action);
        for action in actions.chain(hooks).chain(use_cases.flat_map(|case| &case.setup)) {
            graph.visit(action, None, None);
        }
        for id in model.variable_ids() {
            let classes = model[id].parts().iter().flat_map(|part| part.classes.iter());
            let bounds = classes.flat_map(|class| model[class].sample.expressions());
            for expr in bounds.chain(&model[id].initial) {
                graph.visit(expr, Some(id.0), None);
            }
        }
        graph.add_stimuli();
        if !sites.is_empty() {
            graph.add_site_sources();
        }
        graph
    }

    /// Adds the dependencies that only an error site can make relevant: those of invariants and
    /// computed arguments, and that of each local that stores a drawn field on the field's
    /// variable.
    fn add_site_sources(&mut self) {
        let model = self.model;
        let stimuli = model.choices.iter().flat_map(Choice::stimuli);
        let computed = stimuli.filter_map(|stimulus| match stimulus {
            Stimulus::Compute(_, value) => Some(value),
            _ => None,
        });
        for expr in computed.chain(model.all_hooks().flat_map(|hooks| &hooks.invariants)) {
            self.visit(expr, None, None);
        }
        for id in model.variable_ids() {
            for local in model[id].parts().iter().filter_map(|part| part.local) {
                self.add_dependency(Some(id.0), Some(self.local_node(local)));
            }
        }
    }

    /// If `expr` is an error site, makes its operands and `control` relevant. Returns the node that
    /// the value of `expr` flows into, which is otherwise `into`.
    fn connect_error_site(
        &mut self,
        expr: &Expr,
        into: Option<u32>,
        control: Option<u32>,
    ) -> Option<u32> {
        let dependence = match expr.kind {
            ExprKind::Call(id, _) if self.has_site[id.index()] => Some(ErrorDependence::Value),
            _ => self.sites.get(expr.span),
        };
        let Some(dependence) = dependence else {
            return into;
        };
        let path_node = self.path_node();
        self.add_dependency(control, Some(path_node));
        if let (ErrorDependence::IsZero, ExprKind::Variable(id)) = (dependence, &expr.kind) {
            let breakpoint = Some(match expr.ty {
                Type::Float => &Value::Float(0.0),
                Type::Duration => &Value::Duration(0),
                _ => &Value::Int(0),
            });
            self.dependencies.push(Dependency { from: id.0, to: path_node, breakpoint });
            return into;
        }
        let site = Some(self.add_node());
        self.add_dependency(site, Some(path_node));
        self.add_dependency(site, into);
        site
    }

    /// Adds the dependencies of the clock on delays, and between the event parameters of the same
    /// name that regions pass to each other.
    fn add_stimuli(&mut self) {
        let model = self.model;
        let mut senders: FxHashMap<&str, Vec<VariableSlot>> = FxHashMap::default();
        let stimuli = model
            .choices
            .iter()
            .flat_map(|choice| choice.stimuli().iter().map(move |stimulus| (choice, stimulus)));
        for (choice, stimulus) in stimuli {
            match stimulus {
                Stimulus::Wait(sample) => sample
                    .expressions()
                    .for_each(|expr| self.visit(expr, Some(model.clock_slot()), None)),
                _ if model[choice.instance].region == RegionId(0) => {}
                Stimulus::Compute(name, value) => {
                    let computed = self.add_node();
                    self.visit(value, Some(computed), None);
                    senders.entry(name).or_default().push(computed);
                }
                Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                    let name = &model[draw.variable].name;
                    senders.entry(name).or_default().push(draw.variable.0);
                }
            }
        }
        for nodes in senders.values() {
            for &other in nodes.iter().filter(|&&other| other != nodes[0]) {
                self.add_dependency(Some(other), Some(nodes[0]));
                self.add_dependency(Some(nodes[0]), Some(other));
                self.arbitrarily_assigned.extend([nodes[0], other]);
            }
        }
    }

    fn solve(self) -> Relevance {
        let by_target = self.dependencies.iter().map(|dependency| (dependency.to, dependency.from));
        let sources = Adjacency::new(self.node_count as usize, by_target);
        let relevant = sources
            .compute_reachable([&[self.path_node()], &self.requirement_controls[..]].concat());
        let uses = self.classify_uses(&relevant);
        Relevance::with_liveness(self.model, relevant, uses)
    }

    fn classify_uses(&self, relevant: &[bool]) -> Vec<ValueUse> {
        let mut uses = vec![ValueUse::Compared(Vec::new()); self.model.variables.len()];
        uses.push(ValueUse::Any);
        for dependency in
            self.dependencies.iter().filter(|dependency| relevant[dependency.to as usize])
        {
            match (uses.get_mut(dependency.from as usize), dependency.breakpoint) {
                (Some(ValueUse::Compared(breakpoints)), Some(breakpoint)) => {
                    breakpoints.push(breakpoint.clone())
                }
                (Some(uses), None) => *uses = ValueUse::Any,
                _ => {}
            }
        }
        for uses in &mut uses {
            if let ValueUse::Compared(breakpoints) = uses {
                breakpoints.sort_by(Value::compare);
                breakpoints.dedup();
            }
        }
        for &(variable, step) in &self.increments {
            let uses = &mut uses[variable.index()];
            let bound = match uses {
                ValueUse::Compared(breakpoints) => breakpoints.last().and_then(Value::as_i64),
                ValueUse::Counter(bound) => Some(*bound),
                ValueUse::Any => None,
            };
            *uses = bound
                .filter(|_| self.is_never_negative(step))
                .map_or(ValueUse::Any, ValueUse::Counter);
        }
        uses
    }

    fn is_never_negative(&self, expr: &Expr) -> bool {
        let ExprKind::Variable(id) = expr.kind else {
            return is_nonnegative_constant(expr);
        };
        let draws_nonnegative = |class: ClassId| match &self.model[class].sample {
            SampleSpec::Value(value) => is_nonnegative_constant(value),
            sample => {
                sample.interval().is_some_and(|interval| is_nonnegative_constant(&interval.low))
            }
        };
        let variable = &self.model[id];
        !self.arbitrarily_assigned.contains(&id.0)
            && variable.role != VariableRole::Observed
            && variable.initial.iter().all(is_nonnegative_constant)
            && variable.parts().iter().all(|part| part.classes.iter().all(draws_nonnegative))
    }

    /// Adds the dependencies of `expr`. Its value flows to node `into`, and node `control` decides
    /// whether it runs.
    fn visit(&mut self, expr: &'m Expr, into: Option<u32>, control: Option<u32>) {
        let into = self.connect_error_site(expr, into, control);
        match &expr.kind {
            ExprKind::Constant(_) => {}
            ExprKind::Variable(id) => self.add_dependency(Some(id.0), into),
            ExprKind::Local(id) => self.add_dependency(Some(self.local_node(*id)), into),
            ExprKind::Now => self.add_dependency(Some(self.model.clock_slot()), into),
            ExprKind::Let(id, value) => self.visit(value, Some(self.local_node(*id)), control),
            ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => {
                let changed = Some(match place.root {
                    PlaceRoot::Variable(id) => id.0,
                    PlaceRoot::Local(id) => self.local_node(id),
                });
                self.add_dependency(control, changed);
                self.add_dependency(changed, into);
                if !matches!(&expr.kind, ExprKind::Assign(_, value) if is_nonnegative_constant(value))
                {
                    self.arbitrarily_assigned.extend(changed);
                }
                match match_increment(expr) {
                    // A sum that may overflow depends on the exact value of its variable.
                    Some((variable, sum, step)) if self.sites.get(sum.span).is_none() => {
                        self.increments.push((variable, step));
                        self.visit(step, changed, control);
                    }
                    _ => expr.for_each_child(&mut |child| self.visit(child, changed, control)),
                }
            }
            ExprKind::Cases(cases, otherwise) => {
                let decision = self.add_decision_node(into, control);
                for (condition, value) in cases {
                    self.visit(condition, decision, decision);
                    self.visit(value, into, decision);
                }
                self.visit(otherwise, into, decision);
            }
            ExprKind::ForEach(id, _, body) | ExprKind::ForRange(id, _, body) => {
                let decision = self.add_decision_node(into, control);
                self.add_dependency(decision, Some(self.local_node(*id)));
                expr.for_each_child(&mut |child| {
                    if std::ptr::eq(child, &**body) {
                        self.visit(child, None, decision)
                    } else {
                        self.visit(child, decision, control)
                    }
                });
            }
            ExprKind::Apply(Operator::And | Operator::Or | Operator::OrElse, operands) => {
                let decision = self.add_decision_node(into, control);
                operands.iter().for_each(|operand| self.visit(operand, decision, decision));
            }
            ExprKind::Expect(id, condition) => {
                if !self.model[*id].covers.is_empty() {
                    self.requirement_controls.extend(control);
                }
                self.visit(condition, None, control);
            }
            _ => match (match_constant_comparison(expr), into) {
                (Some((id, breakpoint)), Some(to)) => self.dependencies.push(Dependency {
                    from: id.0,
                    to,
                    breakpoint: Some(breakpoint),
                }),
                _ => expr.for_each_child(&mut |child| self.visit(child, into, control)),
            },
        }
    }

    fn add_decision_node(&mut self, into: Option<u32>, control: Option<u32>) -> Option<u32> {
        let decision = Some(self.add_node());
        self.add_dependency(control, decision);
        self.add_dependency(decision, into);
        decision
    }

    fn add_dependency(&mut self, from: Option<u32>, to: Option<u32>) {
        if let Some((from, to)) = from.zip(to) {
            let breakpoint = None;
            self.dependencies.push(Dependency { from, to, breakpoint });
        }
    }

    fn add_node(&mut self) -> u32 {
        self.node_count += 1;
        self.node_count - 1
    }

    fn path_node(&self) -> u32 {
        self.model.clock_slot() + 1
    }

    fn local_node(&self, local: LocalId) -> u32 {
        self.path_node() + 1 + local.0
    }
}

fn match_constant_comparison(expr: &Expr) -> Option<(VariableId, &Value)> {
    let (_, left, right) = expr.as_comparison()?;
    match (&left.kind, &right.kind) {
        (ExprKind::Variable(id), ExprKind::Constant(breakpoint))
        | (ExprKind::Constant(breakpoint), ExprKind::Variable(id)) => {
            left.ty.is_number().then_some((*id, breakpoint))
        }
        _ => None,
    }
}

fn is_nonnegative_constant(expr: &Expr) -> bool {
    expr.as_constant().and_then(Value::as_i64) >= Some(0)
}

/// Returns the variable, the sum and the step if `expr` is `variable += step`.
fn match_increment(expr: &Expr) -> Option<(VariableId, &Expr, &Expr)> {
    let ExprKind::Assign(place, value) = &expr.kind else {
        return None;
    };
    let ExprKind::Apply(Operator::Add, operands) = &value.kind else {
        return None;
    };
    match operands[0].kind {
        ExprKind::Variable(read) if place.root == PlaceRoot::Variable(read) => {
            place.path.is_empty().then_some((read, &**value, &operands[1]))
        }
        _ => None,
    }
}

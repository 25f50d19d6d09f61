//! Definite-assignment analysis: checks that no path reads a variable before assigning it.
//!
//! Most reads follow an assignment in the same step. For the others, a backward bit-vector liveness
//! analysis processes 64 variables at a time. Only a variable that is live at the entry of its
//! scope gets a forward breadth-first search, which finds the path to report.
//!
//! The `exit` actions that an asynchronous transition runs lie on the edges that precede it in the
//! graph. Its guards and inputs are evaluated before those actions, so their *early reads* are
//! moved back to the states that the transition leaves.

use super::flow_graph::{Direction, FlowGraph, FlowNode};
use crate::check::diagnostics::{DiagnosticSink, ReportedSpans, describe_role, get_role_keyword};
use crate::check::instantiate::expand::Expansion;
use crate::diagnostic::Diagnostic;
use crate::ir::{
    ChoiceId, ChoiceSource, Expr, ExprKind, InstanceKind, Model, Operator, PlaceRoot, StateId,
    TransitionId, VariableId, VariableRole,
};
use crate::source::Span;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// A program point: the entry of a node, or an edge.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Site {
    Node(FlowNode),
    Edge(u32),
}

/// The reads and assignments of one variable that has no initial value.
#[derive(Clone, Default)]
struct DefUseSites {
    /// For each site, the first read that no assignment at that site precedes.
    reads: Vec<(Site, Span)>,
    /// The reads before an asynchronous transition's `exit` actions, each with its source node.
    early_reads: Vec<(FlowNode, Span)>,
    /// The sites that definitely assign the variable.
    writes: Vec<Site>,
    /// `true` if one of `writes` is an `exit` action that an asynchronous transition runs.
    is_assigned_on_exit: bool,
}

/// A read of `variable` that may precede its first assignment.
struct UnassignedRead {
    variable: VariableId,
    span: Span,
    /// The states on a path to the read; empty for a read in a top-level initializer.
    path: Vec<StateId>,
}

/// Collects the [`DefUseSites`] of all variables by visiting each site in evaluation order.
struct DefUseCollector<'a> {
    model: &'a Model,
    /// Indexed by `VariableId`; `None` for a variable that needs no check.
    def_use_sites: Vec<Option<DefUseSites>>,
    site: Site,
    /// The source node of an asynchronous transition, while its early reads are being visited.
    early_read_node: Option<FlowNode>,
    /// The variables that are definitely assigned so far at `site`.
    assigned: indexmap::IndexSet<VariableId, rustc_hash::FxBuildHasher>,
}

pub fn check_definite_assignment(
    expansion: &Expansion,
    graph: &FlowGraph,
    diagnostics: &mut DiagnosticSink,
    reported: &mut ReportedSpans,
) {
    let model = &expansion.model;
    // A sub-model's private variables give the same result in all its instances.
    let mut templates = FxHashSet::default();
    let is_first_instance: Vec<bool> =
        expansion.origins.iter().map(|origin| templates.insert(origin.template)).collect();
    let needs_check = |variable: &crate::ir::Variable| {
        variable.initial.is_none()
            && variable.instance.is_none_or(|id| {
                is_first_instance[id.index()] || model[id].kind == InstanceKind::Root
            })
    };
    if diagnostics.is_model_incomplete || !model.variables.iter().any(needs_check) {
        return;
    }
    let mut collector = DefUseCollector {
        model,
        def_use_sites: model
            .variables
            .iter()
            .map(|variable| needs_check(variable).then(DefUseSites::default))
            .collect(),
        site: Site::Node(0),
        early_read_node: None,
        assigned: Default::default(),
    };
    let mut unassigned_reads = collector.find_initializer_reads();
    collector.visit_all_sites(graph);
    let read_variables: Vec<(VariableId, DefUseSites)> = model
        .variable_ids()
        .zip(collector.def_use_sites)
        .filter_map(|(id, def_use)| Some((id, def_use?.resolve_early_reads(graph))))
        .filter(|(_, def_use)| !def_use.reads.is_empty())
        .collect();
    let mut liveness = LivenessAnalysis::new(graph, !read_variables.is_empty());
    for batch in read_variables.chunks(64) {
        for (id, def_use) in liveness.find_maybe_unassigned(model, batch) {
            if diagnostics.is_full() {
                break;
            }
            unassigned_reads.extend(find_unassigned_read(model, graph, *id, def_use));
            if unassigned_reads.len() > crate::check::limits::MAX_DIAGNOSTICS {
                break;
            }
        }
    }
    for read in unassigned_reads {
        if reported.insert("unset", read.span) {
            diagnostics.report(build_unassigned_read_error(model, &read));
        }
    }
}

impl DefUseSites {
    /// Converts `early_reads` to `reads` at sites that precede the `exit` actions.
    fn resolve_early_reads(mut self, graph: &FlowGraph) -> DefUseSites {
        let (mut pending, mut seen) = (std::mem::take(&mut self.early_reads), FxHashSet::default());
        while let Some((node, span)) = pending.pop() {
            if !self.is_assigned_on_exit {
                self.reads.push((Site::Node(node), span));
            } else if seen.insert(node) {
                for (edge, from) in graph.incident_edges(node, Direction::Backward) {
                    if graph.is_scope(from) {
                        pending.push((from, span))
                    } else {
                        self.reads.push((Site::Edge(edge), span))
                    }
                }
            }
        }
        self
    }
}

impl DefUseCollector<'_> {
    fn record_read(&mut self, variable: VariableId, span: Span) {
        let def_use = self.def_use_sites[variable.index()].as_mut();
        let Some(def_use) = def_use.filter(|_| !self.assigned.contains(&variable)) else {
            return;
        };
        if let Some(node) = self.early_read_node {
            def_use.early_reads.push((node, span));
        } else if def_use.reads.last().is_none_or(|last| last.0 != self.site) {
            def_use.reads.push((self.site, span));
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Variable(variable) => self.record_read(*variable, expr.span),
            ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => {
                expr.for_each_child(&mut |child| self.visit_expr(child));
                match (place.root, &expr.kind) {
                    (PlaceRoot::Variable(variable), ExprKind::Assign(..))
                        if place.path.is_empty() =>
                    {
                        self.assigned.insert(variable);
                    }
                    (PlaceRoot::Variable(variable), _) => self.record_read(variable, expr.span),
                    (PlaceRoot::Local(_), _) => {}
                }
            }
            ExprKind::Cases(cases, otherwise) => {
                let initial_count = self.assigned.len();
                let mut assigned_in_all: Option<FxHashSet<VariableId>> = None;
                let branches = cases.iter().map(|(condition, value)| (Some(condition), value));
                for (condition, value) in branches.chain([(None, &**otherwise)]) {
                    condition.inspect(|condition| self.visit_expr(condition));
                    let count_after_condition = self.assigned.len();
                    self.visit_expr(value);
                    let assigned_in_branch = self.assigned[initial_count..].iter().copied();
                    assigned_in_all = Some(
                        assigned_in_branch
                            .filter(|variable| {
                                assigned_in_all
                                    .as_ref()
                                    .is_none_or(|previous| previous.contains(variable))
                            })
                            .collect(),
                    );
                    self.assigned.truncate(count_after_condition);
                }
                self.assigned.truncate(initial_count);
                self.assigned.extend(assigned_in_all.into_iter().flatten());
            }
            ExprKind::Apply(Operator::And | Operator::Or | Operator::OrElse, _)
            | ExprKind::ForEach(..)
            | ExprKind::ForRange(..) => {
                // Only the first operand is definitely evaluated.
                let mut count_after_first = None;
                expr.for_each_child(&mut |child| {
                    self.visit_expr(child);
                    count_after_first.get_or_insert(self.assigned.len());
                });
                self.assigned.truncate(count_after_first.unwrap_or(self.assigned.len()));
            }
            _ => expr.for_each_child(&mut |child| self.visit_expr(child)),
        }
    }

    fn visit_exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        exprs.into_iter().for_each(|expr| self.visit_expr(expr));
    }

    fn with_site(&mut self, site: Site, visit: impl FnOnce(&mut Self)) {
        self.site = site;
        visit(self);
        for variable in self.assigned.drain(..) {
            self.def_use_sites[variable.index()]
                .iter_mut()
                .for_each(|def_use| def_use.writes.push(site));
        }
    }

    /// Returns the reads of unassigned variables in the initializers of top-level variables.
    fn find_initializer_reads(&mut self) -> Vec<UnassignedRead> {
        let top_level = self.model.variables.iter().filter(|variable| variable.instance.is_none());
        self.visit_exprs(top_level.flat_map(|variable| &variable.initial));
        let def_use_entries = self.model.variable_ids().zip(&mut self.def_use_sites);
        let initializer_reads = def_use_entries.filter_map(|(variable, def_use)| {
            let (_, span) = def_use.as_mut()?.reads.pop()?;
            Some(UnassignedRead { variable, span, path: Vec::new() })
        });
        initializer_reads.collect()
    }

    fn visit_all_sites(&mut self, graph: &FlowGraph) {
        let model = self.model;
        let use_cases: FxHashMap<_, _> = model
            .roots
            .iter()
            .filter_map(|root| Some((root.instance, root.use_case.as_ref()?)))
            .collect();
        for state in model.state_ids() {
            let use_case = use_cases.get(&model[state].instance).copied();
            self.with_site(Site::Node(state.0), |collector| {
                collector.visit_state_entry(state, use_case)
            });
        }
        for transition in model.transition_ids() {
            let from = graph.edges[transition.index()].0;
            self.with_site(Site::Edge(transition.0), |collector| {
                collector.early_read_node = graph.is_scope(from).then_some(from);
                collector.visit_transition(transition);
            });
        }
        if model.choices.iter().any(|choice| choice.is_asynchronous()) {
            self.visit_asynchronous_exits(graph);
        }
    }

    /// Visits the `exit` actions that asynchronous transitions run.
    fn visit_asynchronous_exits(&mut self, graph: &FlowGraph) {
        let model = self.model;
        for state in model.state_ids() {
            if list_exit_actions(model, state).next().is_none() {
                continue;
            }
            let regions = model[state].regions().iter();
            let successors =
                graph.incident_edges(graph.exit_node(model, state), Direction::Forward);
            let sites = successors.filter(|&(_, target)| graph.is_scope(target));
            let sites = sites.map(|(edge, _)| Site::Edge(edge));
            for site in sites.chain(regions.map(|&id| Site::Node(graph.interrupt_node(id)))) {
                self.visit_exit_actions(
                    site,
                    list_interrupting_choices(model, state),
                    list_exit_actions(model, state),
                );
            }
        }
        for id in model.instance_ids().filter(|&id| model[id].hooks.is_some()) {
            let exit = model[id].hooks.iter().flat_map(|hooks| &hooks.exit);
            let choices = list_interrupting_choices(model, model[id].invoke);
            self.visit_exit_actions(Site::Node(graph.interrupt_node(id)), choices, exit);
        }
    }

    /// Visits `exit_actions` at `site`. The variables that all of `choices` draw count as assigned.
    /// Does nothing if `choices` is empty.
    fn visit_exit_actions<'e>(
        &mut self,
        site: Site,
        choices: impl Iterator<Item = ChoiceId>,
        exit_actions: impl Iterator<Item = &'e Expr>,
    ) {
        let list_drawn_variables = |choice: ChoiceId| {
            let draws = self.model[choice].draws();
            Vec::from_iter(draws.map(|draw| draw.variable))
        };
        let common_draws = choices.map(list_drawn_variables).reduce(|mut common, drawn| {
            common.retain(|id| drawn.contains(id));
            common
        });
        let Some(drawn) = common_draws else {
            return;
        };
        self.with_site(site, |collector| {
            collector.assigned.extend(drawn);
            collector.visit_exprs(exit_actions);
            for id in &collector.assigned {
                collector.def_use_sites[id.index()]
                    .iter_mut()
                    .for_each(|def_use| def_use.is_assigned_on_exit = true);
            }
        });
    }

    fn visit_state_entry(&mut self, state: StateId, use_case: Option<&crate::ir::UseCase>) {
        let model = self.model;
        let instance = &model[model[state].instance];
        if instance.invoke == state {
            self.visit_exprs(use_case.and_then(|use_case| use_case.setup.as_ref()));
            self.visit_exprs(instance.hooks.iter().flat_map(|hooks| &hooks.entry));
            self.visit_exprs(instance.variables.iter().flat_map(|id| &model[id].initial));
        }
        self.visit_exprs(model[state].hooks.iter().flat_map(|hooks| &hooks.entry));
        self.visit_exprs(model.arrival_hooks(state).flat_map(|hooks| &hooks.invariants));
        if instance.end == Some(state) {
            let ensures = use_case.iter().flat_map(|use_case| &use_case.ensures);
            self.visit_exprs(ensures.flat_map(|postcondition| &postcondition.condition));
        }
    }

    fn visit_transition(&mut self, id: TransitionId) {
        let model = self.model;
        let (transition, choice) = (&model[id], &model[model[id].choice]);
        self.visit_exprs(choice.conditions());
        for stimulus in choice.stimuli() {
            self.visit_exprs(stimulus.expressions(model));
            self.assigned.extend(stimulus.draw().map(|draw| draw.variable));
        }
        self.visit_exprs(transition.guard());
        self.early_read_node = None;
        if let ChoiceSource::State(state) = choice.source {
            self.visit_exprs(list_exit_actions(model, state));
        }
        self.visit_exprs(transition.action());
    }
}

/// Returns the `exit` action of `state` and, for the `End` of a sub-model, that of the macro state.
fn list_exit_actions(model: &Model, state: StateId) -> impl Iterator<Item = &Expr> {
    let instance = &model[model[state].instance];
    let macro_hooks = instance.hooks.iter().filter(move |_| instance.end == Some(state));
    model[state].hooks.iter().chain(macro_hooks).flat_map(|hooks| &hooks.exit)
}

/// Returns the asynchronous choices that apply in `state`, including those that leave its region.
fn list_interrupting_choices(model: &Model, state: StateId) -> impl Iterator<Item = ChoiceId> {
    let find_enclosing_and = |&inner: &StateId| Some(model[model.region_of(inner)].owner?.0);
    std::iter::successors(Some(state), find_enclosing_and).flat_map(|state| {
        let and_interrupts =
            model[state].and_state.iter().flat_map(|and_state| &and_state.interrupts);
        and_interrupts.copied().chain(model.asynchronous_choices_at(state))
    })
}

/// Returns the nodes at which the scope of `variable` starts, so that it is unassigned there.
fn find_scope_entries(model: &Model, variable: VariableId) -> Vec<FlowNode> {
    match model[variable].instance {
        Some(instance) => vec![model[instance].invoke.0],
        None => model.roots.iter().map(|root| model[root.instance].invoke.0).collect(),
    }
}

/// The backward liveness analysis. Each bit of a `u64` represents one variable of a batch.
struct LivenessAnalysis<'a> {
    graph: &'a FlowGraph,
    /// Indexed by node: the variables that some path from its entry reads before assigning them.
    live: Vec<u64>,
    /// Indexed by [`LivenessAnalysis::site_index`]: the variables that the site assigns.
    assigned: Vec<u64>,
    /// Indexed by node: the variables whose scope starts there.
    scope_entries: Vec<u64>,
    /// The nodes whose `live` bits must be cleared after the batch.
    touched: Vec<FlowNode>,
    queue: VecDeque<FlowNode>,
}

impl<'a> LivenessAnalysis<'a> {
    fn new(graph: &'a FlowGraph, is_needed: bool) -> LivenessAnalysis<'a> {
        let allocate_table = |size: usize| vec![0; if is_needed { size } else { 0 }];
        LivenessAnalysis {
            graph,
            live: allocate_table(graph.node_count),
            assigned: allocate_table(graph.node_count + graph.edges.len()),
            scope_entries: allocate_table(graph.node_count),
            touched: Vec::new(),
            queue: VecDeque::new(),
        }
    }

    fn site_index(&self, site: Site) -> usize {
        match site {
            Site::Node(node) => node as usize,
            Site::Edge(edge) => self.graph.node_count + edge as usize,
        }
    }

    fn mark_live(&mut self, node: FlowNode, bits: u64) {
        let live_bits = &mut self.live[node as usize];
        if bits & !*live_bits != 0 {
            self.touched.extend((*live_bits == 0).then_some(node));
            *live_bits |= bits;
            self.queue.push_back(node);
        }
    }

    /// Marks `bits` as live at the source of `edge`, except for the variables that the source
    /// assigns.
    fn mark_live_before_edge(&mut self, edge: u32, bits: u64) {
        let from = self.graph.edges[edge as usize].0;
        self.mark_live(from, bits & !self.assigned[from as usize]);
    }

    /// Sets or clears the bits of `batch` in `assigned` and `scope_entries`.
    fn toggle_batch_bits(&mut self, model: &Model, batch: &[(VariableId, DefUseSites)]) {
        for (index, (id, def_use)) in batch.iter().enumerate() {
            for &site in &def_use.writes {
                let site_index = self.site_index(site);
                self.assigned[site_index] ^= 1 << index;
            }
            find_scope_entries(model, *id)
                .into_iter()
                .for_each(|node| self.scope_entries[node as usize] ^= 1 << index);
        }
    }

    /// Returns the variables of `batch`, at most 64, that are live at the entry of their scope.
    fn find_maybe_unassigned<'b>(
        &mut self,
        model: &Model,
        batch: &'b [(VariableId, DefUseSites)],
    ) -> Vec<&'b (VariableId, DefUseSites)> {
        self.toggle_batch_bits(model, batch);
        for (index, (_, def_use)) in batch.iter().enumerate() {
            for &(site, _) in &def_use.reads {
                match site {
                    Site::Node(node) => self.mark_live(node, 1 << index),
                    Site::Edge(edge) => self.mark_live_before_edge(edge, 1 << index),
                }
            }
        }
        let mut maybe_unassigned = 0;
        while let Some(node) = self.queue.pop_front() {
            let (bits, entry_bits) = (self.live[node as usize], self.scope_entries[node as usize]);
            maybe_unassigned |= bits & entry_bits;
            for (edge, _) in self.graph.incident_edges(node, Direction::Backward) {
                self.mark_live_before_edge(
                    edge,
                    bits & !entry_bits & !self.assigned[self.site_index(Site::Edge(edge))],
                );
            }
        }
        self.touched.drain(..).for_each(|node| self.live[node as usize] = 0);
        self.toggle_batch_bits(model, batch);
        let is_maybe_unassigned = |(index, _): &(usize, _)| maybe_unassigned >> index & 1 == 1;
        batch.iter().enumerate().filter(is_maybe_unassigned).map(|(_, entry)| entry).collect()
    }
}

/// Returns the nearest read of variable `id` while it is unassigned, and the path of states to it.
/// After an AND-state, the variable is assigned if any region assigns it.
fn find_unassigned_read(
    model: &Model,
    graph: &FlowGraph,
    id: VariableId,
    def_use: &DefUseSites,
) -> Option<UnassignedRead> {
    let reads: FxHashMap<Site, Span> = def_use.reads.iter().copied().collect();
    let writes: FxHashSet<Site> = def_use.writes.iter().copied().collect();
    let mut queue = VecDeque::from(find_scope_entries(model, id));
    let mut predecessors: FxHashMap<FlowNode, Option<FlowNode>> =
        queue.iter().map(|&node| (node, None)).collect();
    let mut arrival_counts: FxHashMap<FlowNode, usize> = FxHashMap::default();
    while let Some(node) = queue.pop_front() {
        let successors = graph
            .incident_edges(node, Direction::Forward)
            .filter(|_| !writes.contains(&Site::Node(node)));
        let successors: Vec<(u32, FlowNode)> = successors.collect();
        let mut sites = [Site::Node(node)]
            .into_iter()
            .chain(successors.iter().map(|&(edge, _)| Site::Edge(edge)));
        if let Some(&span) = sites.find_map(|site| reads.get(&site)) {
            let reversed_path = std::iter::successors(Some(node), |node| predecessors[node]);
            let mut path: Vec<StateId> =
                reversed_path.filter_map(|node| graph.to_state(node)).collect();
            path.reverse();
            return Some(UnassignedRead { variable: id, span, path });
        }
        for (_, next) in
            successors.into_iter().filter(|&(edge, _)| !writes.contains(&Site::Edge(edge)))
        {
            if graph.is_join(next) {
                let arrival_count = arrival_counts.entry(next).or_default();
                *arrival_count += 1;
                if *arrival_count < graph.incident_edges(next, Direction::Backward).len() {
                    continue;
                }
            }
            predecessors.entry(next).or_insert_with(|| {
                queue.push_back(next);
                Some(node)
            });
        }
    }
    None
}

fn build_unassigned_read_error(model: &Model, read: &UnassignedRead) -> Diagnostic {
    const SHOWN_STATES_PER_PATH_END: usize = 4;
    let (variable, path) = (&model[read.variable], &read.path);
    let (name, keyword) = (&variable.name, get_role_keyword(variable.role));
    let (participle, assignment_hint) = match variable.role {
        VariableRole::Input => {
            ("drawn", format!("draw it on an earlier event, as in `on …({name})`"))
        }
        VariableRole::Observed => {
            ("observed", format!("list it on an earlier event, as in `on …({name})`"))
        }
        VariableRole::Var | VariableRole::Output => ("assigned", "assign it earlier".to_owned()),
    };
    let zero = variable.ty.default_value();
    let error = Diagnostic::error(format!(
        "{} `{name}` may be read before it is {participle}",
        describe_role(variable.role)
    ))
    .label(read.span, "read here")
    .label(variable.span, "declared without an initial value")
    .hint(format!(
        "{assignment_hint}, or give it an initial value: `{keyword} {name}: {} = {}`",
        variable.ty,
        zero.display(&variable.ty)
    ));
    let format_state = |(index, &state): (usize, &StateId)| match index {
        _ if index < SHOWN_STATES_PER_PATH_END
            || index + SHOWN_STATES_PER_PATH_END >= path.len() =>
        {
            Some(model.state_name(state))
        }
        _ => (index == SHOWN_STATES_PER_PATH_END).then(|| "…".to_owned()),
    };
    match path.iter().enumerate().filter_map(format_state).collect::<Vec<_>>() {
        states if states.len() < 2 => error,
        states => {
            error.note(format!("`{name}` is not {participle} on the path {}", states.join(" -> ")))
        }
    }
}

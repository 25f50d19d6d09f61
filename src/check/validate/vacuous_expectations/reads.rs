//! Finds the outputs that each `expect` reads, and whether the action that contains the `expect`
//! can assign them.

use crate::graph::Adjacency;
use crate::ir::*;
use crate::source::Span;
use rustc_hash::FxHashMap;

/// The owner of an action.
#[derive(Clone, Copy, PartialEq)]
pub enum ActionOwner {
    Transition(TransitionId),
    Entry(StateId),
    Exit(StateId),
    MacroExit(InstanceId),
}

/// A read, by an `expect`, of an output that is not `held`.
pub struct OutputRead {
    pub output: VariableId,
    pub span: Span,
    pub expectation: ExpectationId,
    pub owner: ActionOwner,
    /// Whether the same action can assign the output on a path through the `expect`.
    pub is_assigned: bool,
    /// The data-flow node of the condition.
    node: u32,
    arms: Arms,
}

/// The enclosing arms of `if` and `match`, outermost first.
type Arms = Vec<Arm>;

#[derive(Clone, Copy, PartialEq)]
struct Arm {
    /// The data-flow node of the conditions that select the arm.
    condition_node: u32,
    index: usize,
}

/// Builds a data-flow graph whose nodes are the variables, the locals, and the conditions.
struct ReadCollector<'m> {
    model: &'m Model,
    node_count: u32,
    edges: Vec<(u32, u32)>,
    reads: Vec<OutputRead>,
    /// The outputs that each local is computed from.
    local_outputs: FxHashMap<LocalId, Vec<VariableId>>,
    /// For each output, the enclosing arms of each assignment to it in the current action.
    writes: FxHashMap<VariableId, Vec<Arms>>,
    arms: Arms,
    loop_depth: usize,
}

/// Returns the output reads in `expect` conditions that do not depend on an observed value.
pub fn collect_output_reads(model: &Model, local_count: usize) -> Vec<OutputRead> {
    let mut collector = ReadCollector {
        model,
        node_count: (model.variables.len() + local_count) as u32,
        edges: Vec::new(),
        reads: Vec::new(),
        local_outputs: FxHashMap::default(),
        writes: FxHashMap::default(),
        arms: Vec::new(),
        loop_depth: 0,
    };
    // The guards of a fork's branches can read the values that its step observes.
    let mut fork_nodes = FxHashMap::default();
    for (owner, action) in list_actions(model) {
        let control = match owner {
            ActionOwner::Transition(id) => {
                Some(*fork_nodes.entry(model[id].choice).or_insert_with(|| {
                    let branches = model[model[id].choice].transitions.iter();
                    collector.add_node(branches.filter_map(|branch| model[branch].guard()), None)
                }))
            }
            _ => None,
        };
        collector.visit_action(action, owner, control);
    }
    for class in &model.classes {
        let node = collector.add_node(class.sample.expressions(), None);
        collector.edges.push((node, class.variable.0));
    }
    for id in model.variable_ids() {
        let node = collector.add_node(&model[id].initial, None);
        collector.edges.push((node, id.0));
    }
    let observed = model.variable_ids().filter(|&id| model[id].role == VariableRole::Observed);
    let is_observed =
        Adjacency::new(collector.node_count as usize, collector.edges.iter().copied())
            .compute_reachable(observed.map(|id| id.0).collect());
    collector.reads.retain(|read| !is_observed[read.node as usize]);
    collector.reads
}

/// Returns the actions of all transitions, and all `entry` and `exit` actions.
pub fn list_actions(model: &Model) -> impl Iterator<Item = (ActionOwner, &Expr)> {
    fn get_exit(hooks: &Option<Box<Hooks>>) -> Option<&Expr> {
        hooks.as_ref()?.exit.as_ref()
    }
    let transition_actions = model
        .transition_ids()
        .filter_map(|id| Some((ActionOwner::Transition(id), model[id].action()?)));
    let entries = model.state_ids().flat_map(|id| {
        let actions = model.arrival_hooks(id).flat_map(|hooks| &hooks.entry);
        actions.map(move |action| (ActionOwner::Entry(id), action))
    });
    let exits = model
        .state_ids()
        .filter_map(|id| Some((ActionOwner::Exit(id), get_exit(&model[id].hooks)?)));
    let macro_exits = model
        .instance_ids()
        .filter_map(|id| Some((ActionOwner::MacroExit(id), get_exit(&model[id].hooks)?)));
    transition_actions.chain(entries).chain(exits).chain(macro_exits)
}

/// Returns the variable or local that the statement `expr` assigns.
fn find_target(expr: &Expr) -> Option<PlaceRoot> {
    match &expr.kind {
        ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => Some(place.root),
        ExprKind::Let(id, _) | ExprKind::ForEach(id, ..) | ExprKind::ForRange(id, ..) => {
            Some(PlaceRoot::Local(*id))
        }
        _ => None,
    }
}

/// Returns `true` if no execution passes through both lists of arms.
fn are_exclusive(left: &Arms, right: &Arms) -> bool {
    let divergence = left.iter().zip(right).find(|(left, right)| left != right);
    divergence.is_some_and(|(left, right)| left.condition_node == right.condition_node)
}

impl ReadCollector<'_> {
    fn visit_action(&mut self, action: &Expr, owner: ActionOwner, control: Option<u32>) {
        let first_read = self.reads.len();
        self.visit(action, owner, control);
        for read in &mut self.reads[first_read..] {
            let mut writes = self.writes.get(&read.output).into_iter().flatten();
            read.is_assigned = writes.any(|arms| !are_exclusive(arms, &read.arms));
        }
        self.writes.clear();
        self.local_outputs.clear();
    }

    /// `control` is the node that decides whether `expr` runs.
    fn visit(&mut self, expr: &Expr, owner: ActionOwner, control: Option<u32>) {
        match &expr.kind {
            ExprKind::Expect(id, condition) => {
                self.visit(condition, owner, control);
                self.add_condition(*id, condition, owner, control);
            }
            ExprKind::Cases(cases, otherwise) => {
                let node = self.add_node(cases.iter().map(|case| &case.0), control);
                cases.iter().for_each(|case| self.visit(&case.0, owner, Some(node)));
                let values = cases.iter().map(|case| &case.1).chain([&**otherwise]);
                for (index, value) in values.enumerate() {
                    // Successive iterations of a loop can take different arms.
                    let index = if self.loop_depth == 0 { index } else { 0 };
                    self.arms.push(Arm { condition_node: node, index });
                    self.visit(value, owner, Some(node));
                    self.arms.pop();
                }
            }
            ExprKind::ForEach(id, items, body) => {
                let node = self.add_assignment(PlaceRoot::Local(*id), &[items], control);
                self.visit(items, owner, control);
                self.visit_loop_body(body, owner, node);
            }
            ExprKind::ForRange(id, range, body) => {
                let bounds = [&range.low, &range.high];
                let node = self.add_assignment(PlaceRoot::Local(*id), &bounds, control);
                bounds.into_iter().for_each(|bound| self.visit(bound, owner, control));
                self.visit_loop_body(body, owner, node);
            }
            _ => {
                expr.for_each_child(&mut |child| self.visit(child, owner, control));
                if let Some(target) = find_target(expr) {
                    self.add_assignment(target, &[expr], control);
                }
            }
        }
    }

    fn visit_loop_body(&mut self, body: &Expr, owner: ActionOwner, control: u32) {
        self.loop_depth += 1;
        self.visit(body, owner, Some(control));
        self.loop_depth -= 1;
    }

    /// Adds the reads of each operand of `&&` separately, because each is an assertion of its own.
    fn add_condition(
        &mut self,
        id: ExpectationId,
        condition: &Expr,
        owner: ActionOwner,
        control: Option<u32>,
    ) {
        if let ExprKind::Apply(Operator::And, operands) = &condition.kind {
            return operands
                .iter()
                .for_each(|operand| self.add_condition(id, operand, owner, control));
        }
        let node = self.add_node([condition], control);
        for (output, span) in self.list_outputs(condition) {
            self.reads.push(OutputRead {
                output,
                span,
                expectation: id,
                owner,
                is_assigned: false,
                node,
                arms: self.arms.clone(),
            });
        }
    }

    /// Records that `target` is assigned a value computed from `values`, and returns the node of
    /// that value.
    fn add_assignment(&mut self, target: PlaceRoot, values: &[&Expr], control: Option<u32>) -> u32 {
        let node = self.add_node(values.iter().copied(), control);
        self.edges.push((node, self.node_of(target)));
        match target {
            PlaceRoot::Variable(id) if self.model[id].role == VariableRole::Output => {
                self.writes.entry(id).or_default().push(self.arms.clone());
            }
            PlaceRoot::Variable(_) => {}
            PlaceRoot::Local(id) => {
                let read_outputs: Vec<_> =
                    values.iter().flat_map(|value| self.list_outputs(value)).collect();
                let outputs = self.local_outputs.entry(id).or_default();
                outputs.extend(read_outputs.into_iter().map(|(output, _)| output));
                outputs.sort_unstable();
                outputs.dedup();
            }
        }
        node
    }

    /// Returns the outputs that are not `held` and that `expr` reads, directly or through a local.
    fn list_outputs(&self, expr: &Expr) -> Vec<(VariableId, Span)> {
        let mut outputs = Vec::new();
        expr.walk(&mut |subexpr| match subexpr.kind {
            ExprKind::Variable(id)
                if self.model[id].role == VariableRole::Output && !self.model[id].is_held =>
            {
                outputs.push((id, subexpr.span));
            }
            ExprKind::Local(id) => {
                let sources = self.local_outputs.get(&id).into_iter().flatten();
                outputs.extend(sources.map(|&output| (output, subexpr.span)));
            }
            _ => {}
        });
        outputs
    }

    /// Adds a node that depends on `control` and on all that `sources` read.
    fn add_node<'e>(
        &mut self,
        sources: impl IntoIterator<Item = &'e Expr>,
        control: Option<u32>,
    ) -> u32 {
        let node = self.node_count;
        self.node_count += 1;
        self.edges.extend(control.map(|control| (control, node)));
        for source in sources {
            source.walk(&mut |expr| match expr.kind {
                ExprKind::Variable(id) => self.edges.push((id.0, node)),
                ExprKind::Local(id) => self.edges.push((self.node_of(PlaceRoot::Local(id)), node)),
                _ => {}
            });
        }
        node
    }

    fn node_of(&self, root: PlaceRoot) -> u32 {
        match root {
            PlaceRoot::Variable(id) => id.0,
            PlaceRoot::Local(id) => self.model.variables.len() as u32 + id.0,
        }
    }
}

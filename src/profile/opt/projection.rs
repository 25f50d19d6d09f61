//! Projects a change of flow onto the circulations, by solving a graph Laplacian system.
//!
//! Changing one probability scales the flow of everything downstream, by a factor that grows
//! exponentially with depth. A change that conserves flow at every node stays local, so an
//! optimizer that makes such changes needs as few iterations on a deep model as on a shallow one.

use crate::math::LinearSolver;
use crate::profile::region_graph::{ORIGIN, RegionGraph};

pub struct FlowProjection<'a> {
    graph: &'a RegionGraph,
    /// Solves the graph as a resistor network that is grounded at the origin.
    solver: LinearSolver,
}

impl<'a> FlowProjection<'a> {
    /// Returns `None` if a factorization would cost more than `max_work`.
    pub fn new(graph: &'a RegionGraph, max_work: u64) -> Option<FlowProjection<'a>> {
        let ground = graph.nodes.len() as u32;
        let undirected_edges =
            graph.edges.iter().flat_map(|edge| [(edge.from, edge.to), (edge.to, edge.from)]);
        let solver_edges: Vec<_> = undirected_edges
            .map(|(from, to)| (from, if from == ORIGIN { ground } else { to }))
            .collect();
        let solver = LinearSolver::new(graph.nodes.len(), &solver_edges, max_work);
        solver.is_direct().then_some(FlowProjection { graph, solver })
    }

    pub fn cost(&self) -> u64 {
        self.solver.estimate_cost()
    }

    /// Returns the current in each edge, given its conductance and its electromotive force. The
    /// currents are a circulation.
    pub fn compute_currents(&self, conductances: &[f64], forces: &[f64]) -> Option<Vec<f64>> {
        let edges = || {
            self.graph
                .edges
                .iter()
                .zip(conductances)
                .map(|(edge, &conductance)| (edge.from as usize, edge.to as usize, conductance))
        };
        let mut total_conductances = vec![0.0; self.graph.nodes.len()];
        let mut inflow = vec![0.0; self.graph.nodes.len()];
        for ((from, to, conductance), force) in edges().zip(forces) {
            total_conductances[from] += conductance;
            total_conductances[to] += conductance;
            inflow[from] -= conductance * force;
            inflow[to] += conductance * force;
        }
        let probabilities = edges().flat_map(|(from, to, conductance)| {
            [conductance / total_conductances[from], conductance / total_conductances[to]]
        });
        let probabilities: Vec<f64> = probabilities.collect();
        inflow[ORIGIN as usize] = 0.0;
        inflow.iter_mut().zip(&total_conductances).for_each(|(inflow, total)| *inflow /= total);
        let voltages = self.solver.factor(&probabilities).ok()?.solve(&inflow).ok()?;
        let currents = edges().zip(forces).map(|((from, to, conductance), force)| {
            conductance * (force + voltages[from] - voltages[to])
        });
        Some(currents.collect())
    }
}

//! Tests the linear solver against power series and closed-form solutions.

use super::*;

struct Chain {
    node_count: usize,
    edges: Vec<(u32, u32)>,
    probabilities: Vec<f64>,
}

impl Chain {
    fn new(node_count: u32, mut outgoing_edges: impl FnMut(u32) -> Vec<(u32, f64)>) -> Chain {
        let (edges, probabilities) = (0..node_count)
            .flat_map(|from| {
                outgoing_edges(from)
                    .into_iter()
                    .map(move |(to, probability)| ((from, to), probability))
            })
            .unzip();
        Chain { node_count: node_count as usize, edges, probabilities }
    }

    /// Creates a chain in which each node has an edge to the sink and edges to four pseudorandom
    /// nodes.
    fn random(node_count: u32, sink_probability: f64) -> Chain {
        let mut state = u64::from(node_count);
        Chain::new(node_count, |_| {
            let mut edges = vec![(node_count, sink_probability)];
            for fraction in [0.6, 0.3, 0.099999, 0.000001] {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
                edges
                    .push(((state >> 33) as u32 % node_count, fraction * (1.0 - sink_probability)));
            }
            edges
        })
    }

    fn build_solver(&self) -> LinearSolver {
        LinearSolver::new(self.node_count, &self.edges, LinearSolver::FULL_WORK_BUDGET)
    }

    /// Returns a solver whose core is not empty, so that it must iterate.
    fn build_iterative_solver(&self) -> LinearSolver {
        let mut solver = LinearSolver::new(self.node_count, &self.edges, 0);
        solver.work_budget = LinearSolver::FULL_WORK_BUDGET / 100;
        assert!(!solver.is_direct());
        solver
    }

    fn unit_vector(&self, node: usize) -> Vec<f64> {
        (0..self.node_count).map(|index| f64::from(index == node)).collect()
    }

    /// Returns row `node` of I + Q + Q² + …
    fn sum_power_series(&self, node: usize) -> Vec<f64> {
        (0..200).fold(self.unit_vector(node), |visits, _| {
            let mut next = self.unit_vector(node);
            for (&(from, to), probability) in self.edges.iter().zip(&self.probabilities) {
                if let Some(entry) = next.get_mut(to as usize) {
                    *entry += visits[from as usize] * probability;
                }
            }
            next
        })
    }
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        let error = (actual - expected).abs();
        assert!(error <= tolerance * expected, "{actual} for {expected}");
    }
}

#[test]
fn solutions_match_power_series() {
    for node_count in [1, 2, 7, 30] {
        let chain = Chain::random(node_count, 0.3);
        let rows: Vec<_> = (0..chain.node_count).map(|node| chain.sum_power_series(node)).collect();
        let solver = chain.build_solver();
        let factors = solver.factor(&chain.probabilities).unwrap();
        let column: Vec<f64> = rows.iter().map(|row| row[0]).collect();
        assert_close(&factors.solve(&chain.unit_vector(0)).unwrap(), &column, 1e-12);
        let visits = factors.solve_transposed(&chain.unit_vector(0)).unwrap();
        assert_close(&visits, &rows[0], 1e-12);

        let expected_return_visits =
            |&(u, v): &(u32, u32)| rows.get(v as usize).map_or(0.0, |row| row[u as usize]);
        let return_visits: Vec<f64> = chain.edges.iter().map(expected_return_visits).collect();
        assert_close(&factors.compute_return_visits().unwrap(), &return_visits, 1e-12);
    }
}

#[test]
fn solve_with_long_walks_stays_accurate() {
    // The mean number of coin tosses until n consecutive heads is 2^(n + 1) − 2.
    let length = |head_count: u32| {
        let chain = Chain::new(head_count, |node| vec![(node + 1, 0.5), (0, 0.5)]);
        let solver = chain.build_solver();
        let factors = solver.factor(&chain.probabilities)?;
        Ok(factors.solve(&vec![1.0; chain.node_count])?[0])
    };
    assert_close(&[length(500).unwrap()], &[libm::exp2(501.0)], 1e-12);
    assert_eq!(length(2000), Err(SolveError::Infinite));
}

#[test]
fn hubs_cause_no_fill() {
    let node_count = 5000;
    let chain = Chain::new(node_count, |node| match node {
        0..3 => (3..node_count).map(|to| (to, 1.0 / 4997.0)).collect(),
        _ => vec![(node % 3, 0.5), (3.max((node + 1) % node_count), 0.4), (node_count, 0.1)],
    });
    let solver = chain.build_solver();
    assert!(solver.is_direct() && solver.pattern.items().len() < 3 * chain.edges.len());
    let factors = solver.factor(&chain.probabilities).unwrap();
    // The mean lengths from a hub, h, and from another node, s, satisfy h = 1 + s and
    // s = 1 + 0.5 h + 0.4 s.
    let lengths = factors.solve(&vec![1.0; chain.node_count]).unwrap();
    assert_close(&lengths[2..4], &[16.0, 15.0], 1e-10);
    let edge = chain.edges.iter().position(|&edge| edge == (1, 3)).unwrap();
    let visits = factors.solve(&chain.unit_vector(1)).unwrap()[3];
    assert_close(&factors.compute_return_visits().unwrap()[edge..=edge], &[visits], 1e-10);
}

#[test]
fn grid_with_one_way_edges_matches_power_series() {
    let chain = Chain::new(144, |node| {
        let neighbors = [node + 1, node + 12, node + 143, node + 132].map(|to| (to % 144, 0.2));
        let kept_edges = neighbors.into_iter().filter(|(to, _)| (node * 7 + to) % 5 > 0);
        let mut edges: Vec<_> = kept_edges.collect();
        edges.push((144, 1.0 - 0.2 * edges.len() as f64));
        edges
    });
    let rows: Vec<_> = (0..chain.node_count).map(|node| chain.sum_power_series(node)).collect();
    let expected_return_visits =
        |&(u, v): &(u32, u32)| rows.get(v as usize).map_or(0.0, |row| row[u as usize]);
    let return_visits: Vec<f64> = chain.edges.iter().map(expected_return_visits).collect();
    let solver = chain.build_solver();
    let factors = solver.factor(&chain.probabilities).unwrap();
    assert_close(&factors.compute_return_visits().unwrap(), &return_visits, 1e-12);
}

#[test]
fn iteration_on_rare_nodes_matches_elimination() {
    for sink_probability in [0.2, 1e-3, 1e-7] {
        let chain = Chain::random(200, sink_probability);
        let (direct, iterative) = (chain.build_solver(), chain.build_iterative_solver());
        let direct = direct.factor(&chain.probabilities).unwrap();
        let iterative = iterative.factor(&chain.probabilities).unwrap();
        for solve in [Factorization::solve, Factorization::solve_transposed] {
            let [actual, expected] =
                [&iterative, &direct].map(|factors| solve(factors, &chain.unit_vector(5)));
            assert_close(&actual.unwrap(), &expected.unwrap(), 1e-6);
        }
        assert!(iterative.compute_return_visits().is_err());
    }
}

#[test]
fn iteration_with_unattainable_accuracy_stalls() {
    let chain = Chain::random(200, 1e-14);
    let error = chain.build_iterative_solver().factor(&chain.probabilities).err();
    assert_eq!(error, Some(SolveError::Stalled));
}

#[test]
fn solve_iteratively_first_eliminates_only_after_stall() {
    for (sink_probability, is_direct) in [(0.01, false), (1e-14, true)] {
        let chain = Chain::random(1500, sink_probability);
        let solved =
            LinearSolver::solve_iteratively_first(chain.node_count, &chain.edges, |solver| {
                let factors = solver.factor(&chain.probabilities)?;
                Ok((factors.solve(&vec![1.0; chain.node_count])?, solver.is_direct()))
            });
        let (lengths, was_direct) = solved.unwrap();
        assert_close(&lengths, &vec![1.0 / sink_probability; chain.node_count], 1e-9);
        assert_eq!(was_direct, is_direct);
    }
}

#[test]
fn spectral_radius_of_one_or_more_is_rejected() {
    // Every row sums to `0.8 * scale`, so that product is the spectral radius.
    let chain = Chain::random(100, 0.2);
    for solver in [chain.build_solver(), chain.build_iterative_solver()] {
        let total = |scale: f64| {
            let factors = solver.factor_scaled(&chain.probabilities, |_| scale)?;
            Ok(factors.solve(&vec![1.0; chain.node_count])?[0])
        };
        assert_close(&[total(0.5).unwrap()], &[1.0 / 0.6], 1e-9);
        assert_close(&[total(1.2).unwrap()], &[25.0], 1e-9);
        assert!(total(1.25).is_err());
        assert_eq!(total(1.3), Err(SolveError::Infinite));
    }
}

#[test]
fn large_weights_without_cycles_are_finite() {
    let chain = Chain::new(40, |node| vec![(node.checked_sub(1).unwrap_or(40), 1.0)]);
    let solver = chain.build_solver();
    let factors = solver.factor_scaled(&chain.probabilities, |_| 1e3).unwrap();
    assert_close(&factors.solve(&chain.unit_vector(0)).unwrap()[39..], &[1e117], 1e-12);
}

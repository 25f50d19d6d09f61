//! The lattice of all paths that could have produced the lines of one case, and the
//! forward–backward algorithm on it.

/// A directed acyclic graph whose paths run from vertex 0 to one of `final_vertices`.
#[derive(Default)]
pub struct Lattice {
    /// In topological order.
    pub edges: Vec<LatticeEdge>,
    pub vertex_count: u32,
    final_vertices: Vec<u32>,
}

/// One step of a path.
#[derive(Clone, Copy)]
pub struct LatticeEdge {
    pub from: u32,
    pub to: u32,
    /// The id in `TermTable` of the product that gives the probability of the step.
    pub product_id: u32,
    /// The 1-based number of the step's event in the case, or 0 for a step without an event.
    pub event_number: u32,
    pub likelihood: f64,
}

impl Lattice {
    pub fn has_single_path(&self) -> bool {
        self.final_vertices.len() == 1
            && self.edges.windows(2).all(|pair| pair[0].to == pair[1].from)
    }

    /// Returns the product id of each edge.
    pub fn product_ids(&self) -> impl Iterator<Item = usize> {
        self.edges.iter().map(|edge| edge.product_id as usize)
    }

    /// The E-step: adds to `counts` the expected number of uses of each product in `case_count`
    /// cases with this lattice. `gains` holds each product's current value divided by its value in
    /// the search.
    pub fn accumulate_expected_counts(&self, gains: &[f64], case_count: f64, counts: &mut [f64]) {
        let mut weights: Vec<f64> = self
            .edges
            .iter()
            .map(|edge| edge.likelihood * gains[edge.product_id as usize])
            .collect();
        let (mut forward, mut start) = (vec![0.0; self.vertex_count as usize], 0);
        forward[0] = 1.0;
        for edges in self.edges.chunk_by(|a, b| a.event_number == b.event_number) {
            let weights = &mut weights[start..start + edges.len()];
            // Every path has one edge per event, so those edges can be scaled to prevent underflow.
            if edges[0].event_number > 0 {
                let total: f64 = edges
                    .iter()
                    .zip(&*weights)
                    .map(|(edge, weight)| forward[edge.from as usize] * weight)
                    .sum();
                weights.iter_mut().for_each(|weight| *weight /= total);
            }
            for (edge, weight) in edges.iter().zip(&*weights) {
                forward[edge.to as usize] += forward[edge.from as usize] * weight;
            }
            start += edges.len();
        }
        let total: f64 = self.final_vertices.iter().map(|&vertex| forward[vertex as usize]).sum();
        if !total.is_normal() {
            return;
        }
        let mut backward = vec![0.0; self.vertex_count as usize];
        self.final_vertices
            .iter()
            .for_each(|&vertex| backward[vertex as usize] = case_count / total);
        for (edge, weight) in self.edges.iter().zip(weights).rev() {
            let backward_weight = weight * backward[edge.to as usize];
            backward[edge.from as usize] += backward_weight;
            counts[edge.product_id as usize] += forward[edge.from as usize] * backward_weight;
        }
    }

    /// Sets `final_vertices`, and removes the edges that lead to none of them.
    pub fn prune_to_final_vertices(&mut self, final_vertices: Vec<u32>) {
        self.final_vertices = final_vertices;
        let mut reaches_final = vec![false; self.vertex_count as usize];
        self.final_vertices.iter().for_each(|&vertex| reaches_final[vertex as usize] = true);
        for edge in self.edges.iter().rev() {
            reaches_final[edge.from as usize] |= reaches_final[edge.to as usize];
        }
        self.edges.retain(|edge| reaches_final[edge.to as usize]);
        self.edges.shrink_to_fit();
    }
}

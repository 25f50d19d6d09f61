//! Graph storage and algorithms. Nothing here depends on models.

mod adjacency;
mod connected_circulation;
mod euler_tour;
mod min_cost_circulation;
pub(crate) mod topological;
mod traversal;

pub use adjacency::Adjacency;
pub use connected_circulation::solve_connected_circulation;
pub use euler_tour::EulerTour;
pub use min_cost_circulation::{FlowEdge, solve_min_cost_circulation};
pub use traversal::{UNREACHABLE, build_bfs_tree};

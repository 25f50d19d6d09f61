//! Layer assignment by longest-path ranking, so that edges are short and most point downward.

use super::partition::LocalEdge;

/// Returns the rank of each node. The endpoints of an edge never have the same rank.
pub(super) fn assign_ranks(node_count: usize, edges: &[LocalEdge]) -> Vec<usize> {
    let (mut outgoing, mut has_incoming) = (vec![Vec::new(); node_count], vec![false; node_count]);
    for edge in edges {
        outgoing[edge.from].push(edge.to);
        has_incoming[edge.to] = true;
    }
    // Depth-first order suits a well-structured graph, but gives a dense one too many ranks. Both
    // orders are tried.
    let mut breadth_first_order: Vec<usize> = (0..node_count).collect();
    breadth_first_order
        .sort_by_key(|&node| (node > 0 && has_incoming[node], outgoing[node].is_empty()));
    let cost = |ranks: &Vec<usize>| -> usize {
        let endpoints = edges.iter().map(|edge| (ranks[edge.from], ranks[edge.to]));
        endpoints.map(|(from, to)| from.abs_diff(to) + 2 * usize::from(to < from)).sum()
    };
    let candidates = [compute_reverse_postorder(&outgoing), breadth_first_order]
        .map(|order| assign_ranks_in_order(&order, edges));
    candidates.into_iter().min_by_key(cost).unwrap_or_default()
}

/// Returns the nodes in reverse postorder, in which only back edges point backward.
fn compute_reverse_postorder(outgoing: &[Vec<usize>]) -> Vec<usize> {
    let (mut visited, mut order) = (vec![false; outgoing.len()], Vec::new());
    for start in 0..outgoing.len() {
        if std::mem::replace(&mut visited[start], true) {
            continue;
        }
        let mut stack = vec![(start, outgoing[start].iter())];
        while let Some((node, targets)) = stack.last_mut() {
            match targets.find(|&&target| !visited[target]) {
                Some(&target) => {
                    visited[target] = true;
                    stack.push((target, outgoing[target].iter()));
                }
                None => {
                    order.push(*node);
                    stack.pop();
                }
            }
        }
    }
    order.reverse();
    order
}

/// Assigns ranks so that, of two adjacent nodes, the one earlier in `order` has the lower rank.
fn assign_ranks_in_order(order: &[usize], edges: &[LocalEdge]) -> Vec<usize> {
    let mut positions = vec![0; order.len()];
    for (position, &node) in order.iter().enumerate() {
        positions[node] = position;
    }
    let (mut upper_neighbors, mut lower_neighbors) =
        (vec![Vec::new(); order.len()], vec![Vec::new(); order.len()]);
    for edge in edges {
        let mut endpoints = [edge.from, edge.to];
        endpoints.sort_by_key(|&endpoint| positions[endpoint]);
        lower_neighbors[endpoints[0]].push(endpoints[1]);
        upper_neighbors[endpoints[1]].push(endpoints[0]);
    }
    let mut ranks = vec![0; order.len()];
    for &node in order {
        let min_rank = upper_neighbors[node].iter().map(|&neighbor| ranks[neighbor] + 1).max();
        ranks[node] = min_rank.unwrap_or(0);
    }
    for &node in order.iter().rev() {
        if lower_neighbors[node].len() > upper_neighbors[node].len() {
            let max_rank = lower_neighbors[node].iter().map(|&neighbor| ranks[neighbor] - 1).min();
            ranks[node] = max_rank.unwrap_or(0);
        }
    }
    let top_rank = ranks.iter().copied().min().unwrap_or(0);
    ranks.into_iter().map(|rank| rank - top_rank).collect()
}

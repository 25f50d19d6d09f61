//! Geometric invariants of the layout.

use super::*;
use proptest::prelude::*;

fn build_graph(node_count: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> LayoutGraph {
    let build_node = |index: usize| LayoutNode {
        size: Size::new(50.0 + (index % 5) as f64 * 30.0, 30.0 + (index % 3) as f64 * 20.0),
        alias_size: Size::new(40.0, 18.0),
        is_diamond: false,
    };
    let build_edge = |(from, to): (usize, usize)| LayoutEdge {
        from,
        to,
        label_size: Size::new(20.0 + (to % 4) as f64 * 25.0, 16.0 + (from % 2) as f64 * 14.0),
    };
    LayoutGraph {
        nodes: (0..node_count).map(build_node).collect(),
        edges: edges.into_iter().map(build_edge).collect(),
    }
}

/// Returns `true` if `point` is within `margin` of `rect`.
fn is_near(point: Point, rect: Rect, margin: f64) -> bool {
    (point.x - rect.center.x).abs() <= rect.size.width / 2.0 + margin
        && (point.y - rect.center.y).abs() <= rect.size.height / 2.0 + margin
}

fn assert_valid_layout(graph: &LayoutGraph) {
    let layout = graph.compute_layout();
    let route_rects =
        layout.routes.iter().flat_map(|route| route.alias.iter().chain([&route.label]));
    let rects: Vec<Rect> = layout.nodes.iter().chain(route_rects).copied().collect();
    for (index, rect) in rects.iter().enumerate() {
        assert!(rect.left() > -0.01 && rect.right() < layout.size.width + 0.01);
        assert!(rect.top() > -0.01 && rect.bottom() < layout.size.height + 0.01);
        for other in &rects[..index] {
            let collision_area = other.size.pad(rect.size.width, rect.size.height);
            let collision_area = collision_area.centered_at(other.center.x, other.center.y);
            assert!(!is_near(rect.center, collision_area, -0.01), "{rect:?} overlaps {other:?}");
        }
    }
    for (edge, route) in graph.edges.iter().zip(&layout.routes) {
        let target = route.alias.unwrap_or(layout.nodes[edge.to]);
        assert!(is_near(route.points[0], layout.nodes[edge.from], 0.01));
        assert!(is_near(route.tip, target, 0.01));
        assert_eq!(route.points.len() % 3, 1);
        for &point in &route.points {
            assert!(!layout.nodes.iter().any(|&node| is_near(point, node, -0.01)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
fn random_graph_has_valid_layout(
        node_count in 1..90usize,
        endpoints in proptest::collection::vec((0..90usize, 0..90usize), 0..160),
    ) {
        let edges = endpoints.into_iter().map(|(from, to)| (from % node_count, to % node_count));
        assert_valid_layout(&build_graph(node_count, edges));
    }
}

#[test]
fn star_and_complete_graphs_have_valid_layout() {
    assert_valid_layout(&build_graph(200, (1..200).flat_map(|leaf| [(0, leaf), (leaf, 0)])));
    assert_valid_layout(&build_graph(12, (0..144).map(|pair| (pair / 12, pair % 12))));
}

#[test]
fn small_graph_is_top_down_without_aliases() {
    let layout = build_graph(4, [(0, 2), (0, 1), (1, 2), (2, 3), (2, 0)]).compute_layout();
    assert!(layout.nodes.is_sorted_by(|a, b| a.bottom() < b.top()));
    assert!(layout.routes.iter().all(|route| route.alias.is_none()));
}

#[test]
fn long_chain_has_bounded_aspect_ratio() {
    let size = build_graph(3000, (1..3000).map(|to| (to - 1, to))).compute_layout().size;
    assert!((0.5..3.0).contains(&(size.width / size.height)), "{size:?}");
}

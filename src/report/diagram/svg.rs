//! Renders a diagram as SVG. For the report's script, `data-s` holds the state of a node, `data-t`
//! the transitions of an edge or label, and `data-subgraphs` the child subgraphs of a group.

use super::subgraph_layout::{
    EdgeBundle, HEADING_HEIGHT, SUBGRAPH_MARGIN, SubgraphLayout, compute_label_size, format_alias,
};
use super::text_layout::TextBlock;
use super::{Diagram, DiagramEdge, DiagramNode, NodeShape};
use crate::report::layout::{EdgeRoute, Point, Rect, Size};
use crate::text::escape_xml;
use std::fmt::{self, Display, Write};

const STYLE: &str = include_str!("diagram.css");

/// The size and the content of an `<svg>` element.
#[derive(serde::Serialize)]
pub(crate) struct SvgFragment {
    width: f64,
    height: f64,
    markup: String,
}

pub(super) fn render_document(diagram: &Diagram) -> String {
    let fragment = diagram.render_expanded();
    let (width, height) = (fragment.width, fragment.height);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"mtl\" width=\"{width}\" \
         height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n<title>{}</title>\n\
         <style>\n{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}</svg>\n",
        escape_xml(&diagram.subgraphs[0].title),
        fragment.markup
    )
}

impl Diagram {
    /// Renders one subgraph with its groups collapsed.
    pub(crate) fn render_subgraph(&self, subgraph: usize) -> SvgFragment {
        let subgraph_layout = SubgraphLayout::new(&self.subgraphs[subgraph], |_| None);
        SvgFragment::new(subgraph_layout.layout.size, |writer| {
            writer.write_subgraph(&subgraph_layout, Point::default(), |_| Vec::new())
        })
    }

    /// Renders all subgraphs, each nested in its group.
    pub(crate) fn render_expanded(&self) -> SvgFragment {
        let mut sizes = vec![Size::default(); self.subgraphs.len()];
        let mut subgraph_layouts = Vec::new();
        for (index, subgraph) in self.subgraphs.iter().enumerate().rev() {
            let subgraph_layout = SubgraphLayout::new(subgraph, |child| Some(sizes[child]));
            sizes[index] = subgraph_layout.layout.size;
            subgraph_layouts.push(subgraph_layout);
        }
        let mut origins = vec![Point::default(); self.subgraphs.len()];
        SvgFragment::new(sizes[0], |writer| {
            subgraph_layouts.iter().rev().enumerate().try_for_each(|(index, subgraph_layout)| {
                let origin = origins[index];
                writer.write_subgraph(subgraph_layout, origin, |node| {
                    let children =
                        subgraph_layout.subgraph.nodes[node].children.iter().map(|child| child.0);
                    let child_origins = subgraph_layout.compute_child_origins(
                        node,
                        children.clone().map(|subgraph| sizes[subgraph]),
                    );
                    for (subgraph, &child_origin) in children.zip(&child_origins) {
                        origins[subgraph] = origin + child_origin;
                    }
                    child_origins
                })
            })
        })
    }
}

impl SvgFragment {
    fn new(size: Size, draw: impl FnOnce(&mut SvgWriter) -> fmt::Result) -> SvgFragment {
        let mut writer = SvgWriter(String::new());
        // Writing to a `String` cannot fail.
        draw(&mut writer).unwrap_or_default();
        SvgFragment {
            width: (size.width + 2.0 * SUBGRAPH_MARGIN).ceil(),
            height: (size.height + 2.0 * SUBGRAPH_MARGIN).ceil(),
            markup: writer.0,
        }
    }
}

struct SvgWriter(String);

impl SvgWriter {
    /// `get_child_origins` returns the top left corners of the subgraphs that are drawn inside a
    /// node.
    fn write_subgraph(
        &mut self,
        subgraph_layout: &SubgraphLayout,
        origin: Point,
        mut get_child_origins: impl FnMut(usize) -> Vec<Point>,
    ) -> fmt::Result {
        let origin = origin + Point::new(SUBGRAPH_MARGIN, SUBGRAPH_MARGIN);
        writeln!(self.0, "<g transform=\"translate({origin})\">")?;
        for (index, node) in subgraph_layout.subgraph.nodes.iter().enumerate() {
            self.write_node(
                node,
                &subgraph_layout.names[index],
                subgraph_layout.layout.nodes[index],
                &get_child_origins(index),
            )?;
        }
        for (bundle, route) in subgraph_layout.bundles.iter().zip(&subgraph_layout.layout.routes) {
            self.write_edge(bundle, route)?;
            if let Some(rect) = route.alias {
                self.write_alias(&subgraph_layout.subgraph.nodes[bundle[0].0.to], rect)?;
            }
        }
        writeln!(self.0, "</g>")
    }

    fn write_node(
        &mut self,
        node: &DiagramNode,
        name: &TextBlock,
        rect: Rect,
        child_origins: &[Point],
    ) -> fmt::Result {
        let (class, radius) = match node.shape {
            NodeShape::Start => ("start", 16.0),
            NodeShape::End => ("end", 16.0),
            NodeShape::State => ("state", 8.0),
            NodeShape::Fork => return self.write_fork(rect),
            NodeShape::Wildcard => ("anywhere", 16.0),
            NodeShape::Group if child_origins.is_empty() => ("group", 8.0),
            NodeShape::Group => ("open", 10.0),
        };
        write!(self.0, "<g class=\"node {class}\"")?;
        self.write_attribute("data-s", node.state.map(|state| state.0))?;
        self.write_attribute("data-subgraphs", node.children.iter().map(|child| child.0))?;
        write!(self.0, "><title>{}</title>", escape_xml(&node.format_heading()))?;
        self.write_rect(rect, radius)?;
        if !child_origins.is_empty() {
            self.write_group_frame(node, rect, child_origins)?;
        } else {
            if matches!(node.shape, NodeShape::End | NodeShape::Group) {
                let inner_border_size = rect.size.pad(-6.0, -6.0);
                self.write_rect(Rect { size: inner_border_size, ..rect }, radius - 3.0)?;
            }
            self.write_text_block(name, rect.center)?;
        }
        writeln!(self.0, "</g>")
    }

    /// Writes the heading of an expanded group, and the dashed lines between its regions.
    fn write_group_frame(
        &mut self,
        node: &DiagramNode,
        rect: Rect,
        child_origins: &[Point],
    ) -> fmt::Result {
        let separator_y = rect.top() + HEADING_HEIGHT;
        let (left, right) =
            (Point::new(rect.left(), separator_y), Point::new(rect.right(), separator_y));
        write!(self.0, "<path d=\"M{left}L{right}\"/>")?;
        for x in child_origins[1..].iter().map(|child_origin| child_origin.x - SUBGRAPH_MARGIN) {
            let (top, bottom) = (Point::new(x, separator_y), Point::new(x, rect.bottom()));
            write!(self.0, "<path class=\"dashed\" d=\"M{top}L{bottom}\"/>")?;
        }
        let center = Point::new(rect.center.x, separator_y - HEADING_HEIGHT / 2.0);
        self.write_text_line(&node.format_heading(), center)
    }

    fn write_fork(&mut self, rect: Rect) -> fmt::Result {
        let Point { x, y } = rect.center;
        let (top, right) = (Point::new(x, rect.top()), Point::new(rect.right(), y));
        let (bottom, left) = (Point::new(x, rect.bottom()), Point::new(rect.left(), y));
        writeln!(self.0, "<path class=\"fork\" d=\"M{top}L{right} {bottom} {left}Z\"/>")
    }

    fn write_alias(&mut self, node: &DiagramNode, rect: Rect) -> fmt::Result {
        write!(self.0, "<g class=\"alias\"")?;
        self.write_attribute("data-s", node.state.map(|state| state.0))?;
        self.0.push('>');
        self.write_rect(rect, 9.0)?;
        self.write_text_line(&format_alias(node), rect.center)?;
        writeln!(self.0, "</g>")
    }

    fn write_edge(&mut self, bundle: &EdgeBundle, route: &EdgeRoute) -> fmt::Result {
        let transition_indices = |edge: &DiagramEdge| edge.transitions.range();
        let dashed_class = if bundle[0].0.is_asynchronous { " dashed" } else { "" };
        write!(self.0, "<g class=\"arc{dashed_class}\"")?;
        self.write_attribute(
            "data-t",
            bundle.iter().flat_map(|(edge, _)| transition_indices(edge)),
        )?;
        write!(self.0, "><path d=\"M{}C", route.points[0])?;
        route.points[1..].iter().try_for_each(|point| write!(self.0, " {point}"))?;
        let (base, tip) = (route.points[route.points.len() - 1], route.tip);
        let arrowhead_corner =
            |side: f64| base + Point::new((base.y - tip.y) * side, (tip.x - base.x) * side);
        let (left, right) = (arrowhead_corner(0.45), arrowhead_corner(-0.45));
        write!(self.0, "\"/><path class=\"head\" d=\"M{tip}L{left} {right}Z\"/></g>")?;
        let mut top = route.label.top();
        for (edge, label) in bundle {
            let size = Size::new(route.label.size.width, compute_label_size(label).height);
            let rect = size.centered_at(route.label.center.x, top + size.height / 2.0);
            top += size.height;
            write!(self.0, "<g class=\"label\"")?;
            self.write_attribute("data-t", transition_indices(edge))?;
            self.0.push('>');
            if label.lines.len() > 1 {
                let label_texts: Vec<&str> = edge.label_texts().collect();
                write!(self.0, "<title>{}</title>", escape_xml(&label_texts.join(" ")))?;
            }
            self.write_rect(rect, 3.0)?;
            self.write_text_block(label, rect.center)?;
            writeln!(self.0, "</g>")?;
        }
        Ok(())
    }

    /// Writes `values` as a space-separated attribute. Writes nothing if `values` is empty.
    fn write_attribute(
        &mut self,
        name: &str,
        values: impl IntoIterator<Item: Display>,
    ) -> fmt::Result {
        let mut values = values.into_iter();
        let Some(first) = values.next() else {
            return Ok(());
        };
        write!(self.0, " {name}=\"{first}")?;
        values.try_for_each(|value| write!(self.0, " {value}"))?;
        self.0.write_char('"')
    }

    fn write_rect(&mut self, rect: Rect, radius: f64) -> fmt::Result {
        let Size { width, height } = rect.size;
        let [x, y, width, height, radius] =
            [rect.left(), rect.top(), width, height, radius].map(Pixels);
        write!(
            self.0,
            "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"{radius}\"/>"
        )
    }

    fn write_text_block(&mut self, text_block: &TextBlock, center: Point) -> fmt::Result {
        let top = center.y - text_block.size.height / 2.0;
        text_block.lines.iter().enumerate().try_for_each(|(index, line)| {
            let y = top + (index as f64 + 0.5) * text_block.line_height;
            self.write_text_line(line, Point::new(center.x, y))
        })
    }

    fn write_text_line(&mut self, text: &str, center: Point) -> fmt::Result {
        let (x, y, text) = (Pixels(center.x), Pixels(center.y), escape_xml(text));
        write!(self.0, "<text x=\"{x}\" y=\"{y}\" dy=\".35em\">{text}</text>")
    }
}

/// A length that displays rounded to a tenth of a pixel.
struct Pixels(f64);

impl Display for Pixels {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut buffer = ryu::Buffer::new();
        let digits = buffer.format((self.0 * 10.0).round() / 10.0);
        f.write_str(digits.strip_suffix(".0").unwrap_or(digits))
    }
}

impl Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{},{}", Pixels(self.x), Pixels(self.y))
    }
}

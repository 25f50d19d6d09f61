//! Parses Graphviz's DOT language by recursive descent, keeping only the attributes that the
//! importer uses.

use crate::diagnostic::Diagnostic;
use crate::import::scan::text::{SpannedText, TextCursor, strip_prefix_ignore_case};
use crate::source::Span;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;

const MAX_DEPTH: usize = 64;
const MAX_EDGES: usize = 5_000_000;

const SIDE_LABELS: [&str; 3] = ["xlabel", "taillabel", "headlabel"];

#[derive(Default)]
pub struct DotGraph<'a> {
    pub name: Option<SpannedText<'a>>,
    pub nodes: IndexMap<Cow<'a, str>, DotNode<'a>, rustc_hash::FxBuildHasher>,
    pub edges: Vec<DotEdge<'a>>,
}

pub struct DotNode<'a> {
    pub span: Span,
    pub attributes: Attributes<'a>,
}

pub struct DotEdge<'a> {
    pub from: usize,
    pub to: usize,
    pub span: Span,
    pub attributes: Attributes<'a>,
}

#[derive(Clone, Default)]
pub struct Attributes<'a> {
    pub label: Option<AttributeValue<'a>>,
    /// The values of `SIDE_LABELS`, each with its index in that array. Usually empty.
    pub side_labels: Vec<(usize, AttributeValue<'a>)>,
    pub probability: Option<SpannedText<'a>>,
    pub shape: NodeShape,
    /// Overrides the number of outlines of the shape.
    peripheries: Option<u32>,
    direction: EdgeDirection,
    /// The arrow shapes at the tail and at the head.
    arrow_shapes: [ArrowShape; 2],
    /// Whether the tail and the head end at the boundary of a cluster (`ltail`, `lhead`).
    pub is_clipped_to_cluster: [bool; 2],
    pub is_invisible: bool,
}

#[derive(Clone)]
pub struct AttributeValue<'a> {
    pub text: SpannedText<'a>,
    /// `true` if the value was written as `<…>`.
    pub is_html: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum NodeShape {
    #[default]
    Outlined,
    None,
    Point,
    Double,
    Record,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum EdgeDirection {
    #[default]
    Forward,
    Back,
    Both,
    None,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum ArrowShape {
    #[default]
    Arrow,
    Dot,
    None,
}

/// A list of `key=value` pairs.
type AttributeList<'a> = Vec<(Cow<'a, str>, AttributeValue<'a>)>;

#[derive(Clone, Default)]
struct Defaults<'a> {
    node: Attributes<'a>,
    edge: Attributes<'a>,
}

/// A named subgraph can be reopened, and keeps its nodes and default attributes.
#[derive(Default)]
struct Subgraph<'a> {
    nodes: BTreeSet<usize>,
    node_attributes: AttributeList<'a>,
    edge_attributes: AttributeList<'a>,
}

/// An operand of `->`.
enum Endpoint {
    Nodes(Vec<usize>),
    Subgraph(usize),
}

struct Parser<'a> {
    cursor: TextCursor<'a>,
    graph: DotGraph<'a>,
    is_strict: bool,
    /// Maps the tail, head and `key` of an edge to its index, so that a later statement can update
    /// it.
    keyed_edges: FxHashMap<(usize, usize, Cow<'a, str>), usize>,
    /// The subgraph at index 0 is the graph itself.
    subgraphs: Vec<Subgraph<'a>>,
    /// Maps a parent subgraph and a name to an index in `subgraphs`.
    named_subgraphs: FxHashMap<(usize, Cow<'a, str>), usize>,
    /// The subgraphs that are being parsed, outermost first.
    open_subgraphs: Vec<usize>,
}

type ParseResult<T> = Result<T, Diagnostic>;

pub fn parse_graph<'a>(text: &'a SpannedText<'a>) -> ParseResult<DotGraph<'a>> {
    let mut parser = Parser {
        cursor: TextCursor::new(text),
        graph: DotGraph::default(),
        is_strict: false,
        keyed_edges: FxHashMap::default(),
        subgraphs: vec![Subgraph::default()],
        named_subgraphs: FxHashMap::default(),
        open_subgraphs: Vec::new(),
    };
    parser.is_strict = parser.eat_keyword("strict");
    let start = parser.cursor.current_span();
    if parser.eat_keyword("graph") {
        return Err(Diagnostic::error("an undirected graph is not a state machine")
            .label(start, "")
            .hint("write `digraph`, with `->` for each transition"));
    }
    if !parser.eat_keyword("digraph") {
        return Err(parser.cursor.build_expected_error("`digraph`"));
    }
    if !parser.peek_is("{") {
        parser.graph.name = Some(parser.parse_id()?);
    }
    parser.parse_block(0, Defaults::default())?;
    parser.eat(";");
    parser.skip_trivia();
    match parser.cursor.peek() {
        None => Ok(parser.graph),
        Some(_) => Err(parser.cursor.build_expected_error("one graph only")),
    }
}

impl<'a> Parser<'a> {
    fn parse_block(&mut self, subgraph: usize, mut defaults: Defaults<'a>) -> ParseResult<()> {
        self.expect("{")?;
        if self.open_subgraphs.len() > MAX_DEPTH {
            let message = format!("subgraphs are nested more than {MAX_DEPTH} deep");
            return Err(Diagnostic::error(message).label(self.cursor.current_span(), ""));
        }
        self.open_subgraphs.push(subgraph);
        defaults.node.apply(&self.subgraphs[subgraph].node_attributes);
        defaults.edge.apply(&self.subgraphs[subgraph].edge_attributes);
        while !self.eat("}") {
            if self.eat(";") {
            } else if self.eat_keyword("node") {
                let attribute_list = self.parse_attribute_list()?;
                let subgraph_attributes = &mut self.subgraphs[subgraph].node_attributes;
                set_defaults(&mut defaults.node, subgraph_attributes, attribute_list);
            } else if self.eat_keyword("edge") {
                let attribute_list = self.parse_attribute_list()?;
                let subgraph_attributes = &mut self.subgraphs[subgraph].edge_attributes;
                set_defaults(&mut defaults.edge, subgraph_attributes, attribute_list);
            } else if self.eat_keyword("graph") {
                self.parse_attribute_list()?;
            } else {
                self.parse_statement(subgraph, &defaults)?;
            }
        }
        self.open_subgraphs.pop();
        Ok(())
    }

    fn parse_statement(
        &mut self,
        parent_subgraph: usize,
        defaults: &Defaults<'a>,
    ) -> ParseResult<()> {
        let start = self.cursor.offset;
        if self.parse_id().is_ok() && self.eat("=") {
            return self.parse_id().map(drop);
        }
        self.cursor.offset = start;
        let mut endpoints = vec![self.parse_endpoint(parent_subgraph, defaults)?];
        while self.eat("->") {
            endpoints.push(self.parse_endpoint(parent_subgraph, defaults)?);
        }
        let consumed = self.cursor.text_since(start);
        let span = consumed.subslice(consumed.trim_end()).span;
        let attribute_list = self.parse_attribute_list()?;
        match &endpoints[..] {
            [Endpoint::Nodes(nodes)] => nodes
                .iter()
                .for_each(|&node| self.graph.nodes[node].attributes.apply(&attribute_list)),
            // Graphviz does not apply the attributes after a subgraph to its nodes.
            [Endpoint::Subgraph(_)] => {}
            _ => self.add_edges(endpoints, &attribute_list, span, defaults)?,
        }
        Ok(())
    }

    fn add_edges(
        &mut self,
        endpoints: Vec<Endpoint>,
        attribute_list: &AttributeList<'a>,
        span: Span,
        defaults: &Defaults<'a>,
    ) -> ParseResult<()> {
        let expand_endpoint = |endpoint| match endpoint {
            Endpoint::Nodes(nodes) => nodes,
            Endpoint::Subgraph(subgraph) => Vec::from_iter(self.subgraphs[subgraph].nodes.clone()),
        };
        let node_lists: Vec<_> = endpoints.into_iter().map(expand_endpoint).collect();
        let key = match attribute_list.iter().rfind(|(key, _)| key == "key") {
            _ if self.is_strict => Some(Cow::default()),
            key => key.map(|(_, value)| value.text.text.clone()),
        };
        for pair in node_lists.windows(2) {
            if self.graph.edges.len() + pair[0].len() * pair[1].len() > MAX_EDGES {
                let message = format!("the graph has more than {MAX_EDGES} edges");
                return Err(Diagnostic::error(message).label(span, ""));
            }
            for &from in &pair[0] {
                for &to in &pair[1] {
                    let edge = self.get_or_add_edge(from, to, key.clone(), span, defaults);
                    edge.attributes.apply(attribute_list);
                }
            }
        }
        Ok(())
    }

    /// Returns the edge with `from`, `to` and `key`, adding one if there is none or `key` is
    /// `None`.
    fn get_or_add_edge(
        &mut self,
        from: usize,
        to: usize,
        key: Option<Cow<'a, str>>,
        span: Span,
        defaults: &Defaults<'a>,
    ) -> &mut DotEdge<'a> {
        let edges = &mut self.graph.edges;
        let index = key.map_or(edges.len(), |key| {
            *self.keyed_edges.entry((from, to, key)).or_insert(edges.len())
        });
        if index == edges.len() {
            let attributes = defaults.edge.clone();
            edges.push(DotEdge { from, to, span, attributes });
        }
        &mut edges[index]
    }

    /// Parses a subgraph or a comma-separated list of nodes.
    fn parse_endpoint(
        &mut self,
        parent_subgraph: usize,
        defaults: &Defaults<'a>,
    ) -> ParseResult<Endpoint> {
        let is_named = self.eat_keyword("subgraph") && !self.peek_is("{");
        if is_named || self.peek_is("{") {
            let mut subgraph = self.subgraphs.len();
            if is_named {
                let name = self.parse_id()?.text;
                subgraph = *self.named_subgraphs.entry((parent_subgraph, name)).or_insert(subgraph);
            }
            if subgraph == self.subgraphs.len() {
                self.subgraphs.push(Subgraph::default());
            }
            self.parse_block(subgraph, defaults.clone())?;
            return Ok(Endpoint::Subgraph(subgraph));
        }
        let mut nodes = Vec::new();
        loop {
            let SpannedText { text, span, .. } = self.parse_id()?;
            let entry = self.graph.nodes.entry(text);
            nodes.push(entry.index());
            for &subgraph in &self.open_subgraphs[1..] {
                self.subgraphs[subgraph].nodes.insert(entry.index());
            }
            entry.or_insert_with(|| DotNode { span, attributes: defaults.node.clone() });
            while self.eat(":") {
                self.parse_id()?;
            }
            if !self.eat(",") {
                return Ok(Endpoint::Nodes(nodes));
            }
        }
    }

    fn parse_attribute_list(&mut self) -> ParseResult<AttributeList<'a>> {
        let mut attribute_list = Vec::new();
        while self.eat("[") {
            while !self.eat("]") {
                let key = self.parse_id()?.text;
                if self.eat("=") {
                    let is_html = self.peek_is("<");
                    let text = self.parse_id()?;
                    attribute_list.push((key, AttributeValue { text, is_html }));
                }
                let _ = self.eat(",") || self.eat(";");
            }
        }
        Ok(attribute_list)
    }

    fn parse_id(&mut self) -> ParseResult<SpannedText<'a>> {
        if self.peek_is("<") {
            return self.cursor.parse_bracketed('<', '>');
        }
        if self.peek_is("\"") {
            let mut text = self.cursor.parse_quoted()?;
            while self.eat("+") && self.peek_is("\"") {
                text = text.concat("", &self.cursor.parse_quoted()?);
            }
            if text.contains('\\') {
                let joined = text.replace("\\\r\n", "").replace("\\\n", "");
                text = text.with_decoded_text(joined.replace("\\\"", "\""));
            }
            return Ok(text);
        }
        let start = self.cursor.offset;
        self.cursor.eat("-");
        if self.cursor.take_while(is_id_character).is_empty() {
            self.cursor.offset = start;
            return Err(self.cursor.build_expected_error("a DOT name or value"));
        }
        Ok(self.cursor.text_since(start))
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.skip_trivia();
        let rest = strip_prefix_ignore_case(self.cursor.rest(), keyword);
        let is_match = rest.is_some_and(|rest| !rest.starts_with(is_id_character));
        self.cursor.offset += if is_match { keyword.len() } else { 0 };
        is_match
    }

    fn skip_trivia(&mut self) {
        self.cursor.skip_trivia();
        while self.cursor.eat("#") {
            self.cursor.skip_line();
            self.cursor.skip_trivia();
        }
    }

    fn peek_is(&mut self, symbol: &str) -> bool {
        self.skip_trivia();
        self.cursor.peek_is(symbol)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.skip_trivia();
        self.cursor.eat(symbol)
    }

    fn expect(&mut self, symbol: &str) -> ParseResult<()> {
        if self.eat(symbol) {
            return Ok(());
        }
        Err(self.cursor.build_expected_error(&format!("`{symbol}`")))
    }
}

impl<'a> Attributes<'a> {
    /// Returns the text of the label, or `""` if there is none.
    pub fn label_text(&self) -> &str {
        self.label.as_ref().map_or("", |label| &label.text)
    }

    pub fn has_two_outlines(&self) -> bool {
        self.peripheries.map_or(self.shape == NodeShape::Double, |number| number == 2)
    }

    /// Returns the direction in which the edge's arrowheads point.
    pub fn effective_direction(&self) -> EdgeDirection {
        match (self.direction, self.arrow_shapes) {
            (EdgeDirection::Both, [ArrowShape::Arrow, ArrowShape::Arrow]) => EdgeDirection::Both,
            (EdgeDirection::Both, [_, ArrowShape::Arrow]) => EdgeDirection::Forward,
            (EdgeDirection::Both, [ArrowShape::Arrow, _]) => EdgeDirection::Back,
            (EdgeDirection::Both, _) | (EdgeDirection::Forward, [_, ArrowShape::None]) => {
                EdgeDirection::None
            }
            (direction, _) => direction,
        }
    }

    fn apply(&mut self, attribute_list: &AttributeList<'a>) {
        for (key, value) in attribute_list {
            self.set_attribute(key, value);
        }
    }

    /// Stores `value` and returns `true`, or returns `false` if the importer ignores `key`.
    fn set_attribute(&mut self, key: &str, value: &AttributeValue<'a>) -> bool {
        let parse_arrow_shape = |shape| match shape {
            "none" => ArrowShape::None,
            "dot" | "odot" => ArrowShape::Dot,
            _ => ArrowShape::Arrow,
        };
        match (key, &*value.text) {
            ("label", _) => self.label = Some(value.clone()),
            _ if let Some(side_index) = SIDE_LABELS.iter().position(|&name| name == key) => {
                self.side_labels.retain(|&(other_index, _)| other_index != side_index);
                self.side_labels.push((side_index, value.clone()));
                self.side_labels.sort_by_key(|&(side_index, _)| side_index);
            }
            ("probability" | "prob" | "p", _) => {
                self.probability = Some(value.text.clone()).filter(|text| !text.is_blank())
            }
            ("shape", "none" | "plain" | "plaintext") => self.shape = NodeShape::None,
            ("shape", "point") => self.shape = NodeShape::Point,
            ("shape", "doublecircle" | "doubleoctagon") => self.shape = NodeShape::Double,
            ("peripheries", number) => self.peripheries = number.parse().ok(),
            ("shape", "record" | "Mrecord") => self.shape = NodeShape::Record,
            ("shape", _) => self.shape = NodeShape::Outlined,
            ("dir", "back") => self.direction = EdgeDirection::Back,
            ("dir", "both") => self.direction = EdgeDirection::Both,
            ("dir", "none") => self.direction = EdgeDirection::None,
            ("dir", _) => self.direction = EdgeDirection::Forward,
            ("arrowtail", shape) => self.arrow_shapes[0] = parse_arrow_shape(shape),
            ("arrowhead", shape) => self.arrow_shapes[1] = parse_arrow_shape(shape),
            ("ltail", cluster) => self.is_clipped_to_cluster[0] = !cluster.is_empty(),
            ("lhead", cluster) => self.is_clipped_to_cluster[1] = !cluster.is_empty(),
            ("style", style) => self.is_invisible = style.contains("invis"),
            _ => return false,
        }
        true
    }
}

/// Applies `attribute_list` to `defaults`, and stores the last value of each supported key in
/// `subgraph_attributes`.
fn set_defaults<'a>(
    defaults: &mut Attributes<'a>,
    subgraph_attributes: &mut AttributeList<'a>,
    attribute_list: AttributeList<'a>,
) {
    for (key, value) in attribute_list {
        if defaults.set_attribute(&key, &value) {
            subgraph_attributes.retain(|(other_key, _)| *other_key != key);
            subgraph_attributes.push((key, value));
        }
    }
}

fn is_id_character(character: char) -> bool {
    let is_letter = !character.is_ascii() && !character.is_whitespace();
    is_letter || character.is_ascii_alphanumeric() || matches!(character, '_' | '.')
}

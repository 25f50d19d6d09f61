//! Converts a lowered chart to a syntax tree, with one model for each region that is not flattened.

mod transitions;
mod variables;

use super::chart::{Chart, ROOT, StateId, StateKind};
use super::diagnostics::ImportDiagnostics;
use super::names::{NameAllocator, to_identifier};
use super::scan::text::{collapse_whitespace, is_line_end};
use super::script::{ScriptTranslator, Statement};
use crate::source::Span;
use crate::syntax::ast::{self, Item, ItemKind, Name};
use compact_str::CompactString;

struct Emitter<'c> {
    chart: &'c Chart,
    /// The emitted name of each state, or of a region's model. Indexed by `StateId`.
    names: Vec<CompactString>,
    translator: ScriptTranslator,
    diagnostics: ImportDiagnostics,
}

pub fn emit_file(chart: &mut Chart) -> ast::File {
    let mut declaration_names = NameAllocator::for_declarations();
    let (mut variables, translator) = variables::declare_variables(chart, &mut declaration_names);
    let mut states = vec![Vec::new(); chart.states.len()];
    let mut transitions = vec![Vec::new(); chart.states.len()];
    for (id, state) in chart.states.iter().enumerate() {
        if matches!(state.kind, StateKind::Simple | StateKind::Transient | StateKind::Composite)
            && !state.is_flattened
        {
            states[chart.declaring_region(id)].push(id);
        }
    }
    let names = assign_names(chart, &states, &mut declaration_names);
    let diagnostics = std::mem::take(&mut chart.diagnostics);
    for transition in &chart.transitions {
        transitions[chart.declaring_region(transition.from)].push(transition);
    }
    let mut emitter = Emitter { chart, names, translator, diagnostics };

    let mut items: Vec<_> = chart.comments.iter().flat_map(|text| build_comments(text)).collect();
    let regions: Vec<_> = model_regions(chart).collect();
    if regions.len() > 1 {
        items.append(&mut variables);
    }
    for region in regions {
        let mut body = std::mem::take(&mut variables);
        body.extend(emitter.emit_states(&states[region]));
        body.extend(emitter.emit_transitions(&mut transitions[region]));
        body.extend(emitter.emit_end_transition().into_iter().filter(|_| region == ROOT));
        let name = emitter.emit_name(region);
        let model = ItemKind::Model(Box::new(ast::Model { name, items: body }));
        items.push(build_documented_item(model, &chart[region].doc));
    }
    chart.diagnostics = emitter.diagnostics;
    ast::File { items }
}

fn model_regions(chart: &Chart) -> impl Iterator<Item = StateId> {
    (0..chart.states.len())
        .filter(|&id| chart[id].kind == StateKind::Region && !chart[id].is_flattened)
}

/// Returns the emitted names, indexed by `StateId`. `states` lists the states of each model region.
/// Names from the source file are reserved before generated ones.
fn assign_names(
    chart: &mut Chart,
    states: &[Vec<StateId>],
    declaration_names: &mut NameAllocator,
) -> Vec<CompactString> {
    let mut names = vec![CompactString::default(); chart.states.len()];
    let mut renamed = Vec::new();

    for region in model_regions(chart) {
        names[region] = declaration_names.allocate_unique(&to_identifier(&chart[region].name));
        for (pseudostate, name) in
            [(chart[region].initial_state, "Invoke"), (chart[region].final_state, "End")]
        {
            pseudostate.into_iter().for_each(|pseudostate| names[pseudostate] = name.into());
        }
        let mut state_names = NameAllocator::for_states();
        let mut conflicting_states = Vec::new();
        for &state in &states[region] {
            let is_user_named = chart[state].span != Span::DUMMY && !chart[state].name.is_empty();
            match is_user_named.then(|| state_names.try_reserve(&chart[state].name)).flatten() {
                Some(name) => names[state] = name,
                None => conflicting_states.push(state),
            }
        }
        for state in conflicting_states {
            let (name, span) = (&chart[state].name, chart[state].span);
            names[state] =
                state_names.allocate_unique(if name.is_empty() { "unnamed" } else { name });
            if span != Span::DUMMY {
                renamed.push((names[state].to_string(), span));
            }
        }
    }
    let hint = "give each state a unique name, other than `Invoke` and `End`";
    chart.diagnostics.warn_with_list(
        "renamed with a numeric suffix, because the name is already in use",
        &renamed,
        hint,
    );
    names
}

impl Emitter<'_> {
    /// Emits the declarations of `states`. Consecutive states without a body or documentation share
    /// a line.
    fn emit_states(&mut self, states: &[StateId]) -> Vec<Item> {
        const MAX_LINE_WIDTH: usize = 68;
        let mut items: Vec<Item> = Vec::new();
        let mut remaining_width = 0;
        for &id in states {
            let (state, doc) = (self.emit_state(id), &self.chart[id].doc);
            let is_bare = state.body.is_none() && doc.is_empty();
            let width = state.name.text.len() + ", ".len();
            match items.last_mut().map(|item| &mut item.kind) {
                Some(ItemKind::States(line)) if is_bare && width <= remaining_width => {
                    line.push(state);
                    remaining_width -= width;
                }
                _ => {
                    items.push(build_documented_item(ItemKind::States(vec![state]), doc));
                    remaining_width =
                        if is_bare { MAX_LINE_WIDTH.saturating_sub(width) } else { 0 };
                }
            }
        }
        items
    }

    fn emit_state(&mut self, id: StateId) -> ast::State {
        let state = &self.chart[id];
        let covers = Some(emit_requirements(&state.covers)).filter(|covers| !covers.is_empty());
        let clauses = [
            self.emit_block(&state.entry).map(ast::StateClause::Entry),
            self.emit_block(&state.exit).map(ast::StateClause::Exit),
            covers.map(ast::StateClause::Covers),
        ];
        let body = ast::StateBody {
            models: state.regions.iter().map(|&region| self.emit_name(region)).collect(),
            clauses: clauses.into_iter().flatten().collect(),
        };
        ast::State {
            name: self.emit_name(id),
            body: (body != ast::StateBody::default()).then(|| Box::new(body)),
        }
    }

    fn emit_block(&mut self, statements: &[Statement]) -> Option<ast::Block> {
        if statements.is_empty() {
            return None;
        }
        self.diagnostics.ok_or_report(self.translator.translate_block(statements))
    }

    fn emit_name(&self, state: StateId) -> Name {
        Name::new(self.names[state].clone())
    }
}

fn emit_requirements(covers: &[CompactString]) -> Vec<Name> {
    let distinct: indexmap::IndexSet<_> = covers.iter().cloned().collect();
    distinct.into_iter().map(Name::new).collect()
}

fn build_documented_item(kind: ItemKind, doc: &[String]) -> Item {
    let lines: Vec<_> = doc.iter().flat_map(|text| split_comment_lines(text)).collect();
    let doc = (!lines.is_empty()).then(|| lines.join("\n").into());
    Item { doc, ..kind.into() }
}

fn build_comments(text: &str) -> impl Iterator<Item = Item> {
    split_comment_lines(text).map(|line| ItemKind::Comment(line.as_str().into()).into())
}

/// Splits `text` into non-empty lines without control characters, which are safe inside a comment.
fn split_comment_lines(text: &str) -> impl Iterator<Item = CompactString> {
    let sanitize = |line: &str| collapse_whitespace(&line.replace(char::is_control, " "));
    text.split(is_line_end).map(sanitize).filter(|line| !line.is_empty())
}

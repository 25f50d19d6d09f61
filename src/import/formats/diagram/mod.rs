//! Reads state diagrams in PlantUML and in Mermaid, whose syntax derives from PlantUML's.

mod line;
mod mermaid;
mod parent_state;
mod plain_text;
mod plantuml;

use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, StateId, StateKind, TransitionKind};
use crate::import::label::LabelTranslator;
use crate::import::scan::text::{
    SpannedText, collapse_whitespace, is_line_end, strip_prefix_ignore_case,
};
use crate::source::Span;
use compact_str::{CompactString, format_compact};
use line::{DiagramLine, StateDeclaration};
use plain_text::to_plain_text;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum DiagramDialect {
    PlantUml,
    Mermaid,
}

enum DiagramStatement<'a> {
    Line(&'a str),
    Note {
        /// The id of the state that the note is attached to.
        attached_to: Option<&'a str>,
        /// The id by which arrows refer to the note.
        id: Option<&'a str>,
        lines: Vec<&'a str>,
    },
}

struct DiagramBuilder<'c> {
    chart: &'c mut Chart,
    dialect: DiagramDialect,
    states: FxHashMap<CompactString, StateId>,
    /// The states whose id was already in use, keyed by their parent state and that id.
    shadowed_states: FxHashMap<(StateId, CompactString), StateId>,
    /// The PlantUML states that have been declared, whose parent can no longer change.
    declared_states: FxHashSet<StateId>,
    note_ids: FxHashSet<CompactString>,
    /// The state that the previous line declared, to which a `{` on its own line applies.
    last_declared: Option<StateId>,
    /// The states with an unclosed `{`, each with its current region, or `None` if it has no region
    /// yet.
    open_states: Vec<(StateId, Option<StateId>)>,
    labels: LabelTranslator,
}

pub fn read_diagram(
    text: &SpannedText,
    dialect: DiagramDialect,
    chart: &mut Chart,
) -> Result<(), Diagnostic> {
    let statements = match dialect {
        DiagramDialect::PlantUml => plantuml::parse_statements(text, &mut chart.diagnostics)?,
        DiagramDialect::Mermaid => mermaid::parse_statements(text, &mut chart.diagnostics)?,
    };
    let mut builder = DiagramBuilder {
        chart,
        dialect,
        states: FxHashMap::default(),
        shadowed_states: FxHashMap::default(),
        declared_states: FxHashSet::default(),
        note_ids: FxHashSet::default(),
        last_declared: None,
        open_states: Vec::new(),
        labels: LabelTranslator::default(),
    };
    for statement in statements {
        match statement {
            DiagramStatement::Line(mut rest) => {
                while !rest.is_empty() {
                    let remaining_len = builder.add_line(&text.subslice(rest))?;
                    rest = rest[rest.len() - remaining_len..].trim();
                }
            }
            DiagramStatement::Note { attached_to, id, lines } => {
                builder.note_ids.extend(id.map(CompactString::from));
                builder.add_note(attached_to, &lines);
            }
        }
    }
    builder.finish()
}

impl DiagramBuilder<'_> {
    /// Adds the first statement of `text` to the chart, and returns the length of the unparsed
    /// remainder.
    fn add_line(&mut self, text: &SpannedText) -> Result<usize, Diagnostic> {
        let (line, rest) = line::parse_line(text).ok_or_else(|| {
            Diagnostic::error("cannot read this as part of a state diagram")
                .label(text.span, "expected `A --> B : event`, `state A` or `A : description`")
        })?;
        let build_unmatched_error =
            || Diagnostic::error("no composite state is open here").label(text.span, "");
        let last_declared = self.last_declared.take();
        match line {
            DiagramLine::Arrow { is_hidden: true, .. } => {}
            DiagramLine::Arrow { from, to, .. }
                if self.note_ids.contains(&*from) || self.note_ids.contains(&*to) => {}
            DiagramLine::Arrow { from, to, label, .. } => {
                let (from, to) = (
                    self.resolve_endpoint(&from, Chart::get_or_add_initial)?,
                    self.resolve_endpoint(&to, Chart::get_or_add_final)?,
                );
                let label = to_plain_text(&label, self.dialect);
                let label = label.subslice(label.trim_end_matches(';'));
                self.labels.add_transition(self.chart, from, to, &label, text.span);
            }
            DiagramLine::State(declaration) => self.declare_state(declaration)?,
            DiagramLine::Open => self.open_state(last_declared.ok_or_else(|| {
                Diagnostic::error("this `{` follows no state").label(text.span, "")
            })?),
            DiagramLine::Close => drop(self.open_states.pop().ok_or_else(build_unmatched_error)?),
            DiagramLine::NextRegion => {
                let (state, region) =
                    self.open_states.last_mut().ok_or_else(build_unmatched_error)?;
                if region.is_some() {
                    *region = Some(self.chart.add_region(*state)?);
                }
            }
        }
        Ok(rest.len())
    }

    fn declare_state(&mut self, declaration: StateDeclaration) -> Result<(), Diagnostic> {
        let StateDeclaration { id, title, stereotype, description, is_explicit, opens_block } =
            declaration;
        let state = self.get_or_add_state(&id)?;
        match self.dialect {
            DiagramDialect::Mermaid => self.assign_mermaid_parent(state, id.span)?,
            DiagramDialect::PlantUml => {
                self.assign_plantuml_parent(state, &id, is_explicit, opens_block)?
            }
        }
        self.chart[state]
            .doc
            .extend(title.map(|title| to_plain_text(&title, self.dialect).to_string()));
        if let Some(stereotype) = stereotype {
            self.apply_stereotype(state, &stereotype)?;
        }
        let description = description.unwrap_or_default();
        let description = to_plain_text(&description, self.dialect);
        for line in split_description(&description) {
            self.labels.add_description(self.chart, state, &description.subslice(line));
        }
        if opens_block {
            self.open_state(state)
        } else {
            self.last_declared = Some(state);
        }
        Ok(())
    }

    fn open_state(&mut self, state: StateId) {
        self.open_states.push((state, self.chart[state].regions.last().copied()));
    }

    fn apply_stereotype(
        &mut self,
        state: StateId,
        stereotype: &SpannedText,
    ) -> Result<(), Diagnostic> {
        let region = self.chart[state].parent;
        let kind = match stereotype.trim().to_ascii_lowercase().as_str() {
            "choice" | "junction" | "entrypoint" | "exitpoint" | "inputpin" | "outputpin" => {
                StateKind::Transient
            }
            "history" => StateKind::ShallowHistory,
            "history*" | "deephistory" => StateKind::DeepHistory,
            "start" => {
                let initial = self.chart.get_or_add_initial(region);
                self.chart.add_transition(initial, state, Span::DUMMY);
                StateKind::Transient
            }
            "end" => {
                let end = self.chart.get_or_add_final(region);
                self.chart.add_transition(state, end, Span::DUMMY);
                StateKind::Transient
            }
            bar @ ("fork" | "join") => {
                return Err(build_bar_error(&format!("`<<{bar}>>`"), stereotype.span));
            }
            _ => return Ok(()),
        };
        if self.chart[state].regions.is_empty() {
            self.chart[state].kind = kind;
        }
        Ok(())
    }

    /// Returns the state that `name` denotes at one end of an arrow. `get_pseudostate` resolves
    /// `[*]`.
    fn resolve_endpoint(
        &mut self,
        name: &SpannedText,
        get_pseudostate: fn(&mut Chart, StateId) -> StateId,
    ) -> Result<StateId, Diagnostic> {
        if &**name == "[*]" {
            let region = self.get_or_add_current_region()?;
            return Ok(get_pseudostate(self.chart, region));
        }
        if name.starts_with("==") && name.ends_with("==") {
            return Err(build_bar_error("synchronisation", name.span));
        }
        let mut histories =
            [("[H]", StateKind::ShallowHistory), ("[H*]", StateKind::DeepHistory)].into_iter();
        if let Some((owner, suffix, kind)) =
            histories.find_map(|(suffix, kind)| Some((name.strip_suffix(suffix)?, suffix, kind)))
        {
            let region = match owner {
                "" => self.get_or_add_current_region()?,
                _ => {
                    let owner = self.get_or_add_state(&name.subslice(owner))?;
                    self.get_or_add_first_region(owner)?
                }
            };
            let title = format_compact!("{}_history", self.chart[region].name);
            let add_history_state = || self.chart.add_state(region, kind, &title, name.span);
            return Ok(*self
                .states
                .entry(format_compact!("{suffix}{region}"))
                .or_insert_with(add_history_state));
        }
        let state = self.get_or_add_state(name)?;
        if self.dialect == DiagramDialect::Mermaid {
            self.assign_mermaid_parent(state, name.span)?;
        }
        Ok(state)
    }

    /// Returns the state with `id`, adding it to the current region if it is new. In PlantUML,
    /// `A.B` is the child `B` of `A`, even if another state is named `B`.
    fn get_or_add_state(&mut self, id: &SpannedText) -> Result<StateId, Diagnostic> {
        if let Some(existing) = self.find_state(id) {
            return Ok(existing);
        }
        let qualified = id
            .rsplit_once('.')
            .filter(|_| self.dialect == DiagramDialect::PlantUml)
            .and_then(|(path, name)| Some((self.find_state(path)?, name)));
        let (region, name) = match qualified {
            Some((owner, name)) => (self.get_or_add_first_region(owner)?, name),
            None => (self.get_or_add_current_region()?, &**id),
        };
        let title = collapse_whitespace(&to_plain_text(&id.subslice(name), self.dialect));
        let state = self.chart.add_state(region, StateKind::Simple, &title, id.span);
        self.declared_states.extend(qualified.map(|_| state));
        if *self.states.entry(name.into()).or_insert(state) != state {
            self.shadowed_states.insert((self.chart[region].parent, name.into()), state);
        }
        Ok(state)
    }

    fn find_state(&self, id: &str) -> Option<StateId> {
        let find_shadowed =
            |owner, name: &str| self.shadowed_states.get(&(owner, name.into())).copied();
        let find_by_name = |name: &str| {
            let local = self
                .open_states
                .last()
                .and_then(|&(open_state, _)| find_shadowed(open_state, name));
            local.or_else(|| self.states.get(name).copied())
        };
        let find_child = |owner: StateId, name: &str| {
            let is_inside =
                |&state: &StateId| self.chart[owner].regions.contains(&self.chart[state].parent);
            find_shadowed(owner, name).or_else(|| self.states.get(name).copied().filter(is_inside))
        };
        let mut path = id.split('.');
        let outermost = path.next().filter(|_| self.dialect == DiagramDialect::PlantUml);
        find_by_name(id).or_else(|| path.try_fold(find_by_name(outermost?)?, find_child))
    }

    /// Returns the region that is being parsed, creating it on first use.
    fn get_or_add_current_region(&mut self) -> Result<StateId, Diagnostic> {
        let Some(&(state, existing)) = self.open_states.last() else {
            return Ok(ROOT);
        };
        let region = existing.map_or_else(|| self.get_or_add_first_region(state), Ok)?;
        self.open_states.pop();
        self.open_states.push((state, Some(region)));
        Ok(region)
    }

    fn get_or_add_first_region(&mut self, state: StateId) -> Result<StateId, Diagnostic> {
        let existing = self.chart[state].regions.first().copied();
        existing.map_or_else(|| self.chart.add_region(state), Ok)
    }

    fn add_note(&mut self, attached_to: Option<&str>, lines: &[&str]) {
        let lines = lines.iter().map(|line| {
            to_plain_text(&SpannedText::with_approximate_span(*line, Span::DUMMY), self.dialect)
                .to_string()
        });
        match attached_to.and_then(|id| self.find_state(id)) {
            Some(state) => self.chart[state].doc.extend(lines),
            None => self.chart.comments.extend(lines),
        }
    }

    fn finish(self) -> Result<(), Diagnostic> {
        let chart = self.chart;
        if let Some(&(state, _)) = self.open_states.last() {
            let message = format!("the `{{` of `{}` is never closed", chart[state].name);
            return Err(Diagnostic::error(message).label(chart[state].span, ""));
        }
        let mut composites =
            (0..chart.states.len()).filter(|&id| chart[id].kind == StateKind::Composite);
        composites.try_for_each(|state| chart.check_depth(state))?;
        parent_state::warn_external_initial_targets(chart);
        // An eventless transition is a completion transition only if its source can complete.
        // Otherwise it may fire at any time.
        for index in 0..chart.transitions.len() {
            let transition = &chart.transitions[index];
            if transition.event.is_none()
                && transition.kind == TransitionKind::External
                && chart.can_complete(transition.from)
            {
                chart.transitions[index].kind = TransitionKind::Completion;
            }
        }
        for state in 0..chart.states.len() {
            let regions = chart[state].regions.clone();
            for (index, &region) in regions.iter().enumerate().filter(|_| regions.len() > 1) {
                chart[region].name = format_compact!("{}{}", chart[state].name, index + 1);
            }
        }
        self.labels.finish(chart);
        Ok(())
    }
}

fn build_bar_error(kind: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("cannot translate a {kind} bar"))
        .label(span, "")
        .hint("draw the branches as regions of one composite state, separated by `--`")
}

/// Splits a description into logical lines. A line that ends in `/` continues on the next, and so
/// does an action that ends in `;` or `,`, unless the next line has its own action.
fn split_description(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut lines = non_blank_lines(text);
        let first = lines.next()?;
        let (mut last, has_action) = (first, first.contains('/'));
        for next in lines {
            let continues = has_action && last.ends_with([';', ',']) && !next.contains('/');
            if !continues && !last.ends_with('/') {
                break;
            }
            last = next;
        }
        let entry = slice_between(text, first, last);
        text = &text[subslice_offset(text, last) + last.len()..];
        Some(entry)
    })
}

/// Returns the part of `text` from the start of its subslice `first` to the end of its subslice
/// `last`.
fn slice_between<'t>(text: &'t str, first: &str, last: &str) -> &'t str {
    &text[subslice_offset(text, first)..subslice_offset(text, last) + last.len()]
}

fn subslice_offset(text: &str, slice: &str) -> usize {
    slice.as_ptr().addr() - text.as_ptr().addr()
}

/// Iterates over the trimmed, non-blank lines of `text`.
fn non_blank_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_line_end).map(str::trim).filter(|line| !line.is_empty())
}

/// Consumes a block and returns its lines before the first one that satisfies `is_last`. An
/// unclosed block is an error at `opening`, because it would consume the rest of the diagram.
fn read_block<'a>(
    opening: &SpannedText,
    lines: &mut impl Iterator<Item = &'a str>,
    mut is_last: impl FnMut(&str) -> bool,
) -> Result<Vec<&'a str>, Diagnostic> {
    let mut content = Vec::new();
    for line in lines {
        if is_last(line) {
            return Ok(content);
        }
        content.push(line);
    }
    Err(build_unclosed_block_error(opening))
}

fn build_unclosed_block_error(opening: &SpannedText) -> Diagnostic {
    Diagnostic::error("this block is never closed").label(opening.span, "")
}

/// Returns `true` if `line` is `end` followed by `keyword`, as in `end note`.
fn is_end_of(line: &str, keyword: &str) -> bool {
    strip_prefix_ignore_case(line, "end")
        .is_some_and(|rest| rest.trim().eq_ignore_ascii_case(keyword))
}

/// Returns `true` if `line` starts with `keyword`, and not with a state of that name.
fn starts_with_keyword(line: &str, keyword: &str) -> bool {
    strip_prefix_ignore_case(line, keyword).is_some_and(|rest| {
        let is_word_boundary = rest.chars().next().is_none_or(char::is_whitespace);
        is_word_boundary
            && !rest.trim_start().starts_with(['-', ':'])
            && !rest.trim_start().starts_with("<-")
    })
}

/// Parses `note left of A : text`, `note "text" as N`, or such a heading followed by lines that end
/// with `end note` or are enclosed in braces.
fn parse_note<'a>(
    file: &SpannedText,
    line: &'a str,
    lines: &mut impl Iterator<Item = &'a str>,
) -> Result<DiagramStatement<'a>, Diagnostic> {
    let id = line
        .rsplit_once(" as ")
        .filter(|(_, id)| !id.contains('"'))
        .and_then(|(_, id)| id.split_whitespace().next());
    if let Some(text) = line
        .split('"')
        .nth(1)
        .filter(|_| !line.contains(" of ") || line[4..].trim_start().starts_with('"'))
    {
        let (attached_to, lines) = (None, vec![text]);
        return Ok(DiagramStatement::Note { attached_to, id, lines });
    }
    let (heading, text) =
        line.split_once(':').map_or((line, None), |(heading, text)| (heading, Some(text)));
    let attached_to = heading.split_once(" of ").and_then(|(_, id)| id.split_whitespace().next());
    let id = id.filter(|_| text.is_none());
    let lines = match text {
        Some(text) => vec![text],
        None if line.ends_with('{') => read_block(&file.subslice(line), lines, |line| line == "}")?,
        None => read_block(&file.subslice(line), lines, |line| is_end_of(line, "note"))?,
    };
    Ok(DiagramStatement::Note { attached_to, id, lines })
}

fn build_extra_diagram_warning(span: Span) -> Diagnostic {
    Diagnostic::warning("only the first diagram of the file is read")
        .label(span, "this diagram is ignored")
}

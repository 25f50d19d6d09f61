//! Reads W3C State Chart XML (SCXML).

mod content;
mod deferred_exit;

use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, StateId, StateKind, Transition, TransitionKind};
use crate::import::scan::text::SpannedText;
use crate::import::scan::xml::XmlElement;
use crate::import::script::{Expr, Statement, VariableScope};
use crate::source::Span;
use compact_str::{CompactString, format_compact};
use rustc_hash::FxHashMap;

const NAMESPACE: &str = "http://www.w3.org/2005/07/scxml";

struct ScxmlReader<'c> {
    chart: &'c mut Chart,
    state_ids: FxHashMap<CompactString, StateId>,
    is_jexl: bool,
    /// `true` if the data of a state are initialized when it is first entered.
    has_late_binding: bool,
    /// The `<script>`s outside executable content, which run after all data are initialized.
    scripts: Vec<Statement>,
}

pub fn read_scxml(root: XmlElement, chart: &mut Chart) -> Result<(), Diagnostic> {
    chart.uses_scxml_semantics = true;
    if let Some(name) = root.attribute("name").filter(|name| !name.is_blank()) {
        chart[ROOT].name = (*name).into();
    }
    let data_model = root.attribute("datamodel").unwrap_or_default();
    if matches!(&*data_model, "xpath" | "lua" | "python" | "promela") {
        let message = format!("cannot translate the data model `{}`", &*data_model);
        return Err(
            Diagnostic::error(message).label(data_model.span, "expected `ecmascript` or `jexl`")
        );
    }
    let mut reader = ScxmlReader {
        chart,
        state_ids: FxHashMap::default(),
        is_jexl: &*data_model == "jexl",
        has_late_binding: root.attribute("binding").as_deref() == Some("late"),
        scripts: Vec::new(),
    };
    // A transition may refer to a state that is declared later, so all states are added first.
    let mut states = vec![(root, ROOT)];
    reader.add_children(root, ROOT, &mut states)?;
    for &(element, state) in &states {
        reader.read_state_content(element, state);
    }
    reader.chart.setup.append(&mut reader.scripts);
    let variables = chart.variables.iter().enumerate();
    for (flag, (scope, ..)) in variables {
        if let VariableScope::Activity(state) = *scope {
            chart.states[state].activity_flag = Some(flag);
        }
    }
    deferred_exit::defer_exit_actions(chart);
    Ok(())
}

impl ScxmlReader<'_> {
    fn add_children<'a>(
        &mut self,
        parent: XmlElement<'a>,
        owner: StateId,
        states: &mut Vec<(XmlElement<'a>, StateId)>,
    ) -> Result<(), Diagnostic> {
        let is_parallel = parent.name() == "parallel";
        let is_state =
            |child: &XmlElement| matches!(child.name(), "state" | "parallel" | "final" | "history");
        for element in parent.children().filter(is_state) {
            if is_parallel && element.name() == "history" {
                let message = "cannot translate the history of a parallel state";
                return Err(Diagnostic::error(message)
                    .label(element.span(), "its regions always start at their initial states"));
            }
            let region = match self.chart[owner].regions.first() {
                _ if owner == ROOT => ROOT,
                Some(&region) if !is_parallel => region,
                _ => self.chart.add_region(owner)?,
            };
            let state = self.add_state(element, region)?;
            states.push((element, state));
            if !matches!(element.name(), "final" | "history") {
                self.add_children(element, state, states)?;
            }
            if is_parallel {
                self.connect_parallel_region(region, state);
            }
        }
        Ok(())
    }

    fn add_state(&mut self, element: XmlElement, region: StateId) -> Result<StateId, Diagnostic> {
        let kind = match (element.name(), element.attribute("type").as_deref()) {
            ("history", Some("deep")) => StateKind::DeepHistory,
            ("history", _) => StateKind::ShallowHistory,
            ("final", _) => StateKind::Transient,
            _ => StateKind::Simple,
        };
        let id = element.attribute("id");
        let span = id.as_ref().map_or(element.span(), |id| id.span);
        let state =
            self.chart.add_state(region, kind, id.as_deref().unwrap_or(element.name()), span);
        if let Some(first) = id.and_then(|id| self.state_ids.insert((*id).into(), state)) {
            let message = format!("two states have the id `{}`", self.chart[state].name);
            return Err(Diagnostic::error(message)
                .label(span, "")
                .label(self.chart[first].span, "the first"));
        }
        if element.name() == "final" {
            let end = self.chart.get_or_add_final(region);
            self.chart.add_transition(state, end, Span::DUMMY);
        }
        Ok(state)
    }

    /// Adds the initial and completion transitions of `region`, whose only state is a child of
    /// `<parallel>`.
    fn connect_parallel_region(&mut self, region: StateId, state: StateId) {
        self.chart[region].name = self.chart[state].name.clone();
        let initial = self.chart.get_or_add_initial(region);
        self.chart.add_transition(initial, state, Span::DUMMY);
        if self.chart.can_complete(state) {
            let end = self.chart.get_or_add_final(region);
            let completion = self.chart.add_transition(state, end, Span::DUMMY);
            completion.kind = TransitionKind::Completion;
        }
    }

    fn read_state_content(&mut self, element: XmlElement, state: StateId) {
        let mut results = vec![self.add_initial_transition(element, state)];
        for child in element.children() {
            match child.name() {
                "state" | "parallel" | "final" | "history" | "initial" => {}
                "onentry" => {
                    let entry = self.parse_content(child);
                    self.chart[state].entry.extend(entry);
                }
                "onexit" => {
                    let exit = self.parse_content(child);
                    self.chart[state].exit.extend(exit);
                }
                "datamodel" => self.bind_data(child, state),
                "script" => results
                    .push(self.parse_statement(child, 0).map(|script| self.scripts.extend(script))),
                "transition" if state != ROOT && element.name() != "final" => {
                    results.push(self.add_transitions(child, state))
                }
                _ if is_editor_metadata(child) => {}
                _ => results.push(Err(build_unsupported_error(child))),
            }
        }
        for result in results {
            self.chart.diagnostics.ok_or_report(result);
        }
    }

    fn bind_data(&mut self, datamodel: XmlElement, state: StateId) {
        let mut initializers = self.parse_content(datamodel);
        if state == ROOT || !self.has_late_binding {
            return self.chart.setup.extend(initializers);
        }
        let name = format_compact!("{}_entered", self.chart[state].name);
        let is_bound =
            self.chart.variables.intern(VariableScope::Binding(state), &name, Span::DUMMY);
        initializers.push(Statement::assign_bool(is_bound, true));
        let initialization =
            Statement::If(Expr::variable(is_bound).negate(), initializers, Vec::new());
        self.chart[state].entry.insert(0, initialization);
    }

    /// Adds the initial transition given by `<initial>` or the attribute `initial`, or else one to
    /// the first child.
    fn add_initial_transition(
        &mut self,
        element: XmlElement,
        state: StateId,
    ) -> Result<(), Diagnostic> {
        let region = match self.chart[state].regions[..] {
            _ if state == ROOT => ROOT,
            [region] if element.name() != "parallel" => region,
            _ => return Ok(()),
        };
        let initial_transition = element
            .children_named("initial")
            .flat_map(|initial| initial.children_named("transition"))
            .next();
        let attribute = element.attribute("initial").or_else(|| element.attribute("initialstate"));
        let target_ids = initial_transition
            .map(|initial_transition| initial_transition.require_attribute("target"))
            .transpose()?
            .or(attribute);
        let can_be_default = |&child: &StateId| {
            let child = &self.chart[child];
            child.parent == region
                && matches!(
                    child.kind,
                    StateKind::Simple | StateKind::Composite | StateKind::Transient
                )
        };
        let Some(to) = target_ids
            .as_ref()
            .map(|ids| self.resolve_target(ids))
            .transpose()?
            .or_else(|| (region + 1..self.chart.states.len()).find(can_be_default))
        else {
            return Ok(());
        };
        if let Some(target_ids) = target_ids.filter(|_| !self.chart.is_ancestor_of(region, to)) {
            return Err(Diagnostic::error("an initial state must be inside its parent")
                .label(target_ids.span, ""));
        }
        let action = initial_transition
            .map(|initial_transition| self.parse_content(initial_transition))
            .unwrap_or_default();
        let initial = self.chart.get_or_add_initial(region);
        self.chart
            .add_transition(initial, to, initial_transition.unwrap_or(element).span())
            .action = action;
        Ok(())
    }

    /// Adds one transition for each event of the `<transition>` element, or one eventless
    /// transition.
    fn add_transitions(&mut self, element: XmlElement, from: StateId) -> Result<(), Diagnostic> {
        let action = self.parse_content(element);
        let non_blank_attribute = |name| element.attribute(name).filter(|text| !text.is_blank());
        let to = non_blank_attribute("target").map(|ids| self.resolve_target(&ids)).transpose()?;
        let transition = Transition {
            from,
            to: to.unwrap_or(from),
            kind: match (to, non_blank_attribute("type").as_deref()) {
                (None, _) => TransitionKind::Internal,
                (_, Some("internal")) => TransitionKind::Local,
                _ => TransitionKind::External,
            },
            guard: non_blank_attribute("cond")
                .map(|guard| self.parse_expression(&guard))
                .transpose()?,
            action,
            span: element.span(),
            ..Transition::default()
        };
        let Some(events) = non_blank_attribute("event") else {
            let is_urgent = !self.chart[from].is_history();
            self.chart.transitions.push(Transition { is_urgent, ..transition });
            return Ok(());
        };
        for event in events.split_whitespace() {
            let triggered =
                self.apply_event_descriptor(transition.clone(), &events.subslice(event))?;
            self.chart.transitions.push(triggered);
        }
        Ok(())
    }

    /// Sets the event of `transition`, or makes it a completion transition for `done.state.ID`.
    fn apply_event_descriptor(
        &self,
        mut transition: Transition,
        descriptor: &SpannedText,
    ) -> Result<Transition, Diagnostic> {
        let event = descriptor.trim_end_matches(['*', '.']);
        let build_error = |reason: &str| {
            Diagnostic::error(format!("cannot translate the event `{}`", &**descriptor))
                .label(descriptor.span, reason)
        };
        if event.is_empty() {
            return Err(build_error("a test sends each event by name").hint("list the events"));
        }
        if event != "done" && event != "done.state" && !event.starts_with("done.state.") {
            transition.event = Some(event.into());
            return Ok(transition);
        }
        let completed_state =
            event.strip_prefix("done.state.").and_then(|id| self.state_ids.get(id).copied());
        let is_ancestor = |outer, inner| self.chart.is_ancestor_of(outer, inner);
        // A transition of an ancestor is equivalent to one of the completed state if it exits both.
        let is_exited = |&completed_state: &StateId| {
            completed_state == transition.from
                || is_ancestor(transition.from, completed_state)
                    && !is_ancestor(transition.from, transition.to)
        };
        match completed_state.filter(is_exited) {
            Some(from) if transition.kind != TransitionKind::Internal => {
                Ok(Transition { from, kind: TransitionKind::Completion, ..transition })
            }
            _ if event == "done" => Ok(Transition { event: Some(event.into()), ..transition }),
            _ => Err(build_error(
                "this event can only trigger a transition that exits the completed state",
            )),
        }
    }

    fn resolve_target(&self, ids: &SpannedText) -> Result<StateId, Diagnostic> {
        let id = ids.trim();
        if id.contains(char::is_whitespace) {
            return Err(Diagnostic::error("cannot translate a transition with several targets")
                .label(ids.span, "")
                .hint("target the parallel state, whose regions start at their initial states"));
        }
        self.state_ids.get(id).copied().ok_or_else(|| {
            Diagnostic::error(format!("there is no state `{id}`")).label(ids.span, "")
        })
    }
}

/// Returns `true` if `element` holds the layout data of a graphical editor.
fn is_editor_metadata(element: XmlElement) -> bool {
    let is_foreign = element.namespace().is_some_and(|namespace| namespace != NAMESPACE);
    let name = element.name().to_ascii_lowercase();
    is_foreign && ["editor", "layout", "geometry", "meta"].iter().any(|word| name.contains(word))
}

fn build_unsupported_error(element: XmlElement) -> Diagnostic {
    Diagnostic::error(format!("cannot translate `<{}>`", element.name()))
        .label(element.span(), "the language has no equivalent of this element")
}

//! The SCXML importer, with differential tests of random charts against a direct implementation of
//! the W3C algorithm.

use super::{assert_import_error, import_file, translate_files};
use mtl::random::SeededRng;
use std::collections::{BTreeMap, BTreeSet};

fn wrap_in_scxml(body: &str) -> String {
    format!("<scxml xmlns='http://www.w3.org/2005/07/scxml'>{body}</scxml>")
}

#[test]
fn in_predicate_reads_state_of_other_region() {
    let text = wrap_in_scxml(
        "<datamodel><data id='left' expr='2'/></datamodel><parallel id='oven'>
           <state id='heat'>
             <state id='idle'><transition cond=\"In('shut') &amp;&amp; left\" target='hot'/></state>
             <state id='hot'>
               <transition cond=\"!In('shut')\" target='idle'/>
               <transition event='tick' target='idle'><script>left--</script><send event='beep' target='#_parent'/></transition>
             </state>
           </state>
           <state id='door'>
             <state id='ajar'><transition event='close slam.*' target='shut'/></state>
             <state id='shut'><transition event='open' target='ajar'/></state>
           </state>
         </parallel>",
    );
    let oven = import_file("m.scxml", &text)
        .assert_contains("state oven = heat | door")
        .assert_contains("output beep: bool");
    assert_eq!(oven.list_events_after("slam"), "open tick");
    assert_eq!(oven.list_events_after("close tick open"), "close slam");
    assert_eq!(oven.list_events_after("close tick tick"), "open");
}

#[test]
fn parallel_state_is_done_when_all_regions_are_done() {
    let region = |id| {
        format!(
            "<state><state><transition event='{id}' target='{id}'/></state><final id='{id}'/></state>"
        )
    };
    let text = wrap_in_scxml(&format!(
        "<parallel id='p'>{}{}<transition event='done.state.p' target='q'/></parallel>
         <state id='q'><transition event='again' target='p'/></state>",
        region("a"),
        region("b")
    ));
    let imported = import_file("m.scxml", &text);
    assert_eq!(
        [imported.list_events_after("b"), imported.list_events_after("b a")],
        ["a", "again"]
    );
}

#[test]
fn unsupported_features_are_named_in_error() {
    let cases = [
        ("<invoke/>", "`<invoke>`", "<invoke"),
        ("<onentry><raise event='x'/></onentry>", "to the chart itself", "<raise"),
        ("<transition event='x' cond='_event.data'/>", "`_event`", "_event.data"),
        ("<transition event='*'/>", "the event `*`", "*"),
        ("<transition event='x' target='nowhere'/>", "no state", "nowhere"),
        ("<transition target='a'/>", "never reaches a stable state", "a"),
        (
            "<transition target='a'/><transition event='x' target='b'/></state><state id='b'>",
            "never reaches a stable state",
            "a",
        ),
    ];
    for (content, expected_message, expected_span_text) in cases {
        assert_import_error(
            "m.scxml",
            &wrap_in_scxml(&format!("<state id='a'>{content}</state>")),
            expected_message,
            expected_span_text,
        );
    }
}

#[test]
fn final_state_is_active_until_parent_exits() {
    let text = wrap_in_scxml(
        "<script>t = ''</script><parallel id='p'>
           <state id='r'><onexit><script>t += 'r'</script></onexit>
             <state id='a'><transition event='finish' target='f'/></state>
             <final id='f'><onexit><script>t += 'f'</script></onexit></final>
           </state>
           <state><state id='b'><transition event='go' cond=\"In('f') &amp;&amp; In('r')\" target='g'/></state><final id='g'/></state>
           <transition event='done.state.p' target='q'/>
         </parallel>
         <state id='q'><transition event='again' target='p'/></state>",
    );
    let imported = import_file("m.scxml", &text);
    assert_eq!(
        [imported.list_events_after("finish"), imported.list_events_after("finish go again")],
        ["go", "finish"]
    );
    assert_eq!(
        [imported.evaluate_after("finish", "t"), imported.evaluate_after("finish go", "t")],
        ["\"\"", "\"fr\""]
    );

    let text = wrap_in_scxml(
        "<script>n = 0</script><state id='p'><transition event='reset' type='internal' target='a'/>
           <state id='a'><transition event='finish' target='f'/></state>
           <final id='f'><onexit><script>n++</script></onexit></final>
         </state>",
    );
    let imported = import_file("m.scxml", &text);
    assert_eq!(
        [
            imported.evaluate_after("finish", "n"),
            imported.evaluate_after("finish reset reset", "n")
        ],
        ["0", "1"]
    );
}

#[test]
fn transition_of_completed_region_gets_warning() {
    let text = wrap_in_scxml(
        "<parallel><state id='r'><transition event='reset' type='internal' target='a'/>
           <state id='a'><transition event='finish' target='f'/></state><final id='f'/></state>
           <state id='b'><transition event='x' target='b'/></state></parallel>",
    );
    import_file("m.scxml", &text).assert_warning("once its region is done: `r -> a on reset`");
}

#[test]
fn done_event_has_priority_between_eventless_and_external_transitions() {
    let import_chart = |extra_transitions: &str| {
        let text = wrap_in_scxml(&format!(
            "<script>n = 0; t = ''</script><state id='outer'><transition event='quit' target='gone'/>
               <state id='job'>{extra_transitions}<transition event='done.state.job' target='good'><script>t = 'done'</script></transition>
                 <state id='a'><transition event='finish' target='f'><script>n++</script></transition></state><final id='f'/>
               </state>
               <state id='good'><transition event='again' target='job'/></state>
             </state>
             <state id='gone'><transition event='back' target='outer'/></state>"
        ));
        import_file("m.scxml", &text)
    };
    assert_eq!(import_chart("").evaluate_after("finish quit", "t"), "\"done\"");
    let limited = import_chart("<transition cond='n == 2' target='gone'/>");
    assert_eq!(
        [limited.list_events_after("finish"), limited.list_events_after("finish again finish")],
        ["again quit", "back"]
    );
}

#[test]
fn history_restores_final_state() {
    let text = wrap_in_scxml(
        "<state id='p'><history id='h'/><transition event='pause' target='q'/>
           <state id='a'><transition event='finish' target='f'/></state><final id='f'/>
         </state>
         <state id='q'><transition event='resume' target='h'/></state>",
    );
    assert_eq!(import_file("m.scxml", &text).list_events_after("finish pause resume"), "pause");
}

#[test]
fn data_initialization_follows_early_and_late_binding() {
    let body = "<script>n = 5</script>
        <state id='a'><datamodel><data id='n' expr='0'/></datamodel><transition event='go' target='b'/></state>
        <state id='b'><datamodel><data id='m' expr='n'/></datamodel>
          <transition event='add' target='b'><script>m++</script></transition></state>";
    let early = import_file("m.scxml", &wrap_in_scxml(body));
    assert_eq!([early.evaluate_after("", "n"), early.evaluate_after("go", "m")], ["5", "0"]);

    let body = body.replace("expr='0'", "expr='3'").replace(
        "<transition event='go' target='b'/>",
        "<transition event='go' target='b'><script>n++</script></transition>",
    );
    let late = import_file("m.scxml", &format!("<scxml binding='late'>{body}</scxml>"));
    assert_eq!([late.evaluate_after("go", "m"), late.evaluate_after("go add", "m")], ["4", "5"]);
}

#[test]
fn sent_events_get_distinct_output_names() {
    let send = |event| {
        format!(
            "<transition event='{event}' target='a'><send event='{event}' target='#_parent'/></transition>"
        )
    };
    import_file(
        "m.scxml",
        &wrap_in_scxml(&format!("<state id='a'>{}{}</state>", send("a.b"), send("a-b"))),
    )
    .assert_contains("{ a_b = true }")
    .assert_contains("{ a_b_2 = true }");
}

/// A state of a random chart. State 0 is the root, and a parent has a lower index than its
/// children.
#[derive(Default)]
struct ChartState {
    parent: usize,
    children: Vec<usize>,
    is_parallel: bool,
    /// `Some(true)` for a deep history, `Some(false)` for a shallow one, `None` if the state has no
    /// history.
    history: Option<bool>,
    transitions: Vec<ChartTransition>,
}

#[derive(Clone, Copy)]
struct ChartTransition {
    event: &'static str,
    /// The guard: the transition is enabled only if `fired_count % 2` equals this value. `None` if
    /// unguarded.
    parity: Option<usize>,
    target: Option<usize>,
    targets_history: bool,
    is_internal: bool,
}

const EVENTS: [&str; 3] = ["x", "y", "x.z"];

/// A random chart and its current configuration, interpreted as the SCXML specification prescribes.
struct ReferenceInterpreter {
    states: Vec<ChartState>,
    active: BTreeSet<usize>,
    /// For each exited state, the descendants that its history restores.
    history_states: BTreeMap<usize, Vec<usize>>,
    fired_count: usize,
    /// The entry, exit and transition actions that have run, as the chart logs them in its variable
    /// `t`.
    trace: String,
}

impl ReferenceInterpreter {
    fn generate_random(rng: &mut SeededRng, allows_parallel: bool) -> ReferenceInterpreter {
        let mut chart = ReferenceInterpreter {
            states: vec![ChartState::default()],
            active: BTreeSet::new(),
            history_states: BTreeMap::new(),
            fired_count: 0,
            trace: String::new(),
        };
        chart.add_random_children(0, 0, rng, allows_parallel);
        for source in 1..chart.states.len() {
            for _ in 0..rng.sample_index(3) + usize::from(chart.states[source].children.is_empty())
            {
                let siblings = &chart.states[chart.states[source].parent].children;
                let sibling = siblings[rng.sample_index(siblings.len())];
                let target = if rng.sample_index(4) > 0 {
                    sibling
                } else {
                    1 + rng.sample_index(chart.states.len() - 1)
                };

                let transition = ChartTransition {
                    event: EVENTS[rng.sample_index(3)],
                    parity: (rng.sample_index(3) == 0).then(|| rng.sample_index(2)),
                    target: (rng.sample_index(if allows_parallel { 24 } else { 6 }) > 0)
                        .then_some(target),
                    targets_history: chart.states[target].history.is_some()
                        && !chart.is_within(source, target),
                    is_internal: rng.sample_index(3) == 0,
                };
                chart.states[source].transitions.push(transition);
            }
        }
        chart
    }

    fn add_random_children(
        &mut self,
        parent: usize,
        depth: usize,
        rng: &mut SeededRng,
        allows_parallel: bool,
    ) {
        for _ in 0..2 + rng.sample_index(2) {
            let id = self.states.len();
            self.states.push(ChartState { parent, ..ChartState::default() });
            self.states[parent].children.push(id);
            if self.states[parent].is_parallel || depth < 3 && rng.sample_index(3) == 0 {
                self.states[id].is_parallel =
                    allows_parallel && !self.states[parent].is_parallel && rng.sample_index(2) == 0;
                self.states[id].history = (!allows_parallel && rng.sample_index(3) == 0)
                    .then(|| rng.sample_index(2) == 0);
                self.add_random_children(id, depth + 1, rng, allows_parallel);
            }
        }
    }

    fn format_xml(&self, id: usize) -> String {
        let state = &self.states[id];
        let children: String = state.children.iter().map(|&child| self.format_xml(child)).collect();
        if id == 0 {
            return wrap_in_scxml(&format!("<script>t = ''; n = 0</script>{children}"));
        }
        let format_transition = |transition: &ChartTransition| {
            let attributes = [
                transition.parity.map(|parity| format!("cond='n % 2 == {parity}'")),
                transition.target.map(|to| {
                    format!("target='{}{to}'", if transition.targets_history { 'h' } else { 's' })
                }),
                transition.is_internal.then(|| "type='internal'".into()),
            ];
            let attributes = attributes.map(Option::unwrap_or_default).join(" ");
            format!(
                "<transition event='{}' {attributes}><script>t += 'by{id} '; n++</script></transition>",
                transition.event
            )
        };
        let transitions: String = state.transitions.iter().map(format_transition).collect();
        let history = state.history.map_or(String::new(), |is_deep| {
            format!("<history id='h{id}' type='{}'/>", if is_deep { "deep" } else { "shallow" })
        });
        let tag = if state.is_parallel { "parallel" } else { "state" };
        format!(
            "<{tag} id='s{id}'><onentry><script>t += 'in{id} '</script></onentry>\
             <onexit><script>t += 'out{id} '</script></onexit>{transitions}{history}\n{children}</{tag}>\n"
        )
    }

    /// Returns `id` and its ancestors, innermost first.
    fn ancestors(&self, id: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(id), |&id| (id > 0).then(|| self.states[id].parent))
    }

    fn is_within(&self, inner: usize, outer: usize) -> bool {
        self.ancestors(inner).any(|id| id == outer)
    }

    /// Returns the innermost compound state that `transition` does not exit, or `None` if it has no
    /// target.
    fn find_transition_domain(&self, source: usize, transition: ChartTransition) -> Option<usize> {
        let target = transition.target?;
        let contains_target = |&id: &usize| {
            !self.states[id].is_parallel
                && (id != target || transition.targets_history)
                && self.is_within(target, id)
        };
        self.ancestors(source)
            .skip(usize::from(
                !(transition.is_internal
                    && contains_target(&source)
                    && !self.states[source].children.is_empty()),
            ))
            .find(contains_target)
    }

    fn compute_exit_set(&self, source: usize, transition: ChartTransition) -> BTreeSet<usize> {
        let domain = self.find_transition_domain(source, transition);
        let is_exited =
            |&id: &usize| domain.is_some_and(|domain| id != domain && self.is_within(id, domain));
        self.active.iter().copied().filter(is_exited).collect()
    }

    /// Returns the conflict-free set of transitions that `event` triggers, each with its source
    /// state.
    fn select_transitions(&self, event: &str) -> Vec<(usize, ChartTransition)> {
        let is_enabled = |transition: &&ChartTransition| {
            event.starts_with(transition.event)
                && transition.parity.is_none_or(|parity| self.fired_count % 2 == parity)
        };
        let mut selected: Vec<(usize, ChartTransition)> = Vec::new();
        for &leaf in self.active.iter().filter(|&&id| self.states[id].children.is_empty()) {
            let enabled = self
                .ancestors(leaf)
                .find_map(|id| Some((id, *self.states[id].transitions.iter().find(is_enabled)?)));
            let Some((source, transition)) = enabled else {
                continue;
            };
            let conflicts = |&(other, other_transition): &(usize, ChartTransition)| {
                !self
                    .compute_exit_set(source, transition)
                    .is_disjoint(&self.compute_exit_set(other, other_transition))
            };
            if selected
                .iter()
                .filter(|entry| conflicts(entry))
                .all(|&(other, _)| other != source && self.is_within(source, other))
            {
                selected.retain(|entry| !conflicts(entry));
                selected.push((source, transition));
            }
        }
        selected
    }

    fn fire_transition(&mut self, source: usize, transition: ChartTransition) {
        let exit_set = self.compute_exit_set(source, transition);
        for &id in &exit_set {
            let is_kept = |&&inner: &&usize| {
                self.states[inner].parent == id
                    || self.states[id].history == Some(true) && self.is_within(inner, id)
            };
            self.history_states.insert(id, exit_set.iter().filter(is_kept).copied().collect());
        }
        for id in exit_set.into_iter().rev() {
            self.active.remove(&id);
            self.trace += &format!("out{id} ");
        }
        self.trace += &format!("by{source} ");
        self.fired_count += 1;
        if let (Some(target), Some(domain)) =
            (transition.target, self.find_transition_domain(source, transition))
        {
            let resumed = self
                .history_states
                .get(&target)
                .filter(|_| transition.targets_history)
                .into_iter()
                .flatten();
            let path = self.ancestors(target).chain(resumed.copied()).collect();
            self.enter_children(domain, &path);
        }
    }

    /// Enters the descendants of `id`. A compound state enters its child in `path`, or else its
    /// first child.
    fn enter_children(&mut self, id: usize, path: &BTreeSet<usize>) {
        let mut children = self.states[id].children.clone();
        if !self.states[id].is_parallel {
            children = Vec::from_iter(
                children.iter().find(|child| path.contains(child)).or(children.first()).copied(),
            );
        }
        for child in children {
            self.active.insert(child);
            self.trace += &format!("in{child} ");
            self.enter_children(child, path);
        }
    }
}

#[test]
fn random_charts_match_w3c_algorithm() {
    let chart_count = std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap());
    let mut comparison_count = 0;
    for seed in 0..chart_count {
        let (rng, allows_parallel) = (&mut SeededRng::new(seed, 0), seed % 2 == 0);
        let mut reference = ReferenceInterpreter::generate_random(rng, allows_parallel);
        let text = reference.format_xml(0);
        // Regions may take their steps in any order, so the traces of parallel charts are sorted.
        let normalize_trace = |trace: &str| {
            let mut words: Vec<_> =
                trace.trim_matches('"').split_whitespace().map(String::from).collect();
            words.sort_by_key(|word| allows_parallel.then(|| word.clone()));
            words
        };
        if translate_files(&[("m.scxml", &text)]).1.contains("two reactions of a parallel state") {
            continue;
        }
        let imported = import_file("m.scxml", &text);
        reference.enter_children(0, &BTreeSet::new());
        imported.with_simulation(|simulation| {
            simulation.follow_silent_steps();
            for _ in 0..12 {
                if EVENTS.iter().all(|event| reference.select_transitions(event).is_empty()) {
                    break;
                }
                let context =
                    || format!("seed {seed}, after {}\n{text}\n{}", reference.trace, imported.text);
                let (traces, enabled_events) =
                    (simulation.collect_values("t"), simulation.list_enabled_events());
                assert!(
                    traces
                        .iter()
                        .any(|trace| normalize_trace(trace) == normalize_trace(&reference.trace)),
                    "{traces:?}\n{}",
                    context()
                );
                simulation.configurations.retain(|configuration| {
                    simulation.machine.restore_configuration(configuration);
                    !simulation.machine.has_ended()
                });
                simulation.configurations.truncate(1);
                // `x.z` is enabled in the imported model only where a transition names it.
                let is_enabled = |event: &&str| !reference.select_transitions(event).is_empty();
                assert!(
                    enabled_events.iter().all(|event| is_enabled(&event.as_str())),
                    "{}",
                    context()
                );
                assert!(
                    EVENTS[..2]
                        .iter()
                        .copied()
                        .filter(is_enabled)
                        .all(|event| enabled_events.contains(event)),
                    "{}",
                    context()
                );
                let Some(event) =
                    enabled_events.iter().nth(rng.sample_index(enabled_events.len().max(1)))
                else {
                    break;
                };
                for (source, transition) in reference.select_transitions(event) {
                    reference.fire_transition(source, transition);
                }
                simulation.send_events(event);
                comparison_count += 1;
            }
        });
    }
    assert!(comparison_count > 4 * chart_count);
}

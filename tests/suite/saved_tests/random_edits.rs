//! A property test: random edits of random models.

use super::{replay_on_edited_model, replay_replies};
use mtl::random::SeededRng;

const MODEL_COUNT: u64 = 150;
const TEST_COUNT: u64 = 6;
/// There are few events, so that many transitions tie (send the same message). The empty event
/// gives a silent step or a wait.
const EVENTS: [&str; 8] =
    ["", "a", "a", "b(id = 1)", "b(id = 2)", "b(id = count)", "c(x)", "c(x, id = x + 1)"];
const WAITS: [&str; 6] = ["", "", "", "", "after 5ms", "after 1ms..9ms"];
const GUARDS: [&str; 4] = ["", "", "when count % 2 == 0", "when count > 0"];
const ACTIONS: [&str; 6] =
    ["", "{ count = (count + 1) % 4 }", "{ count = 0 }", "{ y = 1 }", "{ y = 2 }", "{ y = count }"];
const INVOKE: usize = 0;
const END: usize = 1;

#[derive(Clone, Default)]
struct Transition {
    source: usize,
    target: usize,
    /// The target of the second branch, if it is a fork.
    other_target: Option<usize>,
    event: &'static str,
    guard: &'static str,
    wait: &'static str,
    covers: String,
    action: &'static str,
}

#[derive(Clone)]
struct RandomModel {
    state_names: Vec<String>,
    classes: Vec<(String, &'static str)>,
    transitions: Vec<Transition>,
    /// The transitions of a second region, if the model runs in an AND-state.
    partner_transitions: Vec<&'static str>,
    /// Whether an edit has given a state the former name of another.
    has_permuted_names: bool,
}

fn select_item<T: Copy>(rng: &mut SeededRng, items: &[T]) -> T {
    items[rng.sample_index(items.len())]
}

impl RandomModel {
    /// Returns a random model, which is valid because a chain of unguarded transitions connects all
    /// its states.
    fn generate(rng: &mut SeededRng) -> RandomModel {
        let state_count = 4 + rng.sample_index(3);
        let inner_names = (2..state_count).map(|index| format!("S{index}"));
        let chain = Vec::from_iter([INVOKE].into_iter().chain(2..state_count).chain([END]));
        let chain = chain.array_windows().map(|&[source, target]| Transition {
            source,
            target,
            event: if source == INVOKE { "begin" } else { select_item(rng, &EVENTS) },
            ..Transition::default()
        });
        let mut model = RandomModel {
            state_names: ["Invoke".into(), "End".into()].into_iter().chain(inner_names).collect(),
            classes: vec![("low".into(), "0..5"), ("high".into(), "5..9"), ("top".into(), "9")],
            transitions: chain.collect(),
            partner_transitions: Vec::new(),
            has_permuted_names: false,
        };
        if rng.sample_index(3) == 0 {
            model.partner_transitions = vec![
                "Invoke -> P on begin",
                "P -> P on a(side = 1)",
                "P -> P on a(side = 2)",
                "P -> P on a(side = 2) { z = 1 }",
                "P -> End on leave",
            ];
        }
        for _ in 0..2 + rng.sample_index(5) {
            model.insert_transition(rng);
        }
        model.duplicate_state(rng);
        model
    }

    /// Adds a copy of a state, whose transitions have the same messages and other actions. The
    /// paths through the two states tie.
    fn duplicate_state(&mut self, rng: &mut SeededRng) {
        let copy = self.state_names.len();
        let original = 2 + rng.sample_index(copy - 2);
        self.state_names.push(format!("S{copy}"));
        for transition in self.transitions.clone() {
            if transition.source == original {
                let action = select_item(rng, &ACTIONS);
                self.transitions.push(Transition { source: copy, action, ..transition });
            } else if transition.target == original {
                self.transitions.push(Transition { target: copy, ..transition });
            }
        }
    }

    /// Inserts a random transition. In an AND-state it avoids the partner region's event `a`, since
    /// sharing that event would change the joint message.
    fn insert_transition(&mut self, rng: &mut SeededRng) {
        let state_count = self.state_names.len();
        let mut event = select_item(rng, &EVENTS);
        if event == "a" && !self.partner_transitions.is_empty() {
            event = "d";
        }
        let transition = Transition {
            source: 2 + rng.sample_index(state_count - 2),
            target: 1 + rng.sample_index(state_count - 1),
            other_target: (rng.sample_index(4) == 0).then(|| 1 + rng.sample_index(state_count - 1)),
            event,
            guard: select_item(rng, &GUARDS),
            wait: select_item(rng, &WAITS),
            covers: String::new(),
            action: select_item(rng, &ACTIONS),
        };
        let index = rng.sample_index(self.transitions.len());
        self.transitions.insert(index, transition);
    }

    /// Puts a new state and a silent step after one transition. In an AND-state that would change
    /// the messages: a region in the new state takes no part in another region's event.
    fn insert_silent_step(&mut self, rng: &mut SeededRng) {
        if !self.partner_transitions.is_empty() {
            return;
        }
        let (index, source) = (rng.sample_index(self.transitions.len()), self.state_names.len());
        self.state_names.push(format!("Added{source}"));
        let target = std::mem::replace(&mut self.transitions[index].target, source);
        self.transitions.push(Transition { source, target, ..Transition::default() });
    }

    fn apply_preserving_edit(&mut self, rng: &mut SeededRng) {
        match rng.sample_index(7) {
            0 => self.insert_transition(rng),
            1 => self.insert_silent_step(rng),
            2 => {
                rng.shuffle(&mut self.transitions);
                rng.shuffle(&mut self.partner_transitions);
            }
            3 => {
                let index = 2 + rng.sample_index(self.state_names.len() - 2);
                self.state_names[index] += "x";
            }
            4 => {
                rng.shuffle(&mut self.state_names[2..]);
                self.has_permuted_names = true;
            }
            5 => {
                rng.shuffle(&mut self.classes);
                self.classes[0].0 += "x";
            }
            _ => {
                let index = rng.sample_index(self.transitions.len());
                self.transitions[index].covers = format!("covers \"R-{index}\"");
            }
        }
    }

    fn apply_changing_edit(&mut self, rng: &mut SeededRng) {
        let index = rng.sample_index(self.transitions.len());
        let transition = &mut self.transitions[index];
        match rng.sample_index(4) {
            0 => transition.event = select_item(rng, &EVENTS),
            1 => transition.wait = select_item(rng, &["", "after 6ms", "after 1ms..4ms"]),
            2 => transition.action = select_item(rng, &ACTIONS),
            _ => self.classes[index % 3].1 = select_item(rng, &["0..3", "7", "10"]),
        }
    }

    fn format_transition(&self, transition: &Transition) -> String {
        let Transition { event, guard, wait, covers, action, .. } = transition;
        let [source, target] =
            [transition.source, transition.target].map(|id| &self.state_names[id]);
        let on = if event.is_empty() { "" } else { "on" };
        let trigger = format!("{on} {event} {guard} {wait}");
        match transition.other_target.map(|id| &self.state_names[id]) {
            Some(other) => {
                format!("{source} {trigger} {{\n-> {target} {covers} {action}\n-> {other}\n}}\n")
            }
            None => format!("{source} -> {target} {trigger} {covers} {action}\n"),
        }
    }

    /// Returns the source with the outputs declared as variables, for an adapter that replies with
    /// no output.
    fn format_text_without_outputs(&self) -> String {
        let text = self.format_text();
        text.replace("output y: int", "var y = 0").replace("output z: int", "var z = 0")
    }

    fn format_text(&self) -> String {
        let classes =
            Vec::from_iter(self.classes.iter().map(|(name, values)| format!("{name}: {values}")));
        let transitions =
            self.transitions.iter().map(|transition| self.format_transition(transition));
        let mut text = format!(
            "model M {{\nvar count = 0\noutput y: int\ninput x: int {{ {} }}\nstate {}\n{}}}\n",
            classes.join(", "),
            self.state_names[2..].join(", "),
            String::from_iter(transitions)
        );
        if !self.partner_transitions.is_empty() {
            text += &format!(
                "model Partner {{ output z: int; state P; {} }}\n",
                self.partner_transitions.join("; ")
            );
            text +=
                "model Main { state Both = M | Partner; Invoke -> Both; Both -> End on finish }";
        }
        text
    }
}

#[test]
fn preserving_edits_leave_every_test_valid() {
    for seed in 0..MODEL_COUNT {
        let rng = &mut SeededRng::new(seed, 0);
        let original = RandomModel::generate(rng);
        let mut edited = original.clone();
        for _ in 0..=rng.sample_index(5) {
            edited.apply_preserving_edit(rng);
        }
        let (before, after) =
            (original.format_text_without_outputs(), edited.format_text_without_outputs());
        let errors = replay_on_edited_model(&before, &after, TEST_COUNT);
        assert!(errors.is_empty(), "{before}\n{after}\n{errors:#?}");
    }
}

#[test]
fn preserving_edits_keep_expected_outputs_and_states() {
    for seed in 0..MODEL_COUNT {
        let rng = &mut SeededRng::new(seed, 3);
        let original = RandomModel::generate(rng);
        let mut edited = original.clone();
        for _ in 0..=rng.sample_index(8) {
            edited.apply_preserving_edit(rng);
        }
        let (before, after) = (original.format_text(), edited.format_text());
        let tests = replay_replies(&before, &after, TEST_COUNT);
        for (saved, replayed) in tests.iter().flat_map(|test| test.saved.iter().zip(&test.replayed))
        {
            let context = format!("{before}\n{after}\n{saved:?}\n{replayed:?}");
            let is_kept = |(name, value)| replayed.outputs.get(name) == Some(value);
            assert!(saved.outputs.iter().all(is_kept), "{context}");
            // After state names are permuted, the saved names may select a path with an additional
            // output.
            if !edited.has_permuted_names {
                assert_eq!(replayed.outputs, saved.outputs, "{context}");
                if edited.state_names.iter().any(|name| saved.state == *name) {
                    assert_eq!(replayed.state, saved.state, "{context}");
                }
            }
        }
    }
}

#[test]
fn removed_silent_steps_leave_every_test_valid() {
    for seed in 0..MODEL_COUNT / 3 {
        let rng = &mut SeededRng::new(seed, 1);
        let edited = RandomModel::generate(rng);
        let mut original = edited.clone();
        original.insert_silent_step(rng);
        original.insert_silent_step(rng);
        let (before, after) =
            (original.format_text_without_outputs(), edited.format_text_without_outputs());
        let errors = replay_on_edited_model(&before, &after, TEST_COUNT);
        assert!(errors.is_empty(), "{before}\n{after}\n{errors:#?}");
    }
}

#[test]
fn arbitrary_edits_give_same_messages_or_obsolete_test() {
    let mut obsolete_count = 0;
    for seed in 0..MODEL_COUNT {
        let rng = &mut SeededRng::new(seed, 2);
        let original = RandomModel::generate(rng);
        let mut edited = original.clone();
        for _ in 0..2 {
            edited.apply_preserving_edit(rng);
            edited.apply_changing_edit(rng);
        }
        let (before, after) =
            (original.format_text_without_outputs(), edited.format_text_without_outputs());
        obsolete_count += replay_on_edited_model(&before, &after, TEST_COUNT).len() as u64;
    }
    let total = MODEL_COUNT * TEST_COUNT;
    assert!((total / 10..total * 9 / 10).contains(&obsolete_count), "{obsolete_count}");
}

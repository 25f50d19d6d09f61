//! Tests of the importers, which compare the imported models' behavior in the interpreter with the
//! source formats.

mod diagrams;
mod dot;
mod graphwalker;
mod robustness;
mod scripts;
mod scxml;

use crate::support;
use mtl::diagnostic::render;
use mtl::interp::{Configuration, Machine, NoSystem, Program, Trace};
use mtl::ir::{ChoiceSource, Model, RootId, VariableId};
use mtl::random::SeededRng;
use mtl::source::Sources;
use std::collections::BTreeSet;

struct ImportedModel {
    text: String,
    model: Model,
    warnings: String,
}

/// Imports `(path, text)` pairs. Returns the model's source, or `None` on error, and the rendered
/// diagnostics.
fn translate_files(files: &[(&str, &str)]) -> (Option<String>, String) {
    let mut sources = Sources::default();
    for (name, text) in files {
        sources.add(name, text.to_string()).unwrap();
    }
    let (file, diagnostics) = mtl::import::import(&sources);
    let messages = diagnostics.iter().map(|diagnostic| render(diagnostic, &sources, false));
    (file.map(|file| mtl::syntax::print(&file)), messages.collect())
}

#[track_caller]
fn import_files(files: &[(&str, &str)]) -> ImportedModel {
    let (text, warnings) = translate_files(files);
    let text = text.unwrap_or_else(|| panic!("{warnings}"));
    let model = support::compile_model(&text);
    ImportedModel { text, model, warnings }
}

#[track_caller]
fn import_file(name: &str, text: &str) -> ImportedModel {
    import_files(&[(name, text)])
}

/// Asserts that the import fails, and that its first error contains `expected_message` and points
/// at `expected_span_text`.
#[track_caller]
fn assert_import_error(name: &str, text: &str, expected_message: &str, expected_span_text: &str) {
    let mut sources = Sources::default();
    sources.add(name, text.into()).unwrap();
    let (file, diagnostics) = mtl::import::import(&sources);
    assert!(file.is_none(), "imported: {text}");
    let error = diagnostics.iter().find(|diagnostic| diagnostic.is_error()).unwrap();
    assert!(error.message.contains(expected_message), "{}", error.message);
    assert_eq!(sources.text(error.span().unwrap_or_default()), expected_span_text);
}

impl ImportedModel {
    #[track_caller]
    fn assert_contains(self, text: &str) -> ImportedModel {
        assert!(self.text.contains(text), "no `{text}` in:\n{}", self.text);
        self
    }

    #[track_caller]
    fn assert_warning(self, text: &str) -> ImportedModel {
        assert!(self.warnings.contains(text), "no `{text}` in:\n{}", self.warnings);
        self
    }

    /// Calls `run` with a simulation that is in the initial configuration.
    fn with_simulation<T>(&self, run: impl FnOnce(&mut Simulation) -> T) -> T {
        let program = Program::new(&self.model);
        let mut machine = Machine::new(&program, &self.model.default_profile);
        machine.start(RootId(0), &mut Trace::default()).unwrap();
        let configurations = vec![machine.save_configuration()];
        run(&mut Simulation { machine, configurations })
    }

    /// Returns the events that are enabled after `events`. Both lists are separated by spaces.
    fn list_events_after(&self, events: &str) -> String {
        self.with_simulation(|simulation| {
            Vec::from_iter(simulation.send_events(events).list_enabled_events()).join(" ")
        })
    }

    /// Returns the possible values of `variable` after `events` and the silent steps that follow
    /// them, joined by " or ".
    fn evaluate_after(&self, events: &str, variable: &str) -> String {
        self.with_simulation(|simulation| {
            Vec::from_iter(simulation.send_events(events).collect_values(variable)).join(" or ")
        })
    }
}

/// A nondeterministic simulation: the set of configurations that the steps so far can lead to.
struct Simulation<'p> {
    machine: Machine<'p>,
    configurations: Vec<Configuration>,
}

impl Simulation<'_> {
    /// Returns the event and the target of each step from `configuration`, except asynchronous
    /// steps (`* -> End`).
    fn list_successors(
        &mut self,
        configuration: &Configuration,
    ) -> Vec<(Option<String>, Configuration)> {
        let (model, mut moves) = (self.machine.model(), Vec::new());
        self.machine.restore_configuration(configuration);
        self.machine.list_moves(&mut moves).unwrap();
        moves.retain(|candidate_move| {
            !matches!(model[candidate_move.choice].source, ChoiceSource::Anywhere(_))
        });
        let fire_move = |candidate_move: mtl::interp::Move| {
            self.machine.restore_configuration(configuration);
            self.machine
                .fire(
                    candidate_move,
                    &mut SeededRng::new(1, 1),
                    &mut NoSystem,
                    &mut Trace::default(),
                )
                .unwrap();
            (
                model.event_name(candidate_move.choice).map(String::from),
                self.machine.save_configuration(),
            )
        };
        moves.into_iter().map(fire_move).collect()
    }

    fn list_all_successors(&mut self) -> Vec<(Option<String>, Configuration)> {
        let configurations = self.configurations.clone();
        configurations
            .iter()
            .flat_map(|configuration| self.list_successors(configuration))
            .collect()
    }

    /// Takes exactly one step with `event`, or one silent step if it is `None`.
    fn fire_event(&mut self, event: Option<&str>) {
        let steps = self.list_all_successors();
        let matching_steps =
            steps.into_iter().filter(|(step_event, _)| step_event.as_deref() == event);
        self.configurations = matching_steps.map(|(_, configuration)| configuration).collect();
        self.configurations.dedup();
    }

    /// Replaces `configurations` with their closure under silent steps (steps without an event),
    /// and drops each configuration that has successors, all of them silent steps to other
    /// configurations.
    fn follow_silent_steps(&mut self) {
        let (mut pending, mut visited) = (std::mem::take(&mut self.configurations), Vec::new());
        while let Some(configuration) = pending.pop() {
            if visited.contains(&configuration) {
                continue;
            }
            let steps = self.list_successors(&configuration);
            let is_silent_progress =
                |(event, next): &(Option<String>, _)| event.is_none() && *next != configuration;
            if steps.is_empty() || !steps.iter().all(is_silent_progress) {
                self.configurations.push(configuration.clone());
            }
            pending.extend(
                steps.iter().filter(|step| is_silent_progress(step)).map(|(_, next)| next.clone()),
            );
            visited.push(configuration);
        }
    }

    fn send_events(&mut self, events: &str) -> &mut Self {
        self.follow_silent_steps();
        for event in events.split_whitespace() {
            self.fire_event(Some(event));
            self.follow_silent_steps();
            assert!(!self.configurations.is_empty(), "`{event}` of `{events}` is refused");
        }
        self
    }

    fn list_enabled_events(&mut self) -> BTreeSet<String> {
        let steps = self.list_all_successors();
        steps.into_iter().filter_map(|(event, _)| event).collect()
    }

    fn collect_values(&mut self, name: &str) -> BTreeSet<String> {
        let model = self.machine.model();
        let index = model.variables.iter().position(|variable| variable.name == name);
        let variable = VariableId(index.unwrap_or_else(|| panic!("no variable `{name}`")) as u32);
        let read_value = |configuration| {
            self.machine.restore_configuration(configuration);
            self.machine.get(variable).display(&model[variable].ty).to_string()
        };
        self.configurations.iter().map(read_value).collect()
    }
}

#[test]
fn commands_accept_importable_formats() {
    let imported = support::run_mtl(&["import", "examples/import/login.json"]).assert_exit_code(0);
    let project = support::TempProject::with_model(&imported.stdout);
    let build_arguments = |file| ["run", file, "--seed", "1", "--format", "jsonl"];
    let direct =
        support::run_mtl(&build_arguments("examples/import/login.json")).assert_exit_code(0);
    assert_eq!(
        direct.stdout,
        project.run_mtl(&build_arguments("model.mtl")).assert_exit_code(0).stdout
    );

    project.write("A B.DOT", "digraph { __start -> a; a -> a [label=go] }");
    project.run_mtl(&["check", "A B.DOT"]).assert_exit_code(0);
    project
        .run_mtl(&["import", "model.mtl"])
        .assert_exit_code(2)
        .assert_stderr_contains(".graphml");
    project.run_mtl(&["import", "A B.DOT", "-o", "A B.DOT"]).assert_exit_code(2);
    project.write("bad.json", "{\n\"models\": [}");
    project
        .run_mtl(&["run", "bad.json"])
        .assert_exit_code(1)
        .assert_stderr_contains("bad.json:2:12");
}

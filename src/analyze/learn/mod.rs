//! Learns a profile from usage logs.
//!
//! A log records events, but not steps without an event, branches, or often inputs. Each **case**
//! (one use of the system) therefore gets a lattice of all paths that could have produced its
//! lines, and expectation–maximization (EM) finds the probabilities that maximize their likelihood.

mod alignment_error;
mod beam_search;
mod clock;
mod clock_alignment;
mod clock_selection;
mod fit;
mod graph;
mod lattice;
mod log;
mod resample;
mod sort;
mod terms;
mod waits;

pub use log::number::DecimalSeparator;
pub use log::time_column::TimeUnit;
pub use log::{ColumnNames, UsageLog};

use crate::diagnostic::Diagnostic;
use crate::explore::ControlAbstraction;
use crate::interp::{Machine, Program};
use crate::ir::*;
use alignment_error::AlignmentError;
use beam_search::{Alignment, BeamSearch, SearchBudget};
use clock::{LogClock, TimedObservation, build_observations, list_waits};
use graph::StepGraph;
use indexmap::IndexMap;
use lattice::Lattice;
use log::LogEntry;
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub struct LearnedProfile {
    pub profile: Profile,
    /// The number of cases on which the profile is based.
    pub case_count: usize,
    pub event_count: usize,
    /// Sorted by file and line.
    pub unexplained_lines: Vec<UnexplainedLine>,
    /// The number of events that were skipped because they follow an impossible event.
    pub skipped_event_count: usize,
    /// The number of cases whose lines stop before the model's `End`.
    pub unfinished_case_count: usize,
    /// The number of cases that are treated as continuing from one file to another.
    pub joined_case_count: usize,
    /// The number of cases with so many possible paths that only a sample was evaluated.
    pub approximate_case_count: usize,
    /// The number of cases in which the clock was set to a logged time that no `after` produces.
    pub forced_time_case_count: usize,
    /// The number of cases that the model explains only without their times.
    pub ignored_time_case_count: usize,
    /// The unit of numeric times, if it was inferred from the model's waits.
    pub inferred_time_unit: Option<TimeUnit>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnexplainedLine {
    /// An index into `UsageLog::files`.
    pub file_index: usize,
    pub line: usize,
    pub reason: String,
}

/// The number of multiplications allowed for fitting, unless `MIN_EM_ITERATIONS` need more.
const MAX_FIT_WORK: usize = 500_000_000;
const MIN_EM_ITERATIONS: usize = 100;
const MAX_EM_ITERATIONS: usize = 1000;

/// Learns a profile from `log`. Probabilities for which the log has no data keep their values from
/// `base`. Fails if the logged times are ambiguous.
pub fn learn_profile(
    model: &Model,
    base: &Profile,
    log: &UsageLog,
) -> Result<LearnedProfile, Diagnostic> {
    let (program, initial_profile) = (Program::new(model), build_initial_profile(base));
    let abstraction =
        ControlAbstraction::from_model_and_conditions(model, list_logged_expressions(model, log));
    let mut graph = StepGraph::new(Machine::new(&program, &initial_profile), &abstraction, log);
    let cases =
        log.sort_cases(abstraction.is_clock_relevant && list_waits(model).next().is_some())?;
    let clock = LogClock::select(&mut graph, log, &cases, abstraction.is_clock_relevant)?;
    let mut multiplicities = FxHashMap::default();
    for case in cases.iter().filter(|_| abstraction.is_clock_relevant) {
        *multiplicities.entry(build_observations(log, case, clock.as_ref())).or_default() += 1;
    }
    multiplicities.retain(|_, multiplicity| *multiplicity > 1);
    let mut learner = Learner {
        graph,
        log,
        clock: clock.as_ref(),
        budget: SearchBudget::default(),
        multiplicities,
        alignments: IndexMap::new(),
        learned: LearnedProfile {
            profile: base.clone(),
            case_count: 0,
            event_count: 0,
            unexplained_lines: log.unexplained_lines.clone(),
            skipped_event_count: 0,
            unfinished_case_count: 0,
            joined_case_count: 0,
            approximate_case_count: 0,
            forced_time_case_count: 0,
            ignored_time_case_count: 0,
            inferred_time_unit: clock.as_ref().and_then(|clock| clock.inferred_unit),
        },
    };
    for case in cases {
        learner.add_case(&case);
    }
    learner.learned.unexplained_lines.sort();
    learner.learned.profile = learner.fit_profile(model, base, &initial_profile);
    Ok(learner.learned)
}

/// Returns `base` with each probability of 0 replaced by a tiny one, so that the search can explain
/// logged behavior that `base` excludes.
fn build_initial_profile(base: &Profile) -> Profile {
    let mut profile = base.clone();
    let Profile { choices, branches, classes, roots, .. } = &mut profile;
    for probability in [choices, branches, classes, roots].into_iter().flatten() {
        if *probability == 0.0 {
            *probability = 1e-9;
        }
    }
    profile
}

/// Returns the expressions that determine whether a logged value or time is possible.
fn list_logged_expressions<'m>(model: &'m Model, log: &UsageLog) -> Vec<&'m Expr> {
    let events_with_values = log.list_events_with_values();
    model
        .choices
        .iter()
        .filter(|choice| choice.event.is_some_and(|event| events_with_values.contains(&event)))
        .flat_map(Choice::stimuli)
        .filter(|stimulus| !matches!(stimulus, Stimulus::Wait(_)))
        .flat_map(|stimulus| model.stimulus_expressions(stimulus))
        .chain(
            list_waits(model).filter(|_| !log.times.is_empty()).flat_map(SampleSpec::expressions),
        )
        .collect()
}

struct Learner<'a> {
    graph: StepGraph<'a>,
    log: &'a UsageLog<'a>,
    /// `None` if the logged times only order the events.
    clock: Option<&'a LogClock>,
    budget: SearchBudget,
    /// The number of cases with the same observations, where that is more than 1.
    multiplicities: FxHashMap<Vec<TimedObservation>, usize>,
    /// Maps each sequence of observations to its alignment and the number of cases that share it.
    alignments: IndexMap<Vec<TimedObservation>, (Rc<Alignment>, f64)>,
    learned: LearnedProfile,
}

impl Learner<'_> {
    /// Adds `case`. If it spans several files, it is either one case that continues across them, or
    /// separate cases with the same name.
    fn add_case(&mut self, case: &[LogEntry]) {
        let parts: Vec<&[LogEntry]> = case.chunk_by(|a, b| a.file_index == b.file_index).collect();
        if parts.len() > 1 && self.align_case(case).1.count_skipped_lines(case.len()).is_some() {
            let mut by_file = case.to_vec();
            by_file.sort_by_key(|entry| entry.file_index);
            let parts: Vec<&[LogEntry]> =
                by_file.chunk_by(|a, b| a.file_index == b.file_index).collect();
            if parts.iter().all(|part| self.align_case(part).1.event_count > 0) {
                return parts.into_iter().for_each(|part| self.record_case(part));
            }
        }
        self.learned.joined_case_count += usize::from(parts.len() > 1);
        self.record_case(case);
    }

    /// Returns the index in `alignments` of the alignment of `case`, and that alignment.
    fn align_case(&mut self, case: &[LogEntry]) -> (usize, Rc<Alignment>) {
        // Unless a guard reads the clock, times only select among the paths that match the events.
        if !self.graph.is_clock_relevant() {
            let untimed = self.align_with_clock(case, None);
            if self.clock.is_none() || untimed.1.lattice.has_single_path() {
                return untimed;
            }
        }
        self.align_with_clock(case, self.clock)
    }

    fn align_with_clock(
        &mut self,
        case: &[LogEntry],
        clock: Option<&LogClock>,
    ) -> (usize, Rc<Alignment>) {
        let observations = build_observations(self.log, case, clock);
        if let Some((index, _, (alignment, _))) = self.alignments.get_full(&observations) {
            return (index, alignment.clone());
        }
        let multiplicity = self.multiplicities.get(&observations).copied().unwrap_or(1);
        let mut search = |observations: &[TimedObservation], clock| {
            BeamSearch::find_best_alignment(
                &mut self.graph,
                &mut self.budget,
                observations,
                clock,
                multiplicity,
            )
        };
        let mut alignment = search(&observations, clock);
        if !alignment.errors.is_empty()
            && observations.iter().any(|observation| observation.gap.is_some())
        {
            let untimed = search(&build_observations(self.log, case, None), None);
            if untimed.rank() > alignment.rank() {
                alignment = Alignment { ignores_times: true, ..untimed };
            }
        }
        let alignment = Rc::new(alignment);
        let (index, _) = self.alignments.insert_full(observations, (alignment.clone(), 0.0));
        (index, alignment)
    }

    fn record_case(&mut self, case: &[LogEntry]) {
        let (alignment_index, alignment) = self.align_case(case);
        let learned = &mut self.learned;
        for (line_index, error) in &alignment.errors {
            let LogEntry { file_index, line, observation_id, .. } = case[*line_index];
            let reason = self.graph.describe_error(observation_id, *error);
            learned.unexplained_lines.push(UnexplainedLine { file_index, line, reason });
        }
        let skipped_count = alignment.count_skipped_lines(case.len());
        learned.skipped_event_count += skipped_count.unwrap_or(0);
        if alignment.event_count > 0 || alignment.is_finished && alignment.errors.is_empty() {
            self.alignments[alignment_index].1 += 1.0;
            learned.case_count += 1;
            learned.event_count += alignment.event_count;
            learned.unfinished_case_count +=
                usize::from(!alignment.is_finished && skipped_count.is_none());
            learned.approximate_case_count += usize::from(alignment.is_pruned);
            learned.forced_time_case_count += usize::from(alignment.has_forced_time);
            learned.ignored_time_case_count += usize::from(alignment.ignores_times);
        }
    }

    /// Runs EM from `initial_profile` until it converges or exhausts its budget.
    fn fit_profile(&self, model: &Model, base: &Profile, initial_profile: &Profile) -> Profile {
        let terms = &self.graph.terms;
        let lattices = self
            .alignments
            .values()
            .map(|(alignment, case_count)| (&alignment.lattice, *case_count));
        let (unambiguous, ambiguous): (Vec<(&Lattice, f64)>, Vec<_>) = lattices
            .filter(|(_, case_count)| *case_count > 0.0)
            .partition(|(lattice, _)| lattice.has_single_path());
        let initial_products = terms.evaluate_products(initial_profile);
        let mut fixed_counts = vec![0.0; initial_products.len()];
        for (lattice, case_count) in unambiguous {
            lattice.product_ids().for_each(|product| fixed_counts[product] += case_count);
        }
        let edge_count: usize =
            ambiguous.iter().map(|(lattice, _)| lattice.product_ids().count()).sum();
        let mut profile = initial_profile.clone();
        for _ in 0..(MAX_FIT_WORK / (4 * edge_count + 50 * terms.size() + 1))
            .clamp(MIN_EM_ITERATIONS, MAX_EM_ITERATIONS)
        {
            let current_products = terms.evaluate_products(&profile);
            let gains: Vec<f64> = current_products
                .iter()
                .zip(&initial_products)
                .map(|(current, initial)| current / initial)
                .collect();
            let mut counts = fixed_counts.clone();
            for (lattice, case_count) in &ambiguous {
                lattice.accumulate_expected_counts(&gains, *case_count, &mut counts);
            }
            if fit::improve_profile(model, base, &terms.sum_expected_counts(&counts), &mut profile)
                < 1e-7
            {
                break;
            }
        }
        fit::round_profile(model, base, &profile)
    }
}

impl Alignment {
    /// Returns the number of lines after an impossible event, or `None` if the case has no such
    /// event.
    fn count_skipped_lines(&self, line_count: usize) -> Option<usize> {
        let (line_index, error) = self.errors.last()?;
        matches!(error, AlignmentError::ImpossibleEvent(_)).then(|| line_count - line_index - 1)
    }
}

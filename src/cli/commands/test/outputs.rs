//! Writes the outputs of `mtl test`: the results file, the JUnit report, the shrunk tests and
//! standard output.

use super::junit_file::JunitFile;
use super::regressions::Regressions;
use super::{Args, Format};
use crate::cli::args::replay::ReplayCommand;
use crate::cli::io::files::build_file_error;
use crate::cli::io::overwrite::OutputKind;
use crate::cli::io::terminal;
use crate::cli::io::terminal::print_stderr_line;
use crate::cli::summary::ProgressDisplay;
use crate::cli::{CliError, CommandResult};
use crate::diagnostic::{Diagnostic, sanitize_control_characters};
use crate::execute::results::Verdict;
use crate::execute::{Counterexample, FailureGroup, Report, ResultRecorder, TestResult};
use crate::generate::{Generator, Request, SuiteProgress, Summary};
use crate::project::Project;
use crate::text::pluralize;
use serde_json::json;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

pub struct CampaignOutputs<'a, 'p> {
    args: &'a Args,
    project: &'a Project,
    replay: &'a ReplayCommand,
    recorder: ResultRecorder<'a>,
    results: Option<AppendLog<'a>>,
    pub junit: JunitFile<'p>,
    progress: ProgressDisplay,
    has_skipped_tests: bool,
    /// The error that occurred while writing a result, if any.
    write_error: Option<CliError>,
}

/// An append-only file to which only complete lines are written.
struct AppendLog<'a> {
    path: &'a Path,
    file: File,
}

impl<'a, 'p: 'a> CampaignOutputs<'a, 'p> {
    /// Opens the outputs. An unwritable file is rejected here, before the campaign runs.
    pub fn open(
        args: &'a Args,
        project: &'p Project,
        generator: &Generator<'a>,
        request: &Request,
        replay: &'a ReplayCommand,
        recorder: ResultRecorder<'a>,
    ) -> CommandResult<CampaignOutputs<'a, 'p>> {
        reject_duplicate_paths(args)?;
        for (path, kind) in [
            (&args.results, OutputKind::Results),
            (&args.junit, OutputKind::Junit),
            (&args.shrunk, OutputKind::SavedTests),
            (&args.regressions, OutputKind::SavedTests),
        ] {
            if let Some(path) = path {
                args.overwrite.check_output(path, kind, project)?;
            }
        }
        Ok(CampaignOutputs {
            args,
            project,
            replay,
            recorder,
            results: args.results.as_deref().map(AppendLog::open).transpose()?,
            junit: JunitFile::new(args, project, generator, request),
            progress: ProgressDisplay::new(request, args.format == Format::Jsonl),
            has_skipped_tests: false,
            write_error: None,
        })
    }

    /// Writes `result` to the outputs. Returns `Break` after a write error, which
    /// [`Self::end_campaign`] then returns.
    pub fn record_result(
        &mut self,
        result: &TestResult,
        progress: &SuiteProgress,
    ) -> ControlFlow<()> {
        self.progress.update(progress);
        self.junit.add_result(result, || self.replay.format_for_test(result.case.id));
        match self.write_line(result) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => {
                self.write_error = Some(error);
                ControlFlow::Break(())
            }
        }
    }

    /// Writes the JUnit report, which shrinking does not change. Returns an error if any output
    /// failed. `saved_error` is the reason why some of the saved tests could not be run.
    pub fn end_campaign(
        &mut self,
        report: &Report,
        summary: &Summary,
        saved_error: Option<&str>,
    ) -> CommandResult {
        self.progress.clear();
        let stop_reason =
            report.stop_reason.as_ref().map(|stop_reason| stop_reason.to_diagnostic().message);
        let errors = stop_reason
            .or_else(|| summary.describe_unmet_goal())
            .into_iter()
            .chain(saved_error.map(String::from));
        self.junit.write(errors.reduce(|first, second| format!("{first}; {second}")))?;
        self.has_skipped_tests = saved_error.is_some();
        match self.write_error.take() {
            // The campaign is incomplete, so a broken pipe must not give exit status 0.
            Some(CliError::BrokenPipe) => Err(CliError::Failed),
            write_error => write_error.map_or(Ok(()), Err),
        }
    }

    /// Saves the shrunk tests and prints each failure group, and the statistics if requested.
    pub fn print_report(
        &mut self,
        report: &Report,
        summary: &Summary,
        regressions: &Regressions,
    ) -> CommandResult {
        self.append_shrunk_tests(self.args.shrunk.as_deref(), report, |_| true)?;
        let is_new = |counterexample: &Counterexample| regressions.is_new(counterexample);
        self.append_shrunk_tests(self.args.regressions.as_deref(), report, is_new)?;
        let print_result =
            self.print_failures(report, self.replay).and_then(|()| match self.args.format {
                Format::Stats => self.print_stats(report, summary, regressions),
                Format::Text | Format::Jsonl => Ok(()),
            });
        terminal::ignore_broken_pipe(print_result)
    }

    /// Prints each failure group, to standard error if standard output has another format than text.
    pub fn print_failures(&self, report: &Report, replay: &ReplayCommand) -> CommandResult {
        let is_text = self.args.format == Format::Text;
        let use_color = terminal::supports_color() && (!is_text || io::stdout().is_terminal());
        let failures = self.format_failures(report, replay, use_color);
        if is_text {
            return terminal::write_stdout(|out| out.write_all(failures.as_bytes()));
        }
        failures.lines().for_each(print_stderr_line);
        Ok(())
    }

    fn write_line(&mut self, result: &TestResult) -> CommandResult {
        let is_printed = self.args.format == Format::Jsonl;
        if self.results.is_none() && !is_printed {
            return Ok(());
        }
        let line = self.recorder.format_result(result);
        if let Some(results) = self.results.as_mut().filter(|_| !result.is_recorded) {
            results.append(&line)?;
        }
        if is_printed {
            io::stdout().write_all(&line).map_err(terminal::convert_output_error)?;
        }
        Ok(())
    }

    fn format_failures(&self, report: &Report, replay: &ReplayCommand, use_color: bool) -> String {
        let Project { model, sources, .. } = self.project;
        let descriptions = report.groups.iter().map(|group| {
            let replay = replay.format_for_test(group.example.case.id);
            let description = group.describe(model, sources, use_color);
            format!("{description}replay it with: {}\n\n", sanitize_control_characters(&replay))
        });
        let ungrouped = Some(report.count_ungrouped()).filter(|&test_count| test_count > 0);
        let ungrouped = ungrouped.map(|test_count| {
            format!("{} did not pass for other reasons\n\n", pluralize(test_count, "more test"))
        });
        descriptions.chain(ungrouped).collect()
    }

    /// Appends each distinct shrunk failure that satisfies `is_selected` to the file at `path`.
    fn append_shrunk_tests(
        &self,
        path: Option<&Path>,
        report: &Report,
        is_selected: impl Fn(&Counterexample) -> bool,
    ) -> CommandResult {
        let (mut selected, mut lines) = (Vec::new(), Vec::new());
        for counterexample in report.groups.iter().map(FailureGroup::shortest_example) {
            let test = &counterexample.case.test;
            if counterexample.failure.verdict == Verdict::Fail
                && is_selected(counterexample)
                && !selected.contains(&test)
            {
                selected.push(test);
                lines.extend(self.recorder.format_shrunk_test(counterexample));
            }
        }
        match path.filter(|_| !lines.is_empty()) {
            Some(path) => AppendLog::open(path)?.append(&lines),
            None => Ok(()),
        }
    }

    fn print_stats(
        &self,
        report: &Report,
        summary: &Summary,
        regressions: &Regressions,
    ) -> CommandResult {
        let mut stats = json!(summary.to_json(&self.project.model, &self.project.sources));
        write_verdict_counts(&mut stats, report);
        if self.args.regressions.is_some() {
            write_verdict_counts(&mut stats["regressions"], &regressions.report);
        }
        if summary.goal().is_some() {
            stats["goal"]["met"] = summary.progress.is_goal_met().into();
        }
        stats["compared"] = json!(report.compared);
        let has_all_verdicts =
            report.verdict_count(Verdict::Inconclusive) == 0 && !self.has_skipped_tests;
        stats["complete"] = (report.stop_reason.is_none() && has_all_verdicts).into();
        terminal::print_json(&stats)
    }
}

impl<'a> AppendLog<'a> {
    /// Opens `path`, and terminates a truncated last line so that it does not corrupt the next one.
    fn open(path: &'a Path) -> CommandResult<AppendLog<'a>> {
        let open_result = File::options().append(true).create(true).open(path);
        let file = open_result.map_err(|error| build_file_error("write", path, &error))?;
        let mut log = AppendLog { path, file };
        if path.is_file() && read_last_byte(path).is_ok_and(|last| last != b'\n') {
            log.append(b"\n")?;
        }
        Ok(log)
    }

    fn append(&mut self, lines: &[u8]) -> CommandResult {
        let mut remaining = lines;
        while !remaining.is_empty() {
            match self.file.write(remaining) {
                Ok(byte_count @ 1..) => remaining = &remaining[byte_count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                write_result => {
                    // Readers tolerate a truncated line, so a rollback error is ignored.
                    drop(self.roll_back_partial_write(lines.len() - remaining.len()));
                    let error = write_result.err().unwrap_or(io::ErrorKind::WriteZero.into());
                    return Err(build_file_error("write", self.path, &error));
                }
            }
        }
        Ok(())
    }

    /// Removes the last `byte_count` bytes, unless another campaign has since appended to the file.
    fn roll_back_partial_write(&mut self, byte_count: usize) -> io::Result<()> {
        let end = self.file.stream_position()?;
        if byte_count > 0 && self.file.metadata()?.len() == end {
            self.file.set_len(end.saturating_sub(byte_count as u64))
        } else {
            Ok(())
        }
    }
}

fn write_verdict_counts(stats: &mut serde_json::Value, report: &Report) {
    stats["passed"] = report.verdict_count(Verdict::Pass).into();
    stats["failed"] = report.verdict_count(Verdict::Fail).into();
    stats["inconclusive"] = report.verdict_count(Verdict::Inconclusive).into();
}

fn read_last_byte(path: &Path) -> io::Result<u8> {
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last[0])
}

/// Returns an error if the model and the file options name the same regular or nonexistent file
/// twice.
fn reject_duplicate_paths(args: &Args) -> CommandResult {
    let files = [
        ("the model", Some(&args.generate.model.file)),
        ("`--saved`", args.saved.as_ref()),
        ("`--results`", args.results.as_ref()),
        ("`--junit`", args.junit.as_ref()),
        ("`--shrunk`", args.shrunk.as_ref()),
        ("`--regressions`", args.regressions.as_ref()),
    ];
    let mut seen: Vec<(&str, PathBuf)> = Vec::new();
    for (option, path) in files {
        let Some(path) = path.filter(|path| path.is_file() || !path.exists()) else {
            continue;
        };
        let absolute_path = path.canonicalize().or_else(|_| std::path::absolute(path));
        let absolute_path = absolute_path.unwrap_or_else(|_| path.clone());
        if let Some((other_option, _)) =
            seen.iter().find(|(_, earlier_path)| *earlier_path == absolute_path)
        {
            let message =
                format!("{other_option} and {option} are the same file, `{}`", path.display());
            return Err(Diagnostic::error(message).into());
        }
        seen.push((option, absolute_path));
    }
    Ok(())
}

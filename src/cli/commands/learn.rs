//! `mtl learn`: learns a profile from usage logs, and prints it as a `profile` block.

use crate::analyze::learn::{
    ColumnNames, DecimalSeparator, LearnedProfile, TimeUnit, UsageLog, learn_profile,
};
use crate::cli::args::model::{ModelArgs, ProfileArgs};
use crate::cli::io::files;
use crate::cli::io::terminal;
use crate::cli::io::terminal::print_stderr_line;
use crate::cli::{CommandResult, ProjectSlot};
use crate::diagnostic::Diagnostic;
use crate::ir::Model;
use crate::source::MAX_SOURCE_BYTES;
use crate::text::{format_name_list, format_thousands, pluralize};
use crate::{check, profile, syntax};
use encoding_rs::{UTF_8, WINDOWS_1252};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// The number of unexplained lines that are listed without `--all`.
const MAX_LISTED_LINES: usize = 50;

/// Learn a profile from usage logs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mtl learn examples/atm.mtl examples/logs/atm.csv")]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// CSV or JSON lines, with a case, an event, and perhaps a time and inputs
    #[arg(required = true)]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    profile: ProfileArgs,
    /// The name of the new profile
    #[arg(long, default_value = "learned", value_parser = parse_profile_name)]
    name: String,
    /// The column or key that identifies the case [default: case, session, trace or test]
    #[arg(long, value_name = "COLUMN")]
    case: Option<String>,
    /// The column or key with the event [default: event, activity or action]
    #[arg(long, value_name = "COLUMN")]
    event: Option<String>,
    /// The column or key with the time of each event [default: time or timestamp]
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// The unit of numeric times: ns, us, ms, s, min, h, d, or none to use only their order
    /// [default: inferred]
    #[arg(long, value_name = "UNIT", value_parser = parse_time_unit)]
    time_unit: Option<TimeUnit>,
    /// The decimal separator of numbers like 2.500: point or comma [default: inferred for each
    /// column]
    #[arg(long, value_name = "SEPARATOR", value_parser = parse_decimal_separator)]
    decimal: Option<DecimalSeparator>,
    /// List every line that the model cannot explain, not only the first 50
    #[arg(long)]
    all: bool,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.model.load_into(project_slot)?;
    let (model, base) = (&project.model, args.profile.build(project)?);
    let mut log =
        UsageLog::new(model, ColumnNames { case: args.case, event: args.event, time: args.time });
    log.time_unit = args.time_unit;
    log.decimal_separator = args.decimal;
    for path in &args.logs {
        let text = read_log(path).map_err(|error| files::build_file_error("read", path, &error))?;
        log.read_file(&path.display().to_string(), &text)?;
    }
    let learned = learn_profile(model, &base, &log)?;
    print_unexplained(&log, &learned, if args.all { usize::MAX } else { MAX_LISTED_LINES });
    if learned.case_count == 0 {
        return Err(project
            .report_error(&Diagnostic::error("the logs have no case that the model can explain")));
    }
    print_summary(&log, &learned);
    let block =
        syntax::print(&profile::build_named_profile_ast(model, &learned.profile, &args.name));
    // The output may be appended to a file that lacks a final newline.
    terminal::write_stdout(|out| write!(out, "\n{block}"))
}

/// Decodes UTF-8, UTF-16 with a byte order mark, or Windows-1252, which Excel uses for plain CSV.
fn read_log(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_SOURCE_BYTES as u64).read_to_end(&mut bytes)? == MAX_SOURCE_BYTES
    {
        let limit = MAX_SOURCE_BYTES >> 20;
        return Err(io::Error::other(format!(
            "the file is larger than {limit} MiB; split it into several logs"
        )));
    }
    // A log that is still being written may end within a UTF-8 sequence.
    let is_utf8 = str::from_utf8(&bytes).err().and_then(|error| error.error_len()).is_none();
    let encoding = if is_utf8 { UTF_8 } else { WINDOWS_1252 };
    Ok(encoding.decode(&bytes).0.into_owned())
}

fn print_unexplained(log: &UsageLog, learned: &LearnedProfile, max_lines: usize) {
    for entry in learned.unexplained_lines.iter().take(max_lines) {
        print_stderr_line(format!(
            "{}:{}: {}",
            log.files[entry.file_index], entry.line, entry.reason
        ));
    }
    if learned.unexplained_lines.len() > max_lines {
        print_stderr_line(format!(
            "… and {} more, which `--all` lists",
            format_thousands(learned.unexplained_lines.len() - max_lines)
        ));
    }
}

fn print_summary(log: &UsageLog, learned: &LearnedProfile) {
    print_stderr_line(format!(
        "learned from {} in {}",
        pluralize(learned.event_count, "event"),
        pluralize(learned.case_count, "case")
    ));
    let remarks = [
        (learned.unexplained_lines.len(), "line", "not explained"),
        (learned.skipped_event_count, "line", "left out, after an event that could not happen"),
        (learned.unfinished_case_count, "case", "stopped before `End`"),
        (learned.joined_case_count, "case", "continued in another file, under the same name"),
        (
            learned.approximate_case_count,
            "case",
            "had too many possible paths to evaluate them all",
        ),
        (
            learned.forced_time_case_count,
            "case",
            "had times that no `after` produces; `now` follows the log",
        ),
        (
            learned.ignored_time_case_count,
            "case",
            "had times that the model does not allow; only the order of events is used",
        ),
    ];
    for (item_count, noun, remark) in remarks.into_iter().filter(|remark| remark.0 > 0) {
        print_stderr_line(format!("  {} {remark}", pluralize(item_count, noun)));
    }
    if let Some(unit) = learned.inferred_time_unit {
        print_stderr_line(format!(
            "  times are read as {}, which fits the model's waits; `--time-unit` overrides it",
            unit.name
        ));
    }
    if !log.unused_columns.is_empty() {
        print_stderr_line(format!("  not used: {}", format_name_list(&log.unused_columns, "and")));
    }
}

fn parse_profile_name(name: &str) -> Result<String, &'static str> {
    let is_available = syntax::quote_name(name) == name
        && check::parse_profile_spec(&Model::default(), name).is_err();
    is_available
        .then(|| name.into())
        .ok_or("expected an identifier that is neither a keyword nor a built-in profile")
}

fn parse_time_unit(name: &str) -> Result<TimeUnit, &'static str> {
    TimeUnit::from_name(name).ok_or("expected ns, us, ms, s, min, h, d or none")
}

fn parse_decimal_separator(name: &str) -> Result<DecimalSeparator, &'static str> {
    match name {
        "point" | "." => Ok(DecimalSeparator::Point),
        "comma" | "," => Ok(DecimalSeparator::Comma),
        _ => Err("expected point or comma"),
    }
}

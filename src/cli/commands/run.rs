//! `mtl run`: generates tests, or prints saved tests.

use crate::cli::args::generate::GenerateArgs;
use crate::cli::io::atomic_file::AtomicFile;
use crate::cli::io::files::build_file_error;
use crate::cli::io::overwrite::{OutputKind, OverwriteArgs, record_table_owner};
use crate::cli::io::terminal;
use crate::cli::saved::read_saved_for_printing;
use crate::cli::summary::{ProgressDisplay, print_summary};
use crate::cli::{CliError, CommandResult, ProjectSlot, exit_process};
use crate::diagnostic::Diagnostic;
use crate::execute::shrink_model_error;
use crate::export::Sink;
use crate::export::{Output, OutputFormat, OutputStream};
use crate::generate::{Generator, Request, SuiteProgress, TestFilter};
use crate::project::Project;
use clap::ArgGroup;
use clap::builder::Resettable;
use std::io::{self, Write};
use std::path::PathBuf;

/// Generate tests
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mtl run examples/atm.mtl --profile cl
  mtl run examples/atm.mtl --strategy postman --format jsonl > tests.jsonl
  mtl run examples/shop.mtl --until 'transitions >= 95%' --format stats
  mtl run examples/atm.mtl --saved tests.jsonl",
    mut_arg("only", |only| only.requires(Resettable::Reset).requires("origin")),
    mut_arg("shard", |shard| shard.requires(Resettable::Reset).requires("origin")),
    group(ArgGroup::new("origin").args(["seed", "saved"]).multiple(true))
)]
pub(crate) struct Args {
    #[command(flatten)]
    generate: GenerateArgs,
    /// Print the tests of this file against the current model, and list the obsolete ones
    #[arg(long, value_name = "TESTS.jsonl", conflicts_with_all = ["strategy", "criterion", "until"])]
    saved: Option<PathBuf>,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    format: OutputFormat,
    /// Also write a CSV table of each input's values into this directory
    #[arg(long, value_name = "DIRECTORY")]
    data: Option<PathBuf>,
    #[command(flatten)]
    overwrite: OverwriteArgs,
    /// The number of threads; it does not affect the output [default: one per core, up to 8]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.generate.load_into(project_slot)?;
    let request = args.generate.build_offline_request(&project.model)?;
    let profile = args.generate.profile.build(project)?;
    let generator = Generator::new(&project.model, &profile);
    // Exiting here avoids dropping the generator, whose cached analyses are as large as the model.
    exit_process(write_tests(&args, project, &generator, &request))
}

fn write_tests<'g>(
    args: &Args,
    project: &'g Project,
    generator: &'g Generator<'g>,
    request: &'g Request,
) -> CommandResult {
    let mut output = Output::new(generator, request, args.format);
    if args.data.is_some() {
        output = output.with_tables(&project.model);
    }
    let saved = args.saved.as_deref();
    let saved =
        saved.map(|path| read_saved_for_printing(path, project, generator, request)).transpose()?;
    let prints_tests = args.format != OutputFormat::Stats;
    terminal::enlarge_pipe_buffer();
    let mut sink =
        OutputFiles::open(&output, args, project, ProgressDisplay::new(request, prints_tests))?;
    let default_thread_count =
        || std::thread::available_parallelism().map_or(1, |core_count| core_count.get().min(8));
    let outcome = match &saved {
        Some((tests, _)) => {
            let tests = tests.iter().map(|test| (&test.case, test.provenance.as_deref()));
            generator.write_saved(request, tests, &output, &mut sink)
        }
        None => {
            let thread_count = args.jobs.map_or_else(default_thread_count, usize::from);
            generator.write_suite(request, &output, thread_count, &mut sink)
        }
    };
    sink.progress.clear();
    let outcome = outcome.map_err(|error| sink.convert_write_error(error))?;
    if let Some(error) = outcome.error {
        let replay = args.generate.build_replay_command("run", &project.model, request);
        let error = shrink_model_error(generator, request, &error);
        return Err(project.report_error(&replay.describe_error(&error)));
    }
    if let (TestFilter::Only(id), 0, None) =
        (request.selection, outcome.summary.progress.test_count, &saved)
    {
        return Err(Diagnostic::error(format!("this suite has no test {id}")).into());
    }
    sink.commit_tables(project)?;
    if !prints_tests {
        let stats = outcome.summary.to_json(&project.model, &project.sources);
        terminal::ignore_broken_pipe(terminal::print_json(&stats))?;
    }
    let origin = args.saved.as_ref().map(|path| format!("from {}", path.display()));
    let summary_result =
        print_summary(project, generator.profile, request, &outcome.summary, origin);
    match saved.and_then(|(_, error)| error) {
        Some(error) => Err(project.report_error(&Diagnostic::error(error))),
        None => summary_result,
    }
}

/// A sink that writes to standard output and to the CSV tables.
struct OutputFiles {
    /// Indexed by stream. The entry is `None` for a stream that goes to standard output.
    tables: Vec<Option<(PathBuf, AtomicFile)>>,
    last_stream_index: usize,
    progress: ProgressDisplay,
}

impl OutputFiles {
    fn open(
        output: &Output,
        args: &Args,
        project: &Project,
        progress: ProgressDisplay,
    ) -> CommandResult<OutputFiles> {
        let directory = args.data.as_deref();
        if let Some(directory) = directory {
            std::fs::create_dir_all(directory)
                .map_err(|error| build_file_error("create", directory, &error))?;
        }
        let tables = output.streams().iter().map(|stream| {
            let (OutputStream::Table(name), Some(directory)) = (stream, directory) else {
                return Ok(None);
            };
            let path = directory.join(format!("{name}.csv"));
            args.overwrite.check_output(&path, OutputKind::Table, project)?;
            let file =
                AtomicFile::new(&path).map_err(|error| build_file_error("write", &path, &error))?;
            Ok(Some((path, file)))
        });
        Ok(OutputFiles {
            tables: tables.collect::<CommandResult<_>>()?,
            last_stream_index: 0,
            progress,
        })
    }

    fn convert_write_error(&self, error: io::Error) -> CliError {
        // A failed write to standard output, even a broken pipe, leaves the tables incomplete. If
        // there are tables, it is reported as an error of the first one.
        let is_broken_pipe = error.kind() == io::ErrorKind::BrokenPipe;
        let table_count = if is_broken_pipe { self.tables.len() } else { 1 };
        match self.tables.iter().skip(self.last_stream_index).take(table_count).flatten().next() {
            Some((path, _)) => build_file_error("write", path, &error),
            None => terminal::convert_output_error(error),
        }
    }

    fn commit_tables(self, project: &Project) -> CommandResult {
        let paths = self.tables.iter().flatten().map(|(path, _)| path.as_path());
        record_table_owner(&paths.collect::<Vec<_>>(), &project.model)?;
        for (path, file) in self.tables.into_iter().flatten() {
            file.commit().map_err(|error| build_file_error("write", &path, &error))?;
            terminal::print_stderr_line(format!("wrote {}", path.display()));
        }
        Ok(())
    }
}

impl Sink for OutputFiles {
    fn write(&mut self, stream_index: usize, bytes: &[u8]) -> io::Result<()> {
        self.last_stream_index = stream_index;
        match &mut self.tables[stream_index] {
            Some((_, file)) => file.write_all(bytes),
            None => io::stdout().write_all(bytes),
        }
    }

    fn report_progress(&mut self, progress: &SuiteProgress) {
        self.progress.update(progress);
    }
}

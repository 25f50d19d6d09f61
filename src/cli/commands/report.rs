//! `mtl report`: writes an HTML report of generated tests or of test results.

use super::reliability::{AssessArgs, read_results};
use crate::cli::args::generate::GenerateArgs;
use crate::cli::io::overwrite::{OutputKind, OverwriteArgs, reject_input_as_output};
use crate::cli::io::{files, terminal};
use crate::cli::summary::print_summary;
use crate::cli::{CommandResult, ProjectSlot};
use crate::generate::Generator;
use crate::report::HtmlReport;
use std::path::{Path, PathBuf};

/// Write one HTML page: the verdict, the model, coverage, requirements and reliability
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mtl report examples/shop.mtl --until transitions -o plan.html
  mtl report examples/atm.mtl --results results.jsonl -o release.html")]
#[command(mut_arg("target", |target| target.help("Report whether this reliability is demonstrated")))]
pub(crate) struct Args {
    #[command(flatten)]
    generate: GenerateArgs,
    /// The HTML file to write
    #[arg(long, short, value_name = "PAGE.html")]
    output: PathBuf,
    #[command(flatten)]
    overwrite: OverwriteArgs,
    /// Files that `mtl test --results` wrote; their tests are shown, and none are generated
    #[arg(long, value_name = "FILE", num_args = 1..)]
    results: Vec<PathBuf>,
    #[command(flatten)]
    assess: AssessArgs,
}

pub(crate) fn run(args: Args, project_slot: &mut ProjectSlot) -> CommandResult {
    let project = args.generate.load_into(project_slot)?;
    reject_input_as_output(&args.output, args.results.iter().map(PathBuf::as_path))?;
    args.overwrite.check_output(&args.output, OutputKind::Report, project)?;
    let request = args.generate.build_offline_request(&project.model)?;
    let profile = args.generate.profile.build(project)?;
    let (generator, sources) = (Generator::new(&project.model, &profile), &project.sources);
    if args.results.is_empty() {
        let replay = args.generate.build_replay_command("run", &project.model, &request);
        let (report, summary) = HtmlReport::from_suite(&generator, sources, &request)
            .map_err(|error| project.report_error(&replay.describe_error(&error)))?;
        write_report(&report, &args.output)?;
        return print_summary(project, &profile, &request, &summary, None);
    }
    if args.generate.has_selection_options() {
        terminal::print_stderr_line(
            "warning: the page shows all the results; the options that choose tests have no effect",
        );
    }
    let report = read_results(&args.results, |lines| {
        HtmlReport::from_results(
            &generator,
            sources,
            lines,
            &args.assess.build_options(),
            request.seed,
        )
    })?;
    write_report(&report, &args.output)?;
    terminal::print_stderr_line(report.format_headline());
    report.results_error().map_or(Ok(()), |diagnostic| Err(project.report_error(diagnostic)))
}

fn write_report(report: &HtmlReport, path: &Path) -> CommandResult {
    files::write(path, report.render_html()?.as_bytes())?;
    terminal::print_stderr_line(format!("wrote {}", path.display()));
    Ok(())
}

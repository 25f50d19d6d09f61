//! The output formats of tests, and adapter skeletons. Each format is an [`Exporter`] that caches
//! the text of the transitions that it has printed, so that a step costs one copy.

pub(crate) mod adapter_skeleton;
mod csv;
mod exporter;
mod fragment_cache;
mod jsonl;
pub(crate) mod parallel;
mod provenance;
pub(crate) mod saved_test;
mod tables;
mod text;

pub(crate) use parallel::Sink;

pub use exporter::{Exporter, OutputStream};
pub use jsonl::JsonlPrinter;
pub use provenance::Provenance;
#[doc(hidden)]
pub use saved_test::SavedTest;
pub use text::TextPrinter;

use crate::generate::{Case, Generator, Request};
use crate::ir::Model;
use csv::CsvPrinter;
use std::ops::Range;
use tables::InputTablePrinter;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OutputFormat {
    /// A script that a person can follow
    #[default]
    Text,
    /// One JSON object per test
    Jsonl,
    /// One row per step
    Csv,
    /// Only the summary, as JSON
    Stats,
}

/// The exporters and the output streams of a suite.
#[derive(Default)]
pub struct Output<'m> {
    exporters: Vec<BoundExporter<'m>>,
    streams: Vec<OutputStream>,
}

/// An exporter, with the range of its streams in [`Output::streams`].
struct BoundExporter<'m> {
    exporter: Box<dyn Exporter + 'm>,
    stream_range: Range<usize>,
}

/// One thread's clones of the exporters of an [`Output`].
pub(crate) struct Printer<'m> {
    exporters: Vec<BoundExporter<'m>>,
}

impl<'m> Output<'m> {
    pub fn new(generator: &Generator<'m>, request: &Request, format: OutputFormat) -> Output<'m> {
        let (model, output) = (generator.model, Output::default());
        match format {
            OutputFormat::Text => output.with_exporter(TextPrinter::new(model)),
            OutputFormat::Jsonl => {
                let provenance = Provenance::new(model, generator.profile, request);
                output.with_exporter(JsonlPrinter::new(model, &provenance))
            }
            OutputFormat::Csv => output.with_exporter(CsvPrinter::new(model)),
            OutputFormat::Stats => output,
        }
    }

    /// Adds `exporter`, whose streams follow the existing ones.
    #[must_use]
    pub fn with_exporter(mut self, exporter: impl Exporter + 'm) -> Output<'m> {
        let first_index = self.streams.len();
        self.streams.extend(exporter.list_streams());
        let stream_range = first_index..self.streams.len();
        self.exporters.push(BoundExporter { exporter: Box::new(exporter), stream_range });
        self
    }

    /// Adds a CSV table for each input.
    #[must_use]
    pub fn with_tables(self, model: &'m Model) -> Output<'m> {
        self.with_exporter(InputTablePrinter::new(model))
    }

    pub fn streams(&self) -> &[OutputStream] {
        &self.streams
    }

    pub(crate) fn create_printer(&self) -> Printer<'_> {
        let clones = self.exporters.iter().map(|bound| BoundExporter {
            exporter: bound.exporter.clone_boxed(),
            stream_range: bound.stream_range.clone(),
        });
        Printer { exporters: clones.collect() }
    }

    /// Returns the header of each stream, in the order of [`Output::streams`].
    pub(crate) fn build_headers(&self) -> Vec<Vec<u8>> {
        let mut headers = vec![Vec::new(); self.streams.len()];
        for bound in &self.exporters {
            bound.exporter.write_headers(&mut headers[bound.stream_range.clone()]);
        }
        headers
    }
}

impl Printer<'_> {
    /// Sets the provenance of the tests that are printed next.
    pub fn set_provenance(&mut self, provenance: &Provenance) {
        for bound in &mut self.exporters {
            bound.exporter.set_provenance(provenance);
        }
    }

    /// Appends `case` to `buffers`, which has one buffer for each of [`Output::streams`].
    #[inline]
    pub fn print(&mut self, case: &Case, buffers: &mut [Vec<u8>]) {
        for bound in &mut self.exporters {
            bound.exporter.write_test(case, &mut buffers[bound.stream_range.clone()]);
        }
    }
}

//! Prints saved tests that have been replayed on the model.

use crate::export::parallel::Sink;
use crate::export::parallel::WriteOutcome;
use crate::export::{Output, Provenance};
use crate::generate::{Case, Generator, Request};
use std::io;

impl<'g> Generator<'g> {
    /// Like [`Generator::write_suite`], for the given `tests`. `request` must have no goal.
    pub(crate) fn write_saved<'t>(
        &'g self,
        request: &'g Request,
        tests: impl Iterator<Item = (&'t Case, Option<&'t Provenance>)>,
        output: &Output,
        sink: &mut dyn Sink,
    ) -> io::Result<WriteOutcome<'g>> {
        let (mut suite, mut printer) = (self.suite(request), output.create_printer());
        let mut streams = output.build_headers();
        let mut flush = |streams: &mut [Vec<u8>]| {
            streams
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, bytes)| sink.write(index, &std::mem::take(bytes)))
        };
        flush(&mut streams)?;
        for (case, provenance) in tests {
            if let Some(provenance) = provenance {
                printer.set_provenance(provenance);
            }
            printer.print(case, &mut streams);
            flush(&mut streams)?;
            suite.progress.add_test(case);
        }
        Ok(WriteOutcome { summary: suite.finish(), error: None })
    }
}

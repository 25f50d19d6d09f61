//! The interface that every output format of tests implements.

use super::Provenance;
use crate::generate::Case;

/// Formats tests into byte buffers, one for each of its streams.
///
/// Each thread formats a different subset of the tests with its own clone, so the text of a test
/// must not depend on the tests before it.
pub trait Exporter: Sync {
    /// Returns the streams to write. The buffers of the other methods are in the same order.
    fn list_streams(&self) -> Vec<OutputStream> {
        vec![OutputStream::Tests]
    }

    /// Appends the text that precedes the first test.
    fn write_headers(&self, _buffers: &mut [Vec<u8>]) {}

    /// Sets the provenance of the tests that are written next.
    fn set_provenance(&mut self, _provenance: &Provenance) {}

    /// Appends the text of one test.
    fn write_test(&mut self, case: &Case, buffers: &mut [Vec<u8>]);

    fn clone_boxed(&self) -> Box<dyn Exporter + '_>;
}

/// A destination of an exporter's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputStream {
    Tests,
    /// The table of one input's values. The name is safe to use as a file name.
    Table(String),
}

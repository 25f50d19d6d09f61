//! Reads input files, and writes output files atomically.

use super::atomic_file::AtomicFile;
use crate::cli::{CliError, CommandResult};
use crate::diagnostic::Diagnostic;
use crate::file_system::{build_encoding_error, build_size_error, read_text};
use crate::source::{MAX_SOURCE_BYTES, SourceFile, Sources};
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

/// Yields the lines of a stream of any length, without their LF or CRLF. A truncated line of JSON
/// may end in an incomplete character, which is dropped.
pub(crate) fn read_lines(mut stream: impl BufRead) -> impl Iterator<Item = io::Result<String>> {
    let mut read_next_line = move |line_number: usize| {
        let mut bytes = Vec::new();
        let mut limited = stream.by_ref().take(MAX_SOURCE_BYTES as u64);
        match limited.read_until(b'\n', &mut bytes)? {
            0 => return Ok(None),
            MAX_SOURCE_BYTES => {
                let max_mebibytes = MAX_SOURCE_BYTES >> 20;
                return Err(io::Error::other(format!(
                    "line {line_number} is longer than {max_mebibytes} MiB"
                )));
            }
            _ => {}
        }
        bytes.pop_if(|last| *last == b'\n');
        bytes.pop_if(|last| *last == b'\r');
        String::from_utf8(bytes).map(Some).or_else(|error| {
            let (utf8_error, bytes) = (error.utf8_error(), error.as_bytes());
            match utf8_error.error_len() {
                None if bytes.starts_with(b"{") => {
                    Ok(Some(String::from_utf8_lossy(&bytes[..utf8_error.valid_up_to()]).into()))
                }
                _ => Err(build_encoding_error(line_number)),
            }
        })
    };
    (1..).map_while(move |line_number| read_next_line(line_number).transpose())
}

pub(crate) fn read(path: &Path) -> CommandResult<String> {
    read_text(path).map_err(|error| build_file_error("read", path, &error))
}

pub(crate) fn add_source<'a>(
    sources: &'a mut Sources,
    path: &Path,
    text: String,
) -> CommandResult<&'a SourceFile> {
    sources.add(path, text).map_err(|_| build_file_error("read", path, &build_size_error()))
}

pub(crate) fn build_file_error(verb: &str, path: &Path, error: &io::Error) -> CliError {
    Diagnostic::from_io_error(verb, path, error).into()
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> CommandResult {
    write_atomically(path, bytes).map_err(|error| build_file_error("write", path, &error))
}

pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut atomic_file = AtomicFile::new(path)?;
    atomic_file.write_all(bytes)?;
    atomic_file.commit()
}

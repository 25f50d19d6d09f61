//! Transports LSP messages over two streams. The transport of `lsp_server` is unsuitable: it
//! allocates any length that a header states, and its channel is unbuffered, so the main loop
//! cannot tell that more edits are queued.

use crate::source::MAX_SOURCE_BYTES;
use crate::text::format_thousands;
use lsp_server::{Connection, Message};
use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc;

/// The maximum size of a message: enough for the largest model with JSON escapes.
const MAX_MESSAGE_BYTES: usize = 2 * MAX_SOURCE_BYTES;
const MAX_HEADER_BYTES: u64 = 4096;

/// Runs `server` on a connection over `input` and `output`. A stream error takes precedence over
/// the result of `server`.
pub(super) fn connect(
    input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
    server: impl FnOnce(&Connection) -> Result<(), Box<dyn Error>>,
) -> Result<(), Box<dyn Error>> {
    let (connection, Connection { sender, receiver }) = Connection::memory();
    let (reader_errors, stream_errors) = mpsc::channel();
    let writer_errors = reader_errors.clone();
    // The reader thread is never joined, because an editor may keep `input` open after `exit`.
    std::thread::spawn(move || {
        let mut input = BufReader::new(input);
        while let Some(read_result) = read_message(&mut input).transpose() {
            match read_result {
                Ok(message) => drop(sender.send(message)),
                Err(error) => {
                    return drop(reader_errors.send(format!("cannot read a message: {error}")));
                }
            }
        }
    });
    let writer = std::thread::spawn(move || {
        for message in receiver {
            if let Err(error) = message.write(&mut output) {
                drop(writer_errors.send(format!("cannot write a message: {error}")));
            }
        }
    });
    let server_result = server(&connection);
    drop(connection);
    drop(writer.join());
    stream_errors.try_recv().map_or(server_result, |message| Err(message.into()))
}

/// Reads one message, and enforces the size limits. Returns `None` at the end of `input`.
fn read_message(input: &mut impl BufRead) -> io::Result<Option<Message>> {
    let (mut header, mut header_reader) = (String::new(), input.take(MAX_HEADER_BYTES));
    while header_reader.read_line(&mut header)? > "\r\n".len() {}
    let is_too_long = |line: &str| {
        line.split_once(": ").is_some_and(|(name, length)| {
            name.eq_ignore_ascii_case("Content-Length")
                && length.parse().is_ok_and(|length: usize| length > MAX_MESSAGE_BYTES)
        })
    };
    if header_reader.limit() == 0 {
        return Err(io::Error::other("the header is not terminated"));
    }
    if header.lines().any(is_too_long) {
        let max_bytes = format_thousands(MAX_MESSAGE_BYTES);
        return Err(io::Error::other(format!("`Content-Length` exceeds {max_bytes} bytes")));
    }
    Message::read(&mut header.as_bytes().chain(input))
}

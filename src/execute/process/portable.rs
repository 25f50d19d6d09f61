//! Process support for platforms that cannot poll pipes: one thread serves each pipe.

use std::io::{self, ErrorKind, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::Builder;
use std::time::Duration;

pub struct Pipes {
    input: Option<Sender<Vec<u8>>>,
    output: Receiver<Vec<u8>>,
}

pub fn spawn(mut command: Command) -> io::Result<(Child, Pipes)> {
    let ((stdin, mut writer), (mut reader, stdout)) = (io::pipe()?, io::pipe()?);
    let (input, input_receiver) = mpsc::channel::<Vec<u8>>();
    let (output_sender, output) = mpsc::sync_channel(1);
    Builder::new()
        .spawn(move || input_receiver.iter().try_for_each(|bytes| writer.write_all(&bytes)))?;
    Builder::new().spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = reader.read(&mut buffer)
            && output_sender.send(buffer[..length].to_vec()).is_ok()
        {}
    })?;
    let child = command.stdin(stdin).stdout(stdout).spawn()?;
    let input = Some(input);
    Ok((child, Pipes { input, output }))
}

/// Terminates the adapter and its descendants.
pub fn terminate(child: &mut Child) {
    if matches!(child.try_wait(), Ok(None)) {
        let mut command = Command::new("taskkill");
        command.args(["/T", "/F", "/PID", &child.id().to_string()]);
        drop(command.stdout(Stdio::null()).stderr(Stdio::null()).status());
    }
}

pub fn kill(child: &mut Child) {
    drop(child.kill());
}

pub fn is_signaled(status: ExitStatus) -> bool {
    is_crash_signal(status)
}

/// Returns `true` if the exit code is an `NTSTATUS` error, such as an access violation.
pub fn is_crash_signal(status: ExitStatus) -> bool {
    status.code().is_some_and(|code| code.cast_unsigned() >> 28 == 0xC)
}

/// There is no watchdog on this platform: an adapter survives if `mtl` is killed.
pub struct Watchdog;

impl Watchdog {
    pub fn acquire() -> io::Result<Arc<Watchdog>> {
        Ok(Arc::new(Watchdog))
    }

    pub fn mark_command(&self, _: &mut Command) {}

    pub fn register(&self, _: &Child) {}

    pub fn unregister(&self, _: &Child) {}
}

impl Pipes {
    pub fn write(&mut self, bytes: &[u8], _: Duration) -> io::Result<usize> {
        let input = self.input.as_ref().ok_or(ErrorKind::BrokenPipe)?;
        input.send(bytes.to_vec()).or(Err(ErrorKind::BrokenPipe))?;
        Ok(bytes.len())
    }

    /// Appends the available bytes to `buffer`, and returns their count: 0 at end of file. Returns
    /// a `TimedOut` error if nothing arrives within `timeout`.
    pub fn read(&mut self, buffer: &mut Vec<u8>, timeout: Duration) -> io::Result<usize> {
        match self.output.recv_timeout(timeout) {
            Ok(bytes) => buffer.write(&bytes),
            Err(RecvTimeoutError::Timeout) => Err(ErrorKind::TimedOut.into()),
            Err(RecvTimeoutError::Disconnected) => Ok(0),
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }
}

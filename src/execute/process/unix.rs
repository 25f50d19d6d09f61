//! Unix process support: pipes that are polled with `poll`, and a process group that contains an
//! adapter and its descendants.

pub use super::watchdog::Watchdog;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

pub struct Pipes {
    input: Option<PipeWriter>,
    output: BufReader<PipeReader>,
}

pub fn spawn(mut command: Command) -> io::Result<(Child, Pipes)> {
    let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
    fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let child = command.stdin(stdin).stdout(stdout).process_group(0).spawn()?;
    let pipes = Pipes { input: Some(input), output: BufReader::with_capacity(1 << 16, output) };
    Ok((child, pipes))
}

pub fn terminate(child: &mut Child) {
    signal_process_group(child, Signal::SIGTERM);
}

pub fn kill(child: &mut Child) {
    signal_process_group(child, Signal::SIGKILL);
    // The child may have left its process group.
    drop(child.kill());
}

pub fn is_signaled(status: ExitStatus) -> bool {
    get_fatal_signal(status).is_some()
}

/// Returns `true` if the process died of a signal that it caused itself, such as SIGSEGV, and not
/// of one that another process sent.
pub fn is_crash_signal(status: ExitStatus) -> bool {
    use Signal::*;
    matches!(
        get_fatal_signal(status),
        Some(SIGABRT | SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP | SIGSYS)
    )
}

/// Returns the signal that killed the process or its child. A wrapper script reports the signal N
/// that killed its child as the exit code 128 + N.
fn get_fatal_signal(status: ExitStatus) -> Option<Signal> {
    let signal_number = status.signal().or_else(|| Some(status.code()? - 128))?;
    Signal::try_from(signal_number).ok()
}

impl Pipes {
    /// Writes as much of `bytes` as the pipe accepts, and returns the byte count. If the pipe is
    /// full, waits up to `timeout` for it to become writable and returns 0.
    pub fn write(&mut self, bytes: &[u8], timeout: Duration) -> io::Result<usize> {
        let input = self.input.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        match input.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                wait_until_ready(input, PollFlags::POLLOUT, timeout);
                Ok(0)
            }
            result => result,
        }
    }

    /// Appends the available bytes to `buffer`, and returns their count: 0 at end of file. Returns
    /// a `TimedOut` error if nothing arrives within `timeout`.
    pub fn read(&mut self, buffer: &mut Vec<u8>, timeout: Duration) -> io::Result<usize> {
        if !wait_until_ready(self.output.get_ref(), PollFlags::POLLIN, timeout) {
            return Err(ErrorKind::TimedOut.into());
        }
        let bytes = self.output.fill_buf()?;
        let length = bytes.len();
        buffer.extend_from_slice(bytes);
        self.output.consume(length);
        Ok(length)
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }
}

fn wait_until_ready(pipe: &impl AsFd, events: PollFlags, timeout: Duration) -> bool {
    let poll_timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
    matches!(poll(&mut [PollFd::new(pipe.as_fd(), events)], poll_timeout), Ok(1..))
}

/// Ignores the error of `killpg`, which fails only if the process group is already empty.
fn signal_process_group(child: &Child, signal: Signal) {
    killpg(Pid::from_raw(child.id().cast_signed()), signal).ok();
}

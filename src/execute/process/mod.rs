//! An adapter that runs as a child process, and communicates over its standard input and output.
//! Whatever the child does, each exchange ends within its timeout, and none of its descendants
//! outlives it.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod os;

mod kill_counter;
mod teardown;
#[cfg(unix)]
mod watchdog;

pub use kill_counter::KillCounter;

use super::protocol::truncate_for_message;
use super::{Adapter, AdapterError};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The options for starting an adapter process.
#[derive(Clone, Debug)]
pub struct ProcessConfig {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// The timeout for one reply, in addition to the delay that its message requests.
    pub timeout: Duration,
    /// Whether the adapter's standard error is discarded.
    pub is_quiet: bool,
    /// Once this flag is set, every exchange fails with `AdapterError::Interrupted`.
    pub interrupted: Arc<AtomicBool>,
}

/// An adapter in a child process. The process is started on first use, and again after an error.
pub struct Process {
    config: ProcessConfig,
    running: Option<RunningProcess>,
    late_crash: Option<ExitStatus>,
    kill_counter: KillCounter,
    /// Held across restarts, from the first start on.
    watchdog: Option<Arc<os::Watchdog>>,
}

struct RunningProcess {
    child: Child,
    pipes: os::Pipes,
    watchdog: Arc<os::Watchdog>,
    /// The output of the child that has been read but not yet consumed.
    read_buffer: Vec<u8>,
    test_count: u64,
    is_between_tests: bool,
}

const MAX_LINE_BYTES: usize = 64 << 20;
/// The interval at which a blocked read or write checks for an interruption or the adapter's exit.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The time that an adapter has to exit after its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// The time that an adapter has to exit after it is asked to terminate.
const TERMINATE_TIMEOUT: Duration = Duration::from_millis(300);

impl Process {
    pub fn new(config: ProcessConfig) -> Process {
        Process::with_kill_counter(config, &KillCounter::default())
    }

    /// `kill_counter` counts each time the adapter is killed because it ignores the end of its
    /// input.
    pub fn with_kill_counter(config: ProcessConfig, kill_counter: &KillCounter) -> Process {
        Process {
            config,
            kill_counter: kill_counter.clone(),
            watchdog: None,
            running: None,
            late_crash: None,
        }
    }
}

impl Adapter for Process {
    fn exchange(&mut self, message: &str, wait: Duration) -> Result<String, AdapterError> {
        let config = &self.config;
        config.check_interruption()?;
        let running = match &mut self.running {
            Some(running) => running,
            slot => {
                let watchdog =
                    os::Watchdog::acquire().map_err(|error| config.build_start_error(&error))?;
                slot.insert(RunningProcess::start(config, self.watchdog.insert(watchdog).clone())?)
            }
        };
        let was_between_tests = std::mem::take(&mut running.is_between_tests);
        let reply = running
            .exchange(message, config.timeout.saturating_add(wait), config)
            .map_err(|error| running.detect_crash(error, config));
        if let Err(error) = &reply {
            // An adapter may exit after each test. Such an exit is never attributed to the next
            // test.
            let exited_between_tests =
                was_between_tests && matches!(error, AdapterError::Exited(_));
            let status = running.wait_for_exit(Duration::ZERO).filter(|_| exited_between_tests);
            self.running = None;
            if let Some(status) = status {
                self.late_crash = Some(status).filter(|status| !status.success());
                return self.exchange(message, wait);
            }
        }
        reply
    }

    fn diagnose_invalid_reply(&mut self, error: AdapterError) -> AdapterError {
        match self.running.take() {
            Some(mut running) => running.detect_crash(error, &self.config),
            None => error,
        }
    }

    /// Checks for an extra output line, which would put every later reply out of sync. The line may
    /// arrive late, so this waits briefly after an adapter's first test and after a failed test.
    fn finish_test(&mut self, passed: bool) -> Result<(), AdapterError> {
        let Some(running) = &mut self.running else {
            return Ok(());
        };
        let wait_millis = match (running.test_count, passed) {
            (0, _) => 25,
            (_, false) => 1,
            (_, true) => 0,
        };
        running.test_count += 1;
        drop(running.pipes.read(&mut running.read_buffer, Duration::from_millis(wait_millis)));
        running
            .reject_extra_output("")
            .map_err(|error| running.detect_crash(error, &self.config))?;
        running.is_between_tests = true;
        Ok(())
    }

    fn restart(&mut self) {
        if let Some(mut running) = self.running.take().filter(|running| running.is_between_tests) {
            self.late_crash = running.shut_down(&self.config, &self.kill_counter);
        }
    }

    fn take_late_crash(&mut self) -> Option<String> {
        // The signal that interrupted the campaign may have terminated the adapter too.
        self.config.check_interruption().ok()?;
        let status = self.late_crash.take()?;
        Some(format!("the adapter exited ({status})"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(running) = self.running.as_mut().filter(|running| running.is_between_tests) {
            running.close_and_wait(EXIT_TIMEOUT, &self.config);
        }
    }
}

impl ProcessConfig {
    fn build_start_error(&self, error: &std::io::Error) -> AdapterError {
        let program = self.program.to_string_lossy();
        AdapterError::SpawnFailed(format!("cannot start `{program}`: {error}"))
    }

    fn check_interruption(&self) -> Result<(), AdapterError> {
        if self.interrupted.load(Ordering::Relaxed) {
            Err(AdapterError::Interrupted)
        } else {
            Ok(())
        }
    }
}

impl RunningProcess {
    fn start(
        config: &ProcessConfig,
        watchdog: Arc<os::Watchdog>,
    ) -> Result<RunningProcess, AdapterError> {
        let mut command = Command::new(&config.program);
        command.args(&config.arguments);
        if config.is_quiet {
            command.stderr(Stdio::null());
        }
        watchdog.mark_command(&mut command);
        let (child, pipes) =
            os::spawn(command).map_err(|error| config.build_start_error(&error))?;
        watchdog.register(&child);
        Ok(RunningProcess {
            child,
            pipes,
            watchdog,
            read_buffer: Vec::new(),
            test_count: 0,
            is_between_tests: false,
        })
    }

    fn exchange(
        &mut self,
        message: &str,
        timeout: Duration,
        config: &ProcessConfig,
    ) -> Result<String, AdapterError> {
        let deadline = Deadline { start_time: Instant::now(), timeout, config };
        self.write_all(&[message.as_bytes(), b"\n"].concat(), &deadline)?;
        let line = self.read_line(&deadline)?;
        self.reject_extra_output(&line)?;
        Ok(line)
    }

    /// Writes `bytes` to the adapter. A write error is ignored, since the adapter's output or exit
    /// status gives a better error message.
    fn write_all(&mut self, mut bytes: &[u8], deadline: &Deadline) -> Result<(), AdapterError> {
        while !bytes.is_empty() {
            match self.pipes.write(bytes, deadline.next_poll_timeout()?) {
                Ok(byte_count) => bytes = &bytes[byte_count..],
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Reads the next non-blank line.
    fn read_line(&mut self, deadline: &Deadline) -> Result<String, AdapterError> {
        let mut searched_length = 0;
        loop {
            let whitespace_length =
                self.read_buffer.len() - self.read_buffer.trim_ascii_start().len();
            self.read_buffer.drain(..whitespace_length);
            if let Some(length) =
                self.read_buffer[searched_length..].iter().position(|&byte| byte == b'\n')
            {
                let line = decode_line(&self.read_buffer[..searched_length + length]);
                self.read_buffer.drain(..=searched_length + length);
                return line;
            }
            searched_length = self.read_buffer.len();
            if searched_length > MAX_LINE_BYTES {
                let megabytes = MAX_LINE_BYTES >> 20;
                return Err(AdapterError::InvalidReply(format!(
                    "the reply is longer than {megabytes} MB"
                )));
            }
            let has_exited =
                |running: &mut RunningProcess| running.wait_for_exit(Duration::ZERO).is_some();
            match self.pipes.read(&mut self.read_buffer, deadline.next_poll_timeout()?) {
                Ok(1..) => {}
                // A descendant may keep the pipe open after the adapter has exited.
                Err(error) if error.kind() == ErrorKind::TimedOut => {
                    if has_exited(self)
                        && self.pipes.read(&mut self.read_buffer, POLL_INTERVAL).is_err()
                    {
                        return Err(self.build_exit_error());
                    }
                }
                _ => return Err(self.build_exit_error()),
            }
        }
    }

    /// Returns an error if the buffer holds more output after `reply`, the last line that was read.
    fn reject_extra_output(&self, reply: &str) -> Result<(), AdapterError> {
        let extra_output = self.read_buffer.trim_ascii();
        if extra_output.is_empty() {
            return Ok(());
        }
        let output = format!("{reply}\n{}", String::from_utf8_lossy(extra_output));
        let lines: Vec<String> = output.trim().lines().take(2).map(truncate_for_message).collect();
        Err(AdapterError::InvalidReply(format!(
            "the adapter wrote more lines than it was sent: {}",
            lines.join(", then ")
        )))
    }

    fn build_exit_error(&mut self) -> AdapterError {
        let mut description = match self.wait_for_exit(TERMINATE_TIMEOUT) {
            Some(status) => format!("the adapter exited ({status})"),
            None => "the adapter closed its standard output".to_owned(),
        };
        if !self.read_buffer.is_empty() {
            let partial_line = truncate_for_message(&String::from_utf8_lossy(&self.read_buffer));
            description += &format!(", after writing part of a line: {partial_line}");
        }
        AdapterError::Exited(description)
    }

    /// Returns the exit status, or `None` if the process does not exit within `timeout`.
    fn wait_for_exit(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let start_time = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if start_time.elapsed() < timeout => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for RunningProcess {
    fn drop(&mut self) {
        os::terminate(&mut self.child);
        self.wait_for_exit(TERMINATE_TIMEOUT);
        os::kill(&mut self.child);
        self.watchdog.unregister(&self.child);
        drop(self.child.wait());
    }
}

/// The time limit of one exchange.
struct Deadline<'a> {
    start_time: Instant,
    timeout: Duration,
    config: &'a ProcessConfig,
}

impl Deadline<'_> {
    /// Returns the timeout for the next poll, or an error if the exchange is interrupted or has
    /// timed out.
    fn next_poll_timeout(&self) -> Result<Duration, AdapterError> {
        self.config.check_interruption()?;
        let remaining = self.timeout.checked_sub(self.start_time.elapsed());
        Ok(remaining.ok_or(AdapterError::Timeout(self.timeout))?.min(POLL_INTERVAL))
    }
}

fn decode_line(line: &[u8]) -> Result<String, AdapterError> {
    match encoding_rs::UTF_8.decode_with_bom_removal(line) {
        (text, false) => Ok(text.into_owned()),
        (text, true) => Err(AdapterError::InvalidReply(format!(
            "the reply is not UTF-8: {}",
            truncate_for_message(&text)
        ))),
    }
}

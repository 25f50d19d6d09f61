//! Waits for an adapter to exit, and decides whether its exit was a crash.

use super::{
    EXIT_TIMEOUT, KillCounter, POLL_INTERVAL, ProcessConfig, RunningProcess, TERMINATE_TIMEOUT, os,
};
use crate::execute::AdapterError;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// The upper bound of the wait for an exit at teardown, regardless of `ProcessConfig::timeout`.
const MAX_EXIT_TIMEOUT: Duration = Duration::from_secs(30);

impl RunningProcess {
    /// Shuts down an adapter that is between tests. Returns its exit status if that indicates a
    /// crash.
    pub(super) fn shut_down(
        &mut self,
        config: &ProcessConfig,
        kill_counter: &KillCounter,
    ) -> Option<ExitStatus> {
        if let Some(status) = self.wait_for_exit(POLL_INTERVAL) {
            return Some(status).filter(|status| !status.success());
        }
        // An adapter that is known to ignore the end of its input gets the short timeout.
        let timeout = if kill_counter.get() == 0 {
            config.timeout.clamp(EXIT_TIMEOUT, MAX_EXIT_TIMEOUT)
        } else {
            EXIT_TIMEOUT
        };
        let status = self.close_and_wait(timeout, config);
        config.check_interruption().ok()?;
        if let Some(status) = status {
            return self.is_crash(status, config).then_some(status);
        }
        kill_counter.increment();
        os::terminate(&mut self.child);
        self.wait_for_exit(TERMINATE_TIMEOUT).filter(|&status| os::is_crash_signal(status))
    }

    /// Returns a crash error instead of the protocol error `error` if a signal then terminates the
    /// adapter. A crashing runtime may print to standard output first, as the JVM does.
    pub(super) fn detect_crash(
        &mut self,
        error: AdapterError,
        config: &ProcessConfig,
    ) -> AdapterError {
        let AdapterError::InvalidReply(reason) = &error else {
            return error;
        };
        let status = self.close_and_wait(EXIT_TIMEOUT, config);
        match status.filter(|&status| os::is_signaled(status) && self.is_crash(status, config)) {
            Some(status) => AdapterError::Exited(format!(
                "the adapter exited ({status}), after an invalid reply: {reason}"
            )),
            None => error,
        }
    }

    /// Closes the adapter's input, and returns its exit status if it exits within `timeout`. Its
    /// output is discarded meanwhile, so that a full pipe cannot block it.
    pub(super) fn close_and_wait(
        &mut self,
        timeout: Duration,
        config: &ProcessConfig,
    ) -> Option<ExitStatus> {
        self.pipes.close_input();
        let start_time = Instant::now();
        loop {
            self.read_buffer.clear();
            let output = self.pipes.read(&mut self.read_buffer, Duration::ZERO);
            let pause = Duration::from_millis(if matches!(output, Ok(1..)) { 0 } else { 1 });
            let status = self.wait_for_exit(pause);
            let is_interrupted =
                start_time.elapsed() > EXIT_TIMEOUT && config.check_interruption().is_err();
            if status.is_some() || start_time.elapsed() > timeout || is_interrupted {
                return status;
            }
        }
    }

    /// Returns `true` if `status` indicates a crash. Some adapters fail whenever their input ends,
    /// so a status other than a crash signal such as SIGSEGV does not count if an adapter that has
    /// run no test exits with the same status.
    fn is_crash(&self, status: ExitStatus, config: &ProcessConfig) -> bool {
        if status.success() || os::is_crash_signal(status) {
            return !status.success();
        }
        let quiet_config = ProcessConfig { is_quiet: true, ..config.clone() };
        let idle_adapter = RunningProcess::start(&quiet_config, self.watchdog.clone()).ok();
        let timeout = config.timeout.min(MAX_EXIT_TIMEOUT);
        let idle_status = idle_adapter.and_then(|mut idle| idle.close_and_wait(timeout, config));
        idle_status != Some(status)
    }
}

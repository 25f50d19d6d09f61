//! Handles SIGINT, SIGQUIT, SIGHUP and SIGTERM. Adapters run in their own process groups and do not
//! receive the terminal's signals, so this process must terminate them.

use super::junit_file::JunitFile;
use crate::execute::StopReason;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::Scope;
use std::time::Duration;

/// The time that an interrupted campaign has to shut down.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The interval at which the signal thread reads [`SignalHandlers::interrupted`].
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The installed signal handlers. Dropping this value ends their thread.
pub struct SignalHandlers {
    /// The flag that any of the signals sets.
    pub interrupted: Arc<AtomicBool>,
    _shutdown_sender: Sender<()>,
}

/// Installs the handlers. If the result has not been dropped within [`GRACE_PERIOD`] after a signal,
/// `junit` is written and the process exits.
pub fn install_signal_handlers<'scope, 'p>(
    scope: &'scope Scope<'scope, 'p>,
    junit: JunitFile<'p>,
) -> std::io::Result<SignalHandlers> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGQUIT, interrupted.clone())?;
    #[cfg(unix)]
    if !ignores_hangups() {
        signal_hook::flag::register(signal_hook::consts::SIGHUP, interrupted.clone())?;
    }
    let flag = interrupted.clone();
    let (shutdown_sender, shutdown_receiver) = channel();
    // This thread is needed because planning a test, or writing to a full pipe, does not check the
    // flag.
    std::thread::Builder::new().spawn_scoped(scope, move || {
        let wait_for_shutdown =
            |timeout| shutdown_receiver.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout);
        while !flag.load(Ordering::Relaxed) {
            if wait_for_shutdown(POLL_INTERVAL) {
                return;
            }
        }
        if wait_for_shutdown(GRACE_PERIOD) {
            return;
        }
        // An error is not printed, since standard error may be blocked too.
        drop(junit.write(Some(StopReason::Interrupted.to_diagnostic().message)));
        std::process::exit(1)
    })?;
    Ok(SignalHandlers { interrupted, _shutdown_sender: shutdown_sender })
}

/// Returns `true` if SIGHUP is ignored, as under `nohup`. A child process inherits the disposition,
/// so testing it in a child needs no unsafe code.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", "kill -HUP $$"]).output().is_ok_and(|output| output.status.success())
}

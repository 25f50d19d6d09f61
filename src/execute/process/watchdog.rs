//! A shell process that outlives this process, even after SIGKILL, and then kills the remaining
//! adapter processes. `PR_SET_PDEATHSIG` is insufficient: it is tied to the spawning thread, does
//! not apply to grandchildren, and exists only on Linux.

use rand::TryRng;
use rand::rngs::SysRng;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// A handle to the watchdog process. Concurrent adapters share one watchdog, so that a background
/// server that one of them started keeps running until the last has finished.
pub struct Watchdog {
    /// The name of the environment variable that marks the adapters and their descendants.
    marker: String,
    state: Mutex<WatchdogState>,
}

struct WatchdogState {
    shell: Child,
    process_groups: BTreeSet<u32>,
}

static SHARED_WATCHDOG: Mutex<Weak<Watchdog>> = Mutex::new(Weak::new());

impl Watchdog {
    /// Returns the running watchdog, or starts one.
    pub fn acquire() -> io::Result<Arc<Watchdog>> {
        let mut shared = lock(&SHARED_WATCHDOG);
        if let Some(watchdog) = shared.upgrade() {
            return Ok(watchdog);
        }
        let id = SysRng.try_next_u64().map_err(|error| io::Error::other(error.to_string()))?;
        let marker = format!("MTL_ADAPTER_{id:016X}");
        // A separate process group protects the shell from signals sent to this process's group.
        let shell = Command::new("/bin/sh")
            .args(["-c", include_str!("watchdog.sh"), "watchdog", &marker])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| io::Error::other(format!("its watchdog needs `/bin/sh`: {error}")))?;
        let state = Mutex::new(WatchdogState { shell, process_groups: BTreeSet::new() });
        let watchdog = Arc::new(Watchdog { marker, state });
        *shared = Arc::downgrade(&watchdog);
        Ok(watchdog)
    }

    pub fn mark_command(&self, command: &mut Command) {
        command.env(&self.marker, "1");
    }

    /// Registers the process group that `adapter` leads.
    pub fn register(&self, adapter: &Child) {
        let mut state = lock(&self.state);
        state.process_groups.insert(adapter.id());
        state.send_process_groups();
    }

    /// Unregisters the process group of `adapter`. This must be called once the group has ended,
    /// since its id may be reused.
    pub fn unregister(&self, adapter: &Child) {
        let mut state = lock(&self.state);
        state.process_groups.remove(&adapter.id());
        state.send_process_groups();
    }
}

impl WatchdogState {
    fn send_process_groups(&mut self) {
        let ids: String = self.process_groups.iter().map(|id| format!("-{id} ")).collect();
        if let Some(input) = &mut self.shell.stdin {
            // The write fails only if the shell was killed, which must not fail a test.
            drop(input.write_all((ids + "\n").as_bytes()));
        }
    }
}

impl Drop for Watchdog {
    /// `wait` closes the shell's input, so the remaining processes are killed before it returns.
    fn drop(&mut self) {
        drop(lock(&self.state).shell.wait());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

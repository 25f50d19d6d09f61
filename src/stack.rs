//! Threads with a stack that is large enough for the maximum nesting depth of a model.

use std::io;
use std::thread::{Builder, Scope, ScopedJoinHandle};

/// The stack size for a thread that checks or runs models, sufficient for the maximum allowed
/// nesting depth.
pub const STACK_BYTES: usize = 64 << 20;

/// Calls `function` on a new thread with a stack of [`STACK_BYTES`], and returns its result. A
/// panic in `function` resumes on the calling thread.
///
/// ```
/// let sum = mtl::run_with_large_stack(|| 1 + 2).expect("cannot spawn a thread");
/// assert_eq!(sum, 3);
/// ```
///
/// # Errors
/// Fails if the operating system cannot spawn the thread.
pub fn run_with_large_stack<T: Send>(function: impl FnOnce() -> T + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let result = spawn_with_large_stack(scope, function)?.join();
        Ok(result.unwrap_or_else(|payload| std::panic::resume_unwind(payload)))
    })
}

/// Like [`run_with_large_stack`], but returns without waiting for the thread.
pub(crate) fn spawn_with_large_stack<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    function: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, function)
}

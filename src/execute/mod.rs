//! Runs tests against a real system: the adapter protocol, verdicts and shrinking.
//!
//! A [`Campaign`] sends tests through an [`Adapter`], compares the replies with the model's
//! expected results, and yields a [`Report`]. Only [`Process`] does any I/O. A closure is an
//! adapter too, so [`test()`] can drive Rust code from a `#[test]`:
//!
//! ```
//! use mtl::generate::Request;
//! use serde_json::{Value, json};
//!
//! let (sources, checked) = mtl::check::text(
//!     "model Counter {
//!        var sum: int = 0
//!        input n: int { 0..10 }
//!        output total: int
//!        state Ready
//!        Invoke -> Ready
//!        Ready -> Ready on add(n) @ 80% { sum += n; total = sum }
//!        Ready -> End
//!      }",
//! );
//! let model = checked.model.expect("the model has errors");
//!
//! let mut total = 0;
//! let mut adapter = |message: &Value| {
//!     match message["type"].as_str() {
//!         Some("start") => total = 0,
//!         Some("step") => total += message["inputs"]["n"].as_i64().unwrap(),
//!         _ => {}
//!     }
//!     json!({ "outputs": { "total": total } })
//! };
//!
//! let request = Request { seed: 1, count: Some(100), ..Request::default() };
//! let report = mtl::execute::test(&model, &request, &mut adapter);
//! assert!(report.passed(), "{}", report.describe(&model, &sources));
//! ```

mod adapter;
mod adaptive_replay;
mod campaign;
mod failure;
mod junit;
mod oracle;
#[cfg(feature = "process")]
mod process;
mod protocol;
mod recorder;
mod report;
pub mod results;
mod runner;
mod saved_tests;
mod session;
mod shrink;
mod stop_reason;

pub use adapter::{Adapter, AdapterError};
#[doc(hidden)]
pub use campaign::resume::EarlierResults;
pub use campaign::{Campaign, Observer};
pub use failure::{FailureKind, FormattedValue, TestFailure};
pub(crate) use junit::JunitReport;
#[cfg(feature = "process")]
pub use process::{KillCounter, Process, ProcessConfig};
#[doc(hidden)]
pub use recorder::ResultRecorder;
pub use report::{Counterexample, FailureGroup, FailureRate, Report, ShrinkEnd, ShrinkOutcome};
pub use runner::{PlannedTest, TestResult};
#[doc(hidden)]
pub use saved_tests::{InvalidSavedTest, SavedTestFile};
pub use shrink::shrink_model_error;
pub use stop_reason::StopReason;

use crate::generate::{Generator, Request};
use crate::ir::Model;
use std::ops::ControlFlow;
use std::time::Duration;

/// Runs the requested tests under the model's default profile, and shrinks the failures for up to
/// a minute. An unmet goal becomes the report's `stop_reason`. For more control, use a
/// [`Campaign`].
pub fn test(model: &Model, request: &Request, adapter: &mut dyn Adapter) -> Report {
    let generator = Generator::new(model, &model.default_profile);
    let mut campaign = Campaign::new(&generator, request);
    campaign.run(adapter, &mut |_, _| ControlFlow::Continue(()));
    let (mut report, summary) = campaign.finish();
    if let Some(unmet_goal) = summary.describe_unmet_goal() {
        report.stop_reason.get_or_insert(StopReason::Aborted(unmet_goal));
    }
    if let Some(StopReason::ModelError(error)) = &mut report.stop_reason {
        *error = shrink_model_error(&generator, request, error);
    }
    report.shrink(&generator, request, adapter, Duration::from_secs(60));
    report
}

//! Text reports, diagrams of a model, coverage charts, and the HTML report on its tests.

mod chart;
mod diagram;
mod html;
mod label;
mod layout;
pub mod text;

pub use diagram::{Diagram, DiagramFormat};
pub use html::HtmlReport;

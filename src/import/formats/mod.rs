//! One reader for each input format. Each produces a chart.

pub(crate) mod diagram;
pub(crate) mod dot;
pub(crate) mod graphwalker;
pub(crate) mod scxml;

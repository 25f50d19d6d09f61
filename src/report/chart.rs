//! Renders a comparison as an SVG chart of coverage against steps, for states and for transitions.

use crate::analyze::compare::{Comparison, ComparisonRow, CoverageProgress};
use crate::generate::Strategy;
use crate::text::escape_xml;
use std::fmt::{self, Write};

const PANEL_WIDTH: f64 = 400.0;
const PANEL_HEIGHT: f64 = 300.0;
const TOP_MARGIN: f64 = 36.0;
const LEFT_MARGIN: f64 = 52.0;
const PANEL_GAP: f64 = 68.0;
const LEGEND_X: f64 = LEFT_MARGIN + 2.0 * PANEL_WIDTH + PANEL_GAP + 28.0;
const LEGEND_LINE_HEIGHT: f64 = 20.0;

/// Paul Tol's muted color scheme, which is colorblind-safe, and black.
const COLORS: [&str; 10] = [
    "#332288", "#88ccee", "#44aa99", "#117733", "#999933", "#ddcc77", "#cc6677", "#882255",
    "#aa4499", "#000000",
];

impl Comparison {
    /// Returns a complete `<svg>` element, which can be saved as a file or embedded in a page.
    pub fn to_svg(&self) -> String {
        fmt::from_fn(|out| self.write_svg(out)).to_string()
    }

    fn write_svg(&self, out: &mut dyn Write) -> fmt::Result {
        let max_name_length = self.rows.iter().map(|row| row.name.chars().count()).max();
        let width = LEGEND_X + 48.0 + 7.5 * max_name_length.unwrap_or(0) as f64;
        let height = TOP_MARGIN
            + (PANEL_HEIGHT + 48.0).max(LEGEND_LINE_HEIGHT * (self.rows.len() + 1) as f64);
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="12" fill="#222">"##
        )?;
        writeln!(out, "<title>Coverage of {} against steps</title>", escape_xml(&self.model))?;
        writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
        self.write_panel(out, LEFT_MARGIN, "States", |row| &row.states)?;
        self.write_panel(out, LEFT_MARGIN + PANEL_WIDTH + PANEL_GAP, "Transitions", |row| {
            &row.transitions
        })?;
        for (row_index, row) in self.rows.iter().enumerate() {
            let y = TOP_MARGIN + LEGEND_LINE_HEIGHT * (row_index as f64 + 0.5);
            writeln!(out, r#"<path d="M{LEGEND_X} {y}h28" {}/>"#, format_stroke(row_index, row))?;
            writeln!(
                out,
                r#"<text x="{}" y="{}">{}</text>"#,
                LEGEND_X + 36.0,
                y + 4.0,
                escape_xml(&row.name)
            )?;
        }
        writeln!(out, "</svg>")
    }

    fn write_panel(
        &self,
        out: &mut dyn Write,
        left: f64,
        title: &str,
        select_progress: fn(&ComparisonRow) -> &CoverageProgress,
    ) -> fmt::Result {
        // The logarithmic axis spans powers of ten. In both panels, it starts at or before the step
        // at which some row first covers 5% of the transitions.
        let points = || self.rows.iter().flat_map(|row| &row.transitions.curve);
        let min_exponent = points()
            .filter(|point| point.1 >= 0.05)
            .map(|point| point.0)
            .min()
            .unwrap_or(1)
            .ilog10();
        let max_exponent =
            points().map(|point| point.0).max().unwrap_or(1).saturating_sub(1).max(1).ilog10() + 1;
        let max_exponent = max_exponent.max(min_exponent + 1);
        let to_x = |exponent: f64| {
            PANEL_WIDTH * (exponent - f64::from(min_exponent))
                / f64::from(max_exponent - min_exponent)
        };
        let to_y = |fraction: f64| PANEL_HEIGHT * (1.0 - fraction);
        writeln!(out, r#"<g transform="translate({left} {TOP_MARGIN})">"#)?;
        writeln!(out, r#"<text y="-14" font-size="14" font-weight="bold">{title} covered</text>"#)?;
        for percent in [0, 20, 40, 60, 80, 95, 100] {
            let y = to_y(f64::from(percent) / 100.0);
            writeln!(out, r##"<path d="M0 {y:.1}h{PANEL_WIDTH}" stroke="#ddd"/>"##)?;
            writeln!(
                out,
                r#"<text x="-6" y="{:.1}" text-anchor="end">{percent}%</text>"#,
                y + 4.0
            )?;
        }
        for exponent in min_exponent..=max_exponent {
            let x = to_x(exponent.into());
            let label = format!(
                "{}{}",
                10u32.pow(exponent % 3),
                ["", "k", "M", "G", "T", "P", "E"][exponent as usize / 3]
            );
            writeln!(out, r##"<path d="M{x:.1} 0v{PANEL_HEIGHT}" stroke="#ddd"/>"##)?;
            writeln!(
                out,
                r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#,
                PANEL_HEIGHT + 17.0
            )?;
        }
        writeln!(
            out,
            r#"<text x="{}" y="{}" text-anchor="middle">steps</text>"#,
            PANEL_WIDTH / 2.0,
            PANEL_HEIGHT + 36.0
        )?;
        for (row_index, row) in self.rows.iter().enumerate() {
            out.write_str(r#"<polyline points=""#)?;
            for &(steps, fraction) in
                select_progress(row).curve.iter().filter(|point| point.0.ilog10() >= min_exponent)
            {
                write!(out, "{:.1},{:.1} ", to_x(libm::log10(steps as f64)), to_y(fraction))?;
            }
            writeln!(
                out,
                r#"" {}><title>{}</title></polyline>"#,
                format_stroke(row_index, row),
                escape_xml(&row.name)
            )?;
        }
        writeln!(out, "</g>")
    }
}

/// Returns the stroke attributes of `row`. A strategy other than `random` is dashed. A profile
/// under `random` is solid, or dotted once every color has been used.
fn format_stroke(row_index: usize, row: &ComparisonRow) -> String {
    let dashes = match row.strategy {
        Strategy::Random if row_index < COLORS.len() => "none",
        Strategy::Random => "2 3",
        _ => "7 3",
    };
    let color = COLORS[row_index % COLORS.len()];
    format!(r#"fill="none" stroke="{color}" stroke-width="2" stroke-dasharray="{dashes}""#)
}

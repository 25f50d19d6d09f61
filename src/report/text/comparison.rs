//! Formats a comparison as a text table.

use crate::analyze::compare::{
    COVERAGE_PERCENTS, Comparison, ComparisonRow, CoverageLevel, CoverageProgress,
};
use crate::diagnostic::options::{OptionName, PROFILE_OPTION, STRATEGY_OPTION};
use crate::text::format_table;
use crate::text::{format_percent, format_thousands, pluralize};
use std::fmt::{self, Display, Formatter};

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (states, transitions) =
            (pluralize(self.states, "state"), pluralize(self.transitions, "transition"));
        writeln!(out, "{}: {states}, {transitions}, seed {}", self.model, self.seed)?;
        writeln!(out, "Mean steps (and tests) to each level of coverage.\n")?;
        let build_run_cells = |row: &ComparisonRow| {
            let length = row.mean_length.map_or("-".into(), format_mean);
            [length, row.runs.to_string()]
        };
        let mut lines = vec![build_heading("transitions")];
        lines[0].extend(["test length".into(), "runs".into()]);
        for row in &self.rows {
            lines.push([build_cells(row, &row.transitions), build_run_cells(row).into()].concat());
        }
        lines.extend([Vec::new(), build_heading("states")]);
        lines.extend(self.rows.iter().map(|row| build_cells(row, &row.states)));
        out.write_str(&format_table(&lines))?;
        for paragraph in [self.list_warnings(), self.list_recommendations()]
            .iter()
            .filter(|lines| !lines.is_empty())
        {
            writeln!(out, "\n{}", paragraph.join("\n"))?;
        }
        Ok(())
    }
}

impl Comparison {
    /// Returns the warnings that qualify the measurements, one sentence each.
    pub fn list_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.rows.iter().any(|row| row.transitions.covered < 1.0) {
            warnings.push(format!(
                "A run stops after {}. `-`: no run reached the level. `>`: some did not, so the mean is higher.",
                pluralize(self.cap, "step")
            ));
        }
        for row in &self.rows {
            if let Some(description) = &row.balance_description {
                warnings.push(format!("{description}."));
            }
            if row.cut > 0 {
                let (truncated_count, tests) =
                    (format_thousands(row.cut), pluralize(row.tests, "test"));
                warnings.push(format!(
                    "`{}`: {truncated_count} of {tests} were truncated at the step limit.",
                    row.name
                ));
            }
            if row.gave_up {
                let (name, tests) = (&row.name, pluralize(row.tests, "test"));
                warnings.push(format!("`{name}` exhausted its search budget after {tests}."));
            }
            if let Some((_, error)) = &row.failure {
                warnings.push(format!(
                    "`{}` stopped at a runtime error of the model: {}.",
                    row.name, error.diagnostic.message
                ));
            }
        }
        warnings
    }

    /// Returns the recommended strategy and profile, one sentence each.
    pub fn list_recommendations(&self) -> Vec<String> {
        let recommendations = [
            ("To cover the model", STRATEGY_OPTION, &self.recommendation.strategy),
            ("For independent random tests", PROFILE_OPTION, &self.recommendation.profile),
        ];
        let format_recommendation =
            |(purpose, option, name): (&str, OptionName, &Option<String>)| {
                let is_profile = |row: &ComparisonRow| row.name == row.profile;
                let row = self.rows.iter().find(|row| {
                    Some(&row.name) == name.as_ref()
                        && is_profile(row) == (option == PROFILE_OPTION)
                })?;
                let reached = row
                    .transitions
                    .levels
                    .iter()
                    .rev()
                    .find_map(|level| Some((level.percent, level.steps?)));
                let result = match reached {
                    Some((percent, steps)) => {
                        format!("{percent}% of the transitions in {} steps", format_mean(steps))
                    }
                    None => {
                        format!("{} of the transitions", format_percent(row.transitions.covered))
                    }
                };
                let quote = if row.name.contains('(') { "'" } else { "" };
                Some(format!("{purpose}, use `{option} {quote}{}{quote}`: {result}.", row.name))
            };
        recommendations.into_iter().filter_map(format_recommendation).collect()
    }
}

impl Display for CoverageLevel {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (steps, tests) = (format_mean(self.steps_at_least), format_mean(self.tests_at_least));
        match (self.reached, self.steps) {
            (0, _) => write!(out, "-"),
            (_, None) => write!(out, ">{steps} ({tests})"),
            (_, Some(_)) => write!(out, "{steps} ({tests})"),
        }
    }
}

fn build_heading(kind: &str) -> Vec<String> {
    let levels = COVERAGE_PERCENTS.map(|percent| format!("{percent}%"));
    [kind.into()].into_iter().chain(levels).chain(["covered".into()]).collect()
}

fn build_cells(row: &ComparisonRow, progress: &CoverageProgress) -> Vec<String> {
    let levels = progress.levels.iter().map(CoverageLevel::to_string);
    let covered =
        if row.failure.is_some() { "failed".into() } else { format_percent(progress.covered) };
    [format!("  {}", row.name)].into_iter().chain(levels).chain([covered]).collect()
}

fn format_mean(mean: f64) -> String {
    if mean < 9.95 && mean.fract() != 0.0 {
        format!("{mean:.1}")
    } else {
        format_thousands(mean.round() as u64)
    }
}

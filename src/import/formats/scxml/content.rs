//! Translates SCXML's executable content and data model to script statements.

use super::ScxmlReader;
use crate::diagnostic::Diagnostic;
use crate::import::scan::text::SpannedText;
use crate::import::scan::xml::XmlElement;
use crate::import::script::{
    Expr, ExprKind, ScriptDialect, ScriptParser, Statement, VariableScope,
};

const MAX_DEPTH: usize = 24;

impl ScxmlReader<'_> {
    /// Parses the children of `<onentry>`, `<onexit>`, `<transition>` or `<datamodel>`, and reports
    /// their errors.
    pub(super) fn parse_content(&mut self, parent: XmlElement) -> Vec<Statement> {
        let mut statements = Vec::new();
        for element in parent.children() {
            let result = self.parse_statement(element, 0);
            statements.extend(self.chart.diagnostics.ok_or_report(result).into_iter().flatten());
        }
        statements
    }

    pub(super) fn parse_statement(
        &mut self,
        element: XmlElement,
        depth: usize,
    ) -> Result<Vec<Statement>, Diagnostic> {
        if let Some(source) = element.attribute("src") {
            return Err(Diagnostic::error("cannot translate content from another file")
                .label(source.span, "")
                .hint("put its content here"));
        }
        match element.name() {
            "assign" => self.parse_assignment(element, "location"),
            "data" if element.attribute("expr").is_none() && element.collect_text().is_none() => {
                Ok(Vec::new())
            }
            "data" => self.parse_assignment(element, "id"),
            // Apache Commons SCXML declares variables with `<var>`.
            "var" => self.parse_assignment(element, "name"),
            "script" => {
                self.create_parser(&element.collect_text().unwrap_or_default()).parse_script()
            }
            "if" => self.parse_conditional(element, depth),
            "send" => self.parse_send(element),
            "raise" => Err(build_internal_event_error(element)),
            "log" => {
                let warning = Diagnostic::warning("`<log>` is ignored").label(element.span(), "");
                self.chart.diagnostics.report(warning);
                Ok(Vec::new())
            }
            _ if super::is_editor_metadata(element) => Ok(Vec::new()),
            _ => Err(super::build_unsupported_error(element)),
        }
    }

    fn parse_assignment(
        &mut self,
        element: XmlElement,
        target_attribute: &str,
    ) -> Result<Vec<Statement>, Diagnostic> {
        let variable = self
            .create_parser(&element.require_attribute(target_attribute)?)
            .parse_assignment_target()?;
        let value = element.collect_text().map_or_else(|| element.require_attribute("expr"), Ok)?;
        Ok(vec![Statement::Assign(variable, self.parse_expression(&value)?)])
    }

    /// Parses `<if>`, whose branches are separated by the empty elements `<elseif>` and `<else>`.
    fn parse_conditional(
        &mut self,
        element: XmlElement,
        depth: usize,
    ) -> Result<Vec<Statement>, Diagnostic> {
        let mut cases =
            vec![(Some(self.parse_expression(&element.require_attribute("cond")?)?), Vec::new())];
        for child in element.children() {
            let last_index = cases.len() - 1;
            match child.name() {
                _ if depth + last_index > MAX_DEPTH => {
                    let message = format!("`<if>` has more than {MAX_DEPTH} cases or levels");
                    return Err(Diagnostic::error(message).label(child.span(), ""));
                }
                "elseif" => cases.push((
                    Some(self.parse_expression(&child.require_attribute("cond")?)?),
                    Vec::new(),
                )),
                "else" => cases.push((None, Vec::new())),
                _ => {
                    cases[last_index].1.extend(self.parse_statement(child, depth + last_index + 1)?)
                }
            }
        }
        Ok(cases.into_iter().rfold(Vec::new(), |otherwise, (condition, then)| match condition {
            Some(condition) => vec![Statement::If(condition, then, otherwise)],
            None => then,
        }))
    }

    /// Translates a `<send>` whose target is external into an expected result.
    fn parse_send(&mut self, element: XmlElement) -> Result<Vec<Statement>, Diagnostic> {
        let target = element.attribute("target").or_else(|| element.attribute("targetexpr"));
        if target.is_none_or(|target| &*target == "#_internal") {
            return Err(build_internal_event_error(element));
        }
        let unsupported_attributes =
            ["eventexpr", "delay", "delayexpr", "namelist"].map(|name| element.attribute(name));
        let unsupported_span = unsupported_attributes
            .iter()
            .flatten()
            .map(|text| text.span)
            .chain(element.children().map(XmlElement::span))
            .next();
        if let Some(span) = unsupported_span {
            let message = "cannot translate a `<send>` with data, a delay or a computed event";
            return Err(Diagnostic::error(message).label(span, ""));
        }
        let output = element.require_attribute("event")?;
        Ok(vec![self.chart.variables.build_expected_output(&output, ExprKind::Bool(true))])
    }

    pub(super) fn parse_expression(&mut self, text: &SpannedText) -> Result<Expr, Diagnostic> {
        self.create_parser(text).parse_value()
    }

    fn create_parser<'a>(&'a mut self, text: &'a SpannedText) -> ScriptParser<'a> {
        let dialect = if self.is_jexl { ScriptDialect::Jexl } else { ScriptDialect::Scxml };
        ScriptParser::new(
            text,
            dialect(&self.state_ids),
            VariableScope::Shared,
            &mut self.chart.variables,
        )
    }
}

fn build_internal_event_error(element: XmlElement) -> Diagnostic {
    Diagnostic::error(format!(
        "cannot translate `<{}>` of an event to the chart itself",
        element.name()
    ))
    .label(element.span(), "")
    .note("a model has no queue of events: each comes from the tester")
    .hint("set a variable, and test it in the `cond` of a transition with no event")
}

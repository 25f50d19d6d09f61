//! Generates an adapter skeleton. The skeleton implements the protocol, and aborts each test that
//! reaches an unimplemented handler, so that no test passes without the real system.

use crate::ir::*;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum AdapterLanguage {
    #[default]
    #[cfg_attr(feature = "cli", value(alias = "py"))]
    Python,
    #[cfg_attr(feature = "cli", value(aliases = ["js", "node"]))]
    Javascript,
}

/// The inputs, observed values and outputs of one event, each formatted as a comment line.
#[derive(Clone, Default)]
struct EventSignature {
    inputs: IndexSet<String>,
    observed: IndexSet<String>,
    outputs: IndexSet<String>,
}

pub fn generate_skeleton(model: &Model, language: AdapterLanguage) -> String {
    let (template, comment_prefix) = match language {
        AdapterLanguage::Python => (include_str!("adapter.py.in"), "#"),
        AdapterLanguage::Javascript => (include_str!("adapter.js.in"), "//"),
    };
    let format_comment = |indent: &str, lines: &mut dyn Iterator<Item = String>| -> String {
        lines
            .map(|line| format!("{indent}{comment_prefix} {}\n", escape_control_characters(&line)))
            .collect()
    };
    let (mut handlers, mut dispatch_table) = (String::new(), String::new());
    let events = model.events.iter().zip(collect_signatures(model));
    for ((event, signature), function) in events.zip(generate_function_names(model)) {
        let event = escape_control_characters(&serde_json::Value::from(event.as_str()).to_string());
        let (handler, entry) = match language {
            AdapterLanguage::Python => (
                format!(
                    "def {function}(inputs: Json) -> Json:\n{}    raise Abort(\"fill in {function}\")\n\n\n",
                    format_comment("    ", &mut signature.format_lines())
                ),
                format!("    {event}: {function},\n"),
            ),
            AdapterLanguage::Javascript => (
                format!(
                    "async function {function}(inputs) {{\n{}  throw new Abort(\"fill in {function}\");\n}}\n\n",
                    format_comment("  ", &mut signature.format_lines())
                ),
                format!("  [{event}, {function}],\n"),
            ),
        };
        handlers += &handler;
        dispatch_table += &entry;
    }
    let overview = format_comment("", &mut format_overview(model));
    let mut substitutions = [overview, handlers, dispatch_table].into_iter();
    let substitute = |line| match line {
        "@@" => substitutions.next().unwrap_or_default(),
        _ => format!("{line}\n"),
    };
    template.lines().map(substitute).collect()
}

impl EventSignature {
    fn format_lines(&self) -> impl Iterator<Item = String> {
        let sections =
            [("input", &self.inputs), ("observed", &self.observed), ("output", &self.outputs)];
        sections
            .into_iter()
            .flat_map(|(role, lines)| lines.iter().map(move |line| format!("{role} {line}")))
    }
}

/// Returns the signatures, indexed by `EventId`.
fn collect_signatures(model: &Model) -> Vec<EventSignature> {
    let mut signatures = vec![EventSignature::default(); model.events.len()];
    for choice in &model.choices {
        let Some(event) = choice.event else {
            continue;
        };
        let signature = &mut signatures[event.index()];
        for stimulus in choice.stimuli() {
            match stimulus {
                Stimulus::Draw(draw) => {
                    let Variable { name, ty, .. } = &model[draw.variable];
                    let name = model.strip_object_prefix(choice.transitions.get(0), name);
                    signature.inputs.insert(format_declaration(name, ty))
                }
                Stimulus::Compute(name, value) => {
                    signature.inputs.insert(format_declaration(name, &value.ty))
                }
                Stimulus::Observe(draw) => {
                    signature.observed.insert(format_variable(&model[draw.variable]))
                }
                Stimulus::Wait(_) => false,
            };
        }
        let actions = choice.transitions.iter().filter_map(|id| model[id].action());
        let written_variables = actions.flat_map(Expr::written_variables).map(|id| &model[id]);
        let outputs = written_variables.filter(|variable| variable.role == VariableRole::Output);
        signature.outputs.extend(outputs.map(format_variable));
    }
    signatures
}

fn format_overview(model: &Model) -> impl Iterator<Item = String> {
    let outputs = model.variables.iter().filter(|variable| variable.role == VariableRole::Output);
    let outputs = outputs.map(|output| {
        let held_note = if output.is_held { ", held: give it in every reply" } else { "" };
        format!("output {}{held_note}", format_variable(output))
    });
    let use_cases = model
        .roots
        .iter()
        .flat_map(|root| &root.use_case)
        .map(|use_case| format!("use case {}", use_case.name));
    let name = format!("model {}", model.name);
    let lines: IndexSet<String> = [name].into_iter().chain(use_cases).chain(outputs).collect();
    lines.into_iter()
}

fn format_variable(variable: &Variable) -> String {
    format_declaration(&variable.name, &variable.ty)
}

fn format_declaration(name: &str, ty: &Type) -> String {
    let detail = match ty.strip_optional() {
        Type::Enum(enum_type) => enum_type.variants.join(", "),
        Type::Record(record_type) => {
            let fields = record_type.fields.iter().map(|(name, ty)| format!("{name}: {ty}"));
            fields.collect::<Vec<_>>().join(", ")
        }
        Type::Duration => "in milliseconds".to_owned(),
        _ => return format!("{name}: {ty}"),
    };
    format!("{name}: {ty} ({detail})")
}

/// Yields a handler name for each event. The names are unique, and valid in both languages.
fn generate_function_names(model: &Model) -> impl Iterator<Item = String> {
    let (mut used_names, mut counts_by_stem) =
        (FxHashSet::default(), FxHashMap::<String, usize>::default());
    model.events.iter().map(move |event| {
        let words = event.split(|character: char| !character.is_ascii_alphanumeric());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let stem = format!("on_{}", words.join("_"));
        let (count, mut name) = (counts_by_stem.entry(stem.clone()).or_insert(1), stem.clone());
        while !used_names.insert(name.clone()) {
            *count += 1;
            name = format!("{stem}_{count}");
        }
        name
    })
}

/// Escapes each character of `text` that could end a line or change the text direction.
fn escape_control_characters(text: &str) -> String {
    let escape = |character: char| match character {
        '\0'..' ' | '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            format!("\\u{:04x}", character as u32)
        }
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

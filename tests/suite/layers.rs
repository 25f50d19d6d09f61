//! Checks the imports of `src`: between top-level modules they follow the table in
//! docs/architecture.md, and between siblings they form no cycle.

use crate::support::{list_files_recursively, project_root};
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use std::collections::BTreeMap;

/// The segments of a path from the crate root.
type ItemPath = Vec<String>;

/// The number of modules at the top of the architecture table that every later module may import.
const BASE_MODULE_COUNT: usize = 3;
const MAX_FILES_PER_DIRECTORY: usize = 16;
/// Expressions and statements contain each other in the grammar.
const ALLOWED_CYCLE: [&str; 2] = ["syntax::parser::expr", "syntax::parser::statement"];

/// Returns each module of `src` with the paths that it names, leaving out comments and unit tests.
fn collect_imports() -> BTreeMap<ItemPath, Vec<ItemPath>> {
    let mut modules = BTreeMap::new();
    for path in list_files_recursively("src") {
        let name = path.to_str().unwrap().replace('\\', "/");
        let Some(name) = name.strip_suffix(".rs").filter(|name| !name.ends_with("/tests")) else {
            continue;
        };
        let segments = name.trim_end_matches("/mod").split('/').skip(1);
        let module: ItemPath = segments.map(String::from).collect();
        let text = std::fs::read_to_string(project_root().join(&path)).unwrap();
        let lines = text.split("mod tests {").next().unwrap().lines();
        let code: Vec<&str> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        let paths = list_named_paths(&code.join("\n"), &module);
        modules.insert(module, paths);
    }
    modules.retain(|module, _| !["lib", "main"].contains(&module[0].as_str()));
    modules
}

/// Returns the paths that start with `crate`, with `super`, or after `use` with a child module.
fn list_named_paths(code: &str, module: &[String]) -> Vec<ItemPath> {
    let mut paths = Vec::new();
    let parent = &module[..module.len() - 1];
    for (prefix, base) in [("crate::", &[][..]), ("super::", parent), ("use ", module)] {
        for (start, _) in code.match_indices(prefix) {
            expand_path_tree(&mut &code[start + prefix.len()..], base.to_vec(), &mut paths);
        }
    }
    paths
}

/// Consumes a tree such as `a::{b, c::d}` from `text`, and appends its leaves to `paths`.
fn expand_path_tree(text: &mut &str, mut prefix: ItemPath, paths: &mut Vec<ItemPath>) {
    if let Some(rest) = text.strip_prefix('{') {
        *text = rest.trim_start();
        while !text.is_empty() && !text.starts_with('}') {
            expand_path_tree(text, prefix.clone(), paths);
            let end = text.find([',', '}']).unwrap_or(text.len());
            *text = text[end..].trim_start_matches(',').trim_start();
        }
        *text = text.strip_prefix('}').unwrap_or(text);
        return;
    }
    let length = text.find(|character: char| !character.is_alphanumeric() && character != '_');
    let (segment, rest) = text.split_at(length.unwrap_or(text.len()));
    prefix.push(segment.to_owned());
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") {
        expand_path_tree(text, prefix, paths);
    } else {
        paths.push(prefix);
    }
}

/// Returns the module that `path` names or is in. For an item that is re-exported from a child
/// module, returns the module that defines it.
fn find_defining_module<'a>(
    modules: &'a BTreeMap<ItemPath, Vec<ItemPath>>,
    path: &[String],
) -> Option<&'a ItemPath> {
    let mut prefixes = (1..=path.len()).rev().map(|length| &path[..length]);
    let (module, imports) = prefixes.find_map(|prefix| modules.get_key_value(prefix))?;
    let re_export = imports.iter().find(|import| {
        import.len() > module.len() + 1
            && import.starts_with(module)
            && modules.contains_key(&import[..=module.len()])
            && import.last() == path.get(module.len())
    });
    re_export.map_or(Some(module), |import| find_defining_module(modules, import))
}

/// Returns each top-level module with those that it may import.
fn parse_layer_table(page: &str) -> Vec<(&str, Vec<&str>)> {
    let rows = page.split_once("| Module of").unwrap().1.lines().skip(2);
    let mut layers: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows.take_while(|line| !line.is_empty()) {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let (name, imports) = (cells[1].trim_matches('`'), cells[3]);
        let allowed = layers.iter().enumerate().filter_map(|(index, &(other, _))| {
            let is_listed = imports == "any above" || imports.contains(&format!("`{other}`"));
            (index < BASE_MODULE_COUNT || is_listed).then_some(other)
        });
        layers.push((name, allowed.chain([name]).collect()));
    }
    layers
}

#[test]
fn top_level_imports_follow_architecture_table() {
    let page = std::fs::read_to_string(project_root().join("docs/architecture.md")).unwrap();
    let (layers, modules) = (parse_layer_table(&page), collect_imports());
    let mut violations = Vec::new();
    for (module, imports) in &modules {
        let layer = layers.iter().find(|(name, _)| *name == module[0]);
        let (_, allowed) = layer.unwrap_or_else(|| panic!("`{}` is not in the table", module[0]));
        for import in imports.iter().filter(|import| modules.contains_key(&import[..1])) {
            if !allowed.contains(&import[0].as_str()) {
                violations.push(format!("{} imports {}", module.join("::"), import.join("::")));
            }
        }
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn sibling_modules_have_no_import_cycle() {
    let modules = collect_imports();
    let mut graph = DiGraphMap::<&[String], &ItemPath>::new();
    for (module, imports) in &modules {
        for import in imports {
            let Some(target) = find_defining_module(&modules, import) else {
                continue;
            };
            // The edge joins the two children of the nearest common ancestor.
            if let Some(depth) = module.iter().zip(target).position(|(a, b)| a != b) {
                graph.add_edge(&module[..=depth], &target[..=depth], import);
            }
        }
    }
    let mut cycle_edges = Vec::new();
    for component in kosaraju_scc(&graph) {
        if component.iter().all(|module| ALLOWED_CYCLE.contains(&module.join("::").as_str())) {
            continue;
        }
        let edges = component.iter().flat_map(|&module| graph.edges(module));
        for (source, _, import) in edges.filter(|(_, target, _)| component.contains(target)) {
            cycle_edges.push(format!("{} imports {}", source.join("::"), import.join("::")));
        }
    }
    assert!(cycle_edges.is_empty(), "{}", cycle_edges.join("\n"));
}

#[test]
fn directories_have_few_files() {
    let mut file_counts = BTreeMap::<_, usize>::new();
    for path in list_files_recursively("src") {
        *file_counts.entry(path.parent().unwrap().to_owned()).or_default() += 1;
    }
    file_counts.retain(|_, file_count| *file_count > MAX_FILES_PER_DIRECTORY);
    assert!(file_counts.is_empty(), "{file_counts:?}");
}

#[test]
fn messages_outside_cli_name_options_through_constants() {
    let mut violations = Vec::new();
    for path in list_files_recursively("src") {
        if path.starts_with("src/cli") || path.extension().is_none_or(|extension| extension != "rs")
        {
            continue;
        }
        let text = std::fs::read_to_string(project_root().join(&path)).unwrap();
        let lines = text.split("mod tests {").next().unwrap().lines().map(str::trim);
        let has_flag = |line: &str| {
            line.split("`--").skip(1).any(|rest| rest.starts_with(char::is_alphabetic))
        };
        let flagged_lines = lines.filter(|line| !line.starts_with("//") && has_flag(line));
        violations.extend(flagged_lines.map(|line| format!("{}: {line}", path.display())));
    }
    assert!(violations.is_empty(), "use `diagnostic::options`:\n{}", violations.join("\n"));
}

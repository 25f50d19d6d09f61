//! The EBNF and editor grammars contain every keyword of the parser. `.ci/checks/editors.sh` runs
//! the grammars.

use mtl::syntax::KEYWORDS;

/// Returns the words in the string literals of `grammar`, which hold its keywords. Skips comment
/// lines.
fn extract_quoted_words(grammar: &str, quote: char, comment_prefix: &str) -> Vec<String> {
    let lines = grammar.lines().filter(|line| !line.trim_start().starts_with(comment_prefix));
    let strings = lines.flat_map(|line| line.split(quote).skip(1).step_by(2));
    strings.flat_map(split_words).collect()
}

fn split_words(text: &str) -> Vec<String> {
    let text = text.replace("\\b", " ");
    text.split(|c: char| !c.is_alphabetic()).map(str::to_owned).collect()
}

fn extract_textmate_words(rule: &serde_json::Value) -> Vec<String> {
    let match_words = rule["match"].as_str().map(split_words).unwrap_or_default();
    let array_children = rule.as_array().into_iter().flatten();
    let object_children = rule.as_object().into_iter().flat_map(|rule| rule.values());
    array_children
        .chain(object_children)
        .flat_map(extract_textmate_words)
        .chain(match_words)
        .collect()
}

#[test]
fn every_grammar_has_every_keyword() {
    let textmate =
        serde_json::from_str(include_str!("../../editors/vscode/syntaxes/mtl.tmLanguage.json"))
            .unwrap();
    let vim = include_str!("../../editors/vim/syntax/mtl.vim");
    let vim_rules = vim.lines().filter_map(|line| {
        line.strip_prefix("syntax keyword").or(line.strip_prefix("syntax match"))
    });
    let (_, tree_sitter) =
        include_str!("../../grammar/tree-sitter-mtl/grammar.js").split_once("rules:").unwrap();
    let queries = include_str!("../../grammar/tree-sitter-mtl/queries/highlights.scm");
    let grammars = [
        ("EBNF", extract_quoted_words(include_str!("../../grammar/mtl.ebnf"), '"', "(*")),
        ("TextMate", extract_textmate_words(&textmate)),
        (
            "Vim",
            vim_rules.flat_map(split_words).chain(extract_quoted_words(vim, '\'', "\"")).collect(),
        ),
        ("tree-sitter", extract_quoted_words(tree_sitter, '"', "//")),
        (
            "highlights",
            extract_quoted_words(
                &queries.replace("(boolean) (none)", "\"true false none\""),
                '"',
                ";",
            ),
        ),
    ];
    for (grammar, words) in grammars {
        let missing: Vec<_> =
            KEYWORDS.iter().filter(|&&keyword| !words.iter().any(|word| word == keyword)).collect();
        assert!(missing.is_empty(), "{grammar} lacks {missing:?}");
    }
}

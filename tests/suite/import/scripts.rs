//! The translation of JavaScript guards and actions, tested through GraphWalker models.

use super::graphwalker::{build_json_model, import_json_models};
use super::{ImportedModel, assert_import_error, translate_files};
use serde_json::json;

fn build_script_model(script: &str, guard: &str) -> serde_json::Value {
    let edges =
        json!([["A", "run", "B", {"actions": [script]}], ["B", "pass", "B", {"guard": guard}]]);
    build_json_model("M", json!(["A", "B"]), edges)
}

#[track_caller]
fn import_script(script: &str, guard: &str) -> ImportedModel {
    import_json_models(&[build_script_model(script, guard)])
}

/// The expected values are those of Node.js.
#[test]
fn script_results_match_javascript() {
    let cases = [
        ("r = 7 / 2", "3.5"),
        ("r = 7; r /= 2", "3.5"),
        ("r = -7 % 3", "-1"),
        ("a = 1, b = a + 1\nr = b * -(a - 4)", "6"),
        ("a = r = 2; r += a; ++r; r--", "4"),
        ("r = 1 + 2 + 'x' + 1 + true", "\"3x1true\""),
        ("r = true + true", "2"),
        ("r = Math.round(-2.5) + Math.floor(7 / 2) + Math.max(1, Math.abs(-4))", "5"),
        ("a = 0; r = a || 5", "5"),
        ("a = 'x'; r = a && 'it\\'s'", "\"it's\""),
        ("a = ''; r = !a ? 1 : 0.5", "1.0"),
        ("var r = 0; if (r) r = 1; else if (r === 0) { r = 2 } else r = 3", "2"),
        ("a = 2; r = !(a < 2) == (a != 1) && true == 1", "true"),
        ("r = 20 - 5 - 3 * 2 % 4 + -1", "12"),
        ("r = false ? 1 : true ? 2 : 3", "2"),
        ("r = 1 < 2 == 3 > 4 || 1 !== 1", "false"),
        ("a = 1 // b\nr = a /* c */ + .5e+1\n--r", "5.0"),
        ("é = 2;\u{a0}iffy = é; r = iffy", "2"),
        ("match = 1; $x = 2; float = 3; r = (match + $x) / float", "1.0"),
    ];
    for (script, expected) in cases {
        assert_eq!(import_script(script, "").evaluate_after("run", "r"), expected, "{script}");
    }
}

#[test]
fn guards_test_truthiness() {
    for (script, expected_events) in
        [("n = 2; s = 'x'", "pass"), ("n = 0; s = 'x'", ""), ("n = 2; s = ''", "")]
    {
        assert_eq!(
            import_script(script, "n && s;").list_events_after("run"),
            expected_events,
            "{script}"
        );
    }
}

#[test]
fn unassigned_variable_gets_warning() {
    import_script("", "ready && count > 1 && user == 'x'")
        .assert_contains("var count: int = 0")
        .assert_contains("var user: string")
        .assert_warning(
            "never assigned, so initialized to false, 0 or \"\": `ready`, `count` and `user`",
        );
}

#[test]
fn unsupported_syntax_is_named_in_error() {
    let cases = [
        ("a = [1]", "an array", "["),
        ("a = Math.random()", "a call of `Math.random`", "Math.random"),
        ("a = b.length", "the property", "b.length"),
        ("for (;;) {}", "`for`", "for"),
        ("a = null", "`null`", "null"),
        ("a = b++", "an assignment within", "+"),
        ("a = 1 | 2", "bitwise", "|"),
        ("a = 010", "the number", "010"),
        ("a = 1; a = true", "two types", "true"),
        ("a = '1'; b = a == 1", "`string` and `int`", "a == 1"),
        ("a = 1 b = 2", "expected `;`", "b"),
        ("a = b += 1", "an assignment within", "+"),
        ("a = b => b", "a function", "="),
        ("a = (1).b", "a property", "."),
        ("a = 1 /* b", "comment is never closed", "/"),
        ("a = 'b", "string is never closed", "'"),
        ("a = Math.min(1)", "expected `,`", ")"),
        ("if (a) { let b = 1 }", "a block-scoped variable", "let"),
        ("if (a) b = 1; else = 2", "an assignment within", "="),
        ("a = 1 + # + [", "found `#`", "#"),
    ];
    for (script, expected_message, expected_span_text) in cases {
        let text = json!({"models": [build_script_model(script, "")]}).to_string();
        assert_import_error("m.json", &text, expected_message, expected_span_text);
    }
}

#[test]
fn script_nested_beyond_depth_limit_is_rejected() {
    let build_script = |prefix: &str, innermost: &str, suffix: &str, count: usize| {
        format!("{}{innermost}{}", prefix.repeat(count), suffix.repeat(count))
    };
    // The statement and its outermost expression use two of the 24 levels.
    let max_count = 22;
    let cases = [
        ("r = ", "!", "true", ""),
        ("r = ", "- ", "1", ""),
        ("r = ", "(", "1", ")"),
        ("r = ", "Math.abs(", "1", ")"),
        ("r = ", "false ? 1 : ", "2", ""),
        ("r = ", "r = ", "1", ""),
        ("", "{", "r = 1", "}"),
        ("", "if (true) ", "r = 1", ""),
        ("", "if (false); else ", "r = 1", ""),
    ];
    for (start, prefix, innermost, suffix) in cases {
        for count in [max_count, max_count + 1, 20_000] {
            let script = format!("{start}{}", build_script(prefix, innermost, suffix, count));
            let text = json!({"models": [build_script_model(&script, "")]}).to_string();
            let (_, messages) = translate_files(&[("m.json", &text)]);
            let is_rejected = messages.contains("nested more than 24 deep");
            assert_eq!(is_rejected, count > max_count, "{count} times `{prefix}`");
        }
    }
}

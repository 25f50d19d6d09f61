//! The search for guards on integers, strings and collections, and its fallback on random walks.
//! Each guard was built from a known solution, and each test is replayed on the interpreter.

use crate::covering::{CoveringSuite, generate_and_replay};
use crate::support::compile_model;
use mtl::coverage::CoverageItem;
use mtl::generate::{Generator, Request, Strategy, UncoveredReason};
use mtl::interp::Trace;
use mtl::ir::{Model, RootId};

/// Builds a model in which `body` leads from state `S` to state `Hit`. In `body`, `LETTER_INPUT`
/// and `DIGIT_INPUT` declare an input `c` of one character.
fn build_model(body: &str) -> Model {
    let declare_input = |characters: std::ops::RangeInclusive<char>| {
        let classes: Vec<String> = characters.map(|character| format!("\"{character}\"")).collect();
        format!("input c: string {{ {} }}", classes.join(", "))
    };
    let body = body
        .replace("LETTER_INPUT", &declare_input('a'..='z'))
        .replace("DIGIT_INPUT", &declare_input('0'..='9'));
    compile_model(&format!(
        "model Guard {{\nstate S, Hit\nInvoke -> S\n{body}\nS -> End on quit\nHit -> End on hit\n}}"
    ))
}

fn generate_postman_suite(body: &str, max_length: Option<usize>) -> CoveringSuite {
    let request = Request { strategy: Strategy::Postman, max_length, ..Request::default() };
    generate_and_replay(&build_model(body), &request)
}

#[track_caller]
fn assert_all_covered(bodies: &[&str]) {
    for body in bodies {
        assert_eq!(generate_postman_suite(body, None).uncovered, [], "{body}");
    }
}

#[test]
fn improbable_guard_is_covered_in_short_test_by_both_strategies() {
    // `min_step_count` is the length of the shortest path from `S` to `Hit`.
    for (body, min_step_count) in [
        (
            "input x: int { 0..1000000 }; input y: int { 0..1000000 }
             S on send(x, y) { -> Hit when x * 1009 + y * 9973 == 16666571; -> End else }",
            1,
        ),
        (
            "var entered = 0; input d: int { 0..10 }
             S -> S on press(d) { entered = (entered * 10 + d) % 1000000 }
             S -> Hit when entered == 731942",
            7,
        ),
        (
            r#"var history = ""
             S -> S on up { history.push("u") }; S -> S on down { history.push("d") }
             S -> S on left { history.push("l") }; S -> S on right { history.push("r") }
             S -> S on a { history.push("a") }; S -> S on b { history.push("b") }
             S -> Hit when history.ends_with("uuddlrlrba")"#,
            11,
        ),
        (
            "var keys: map<int, bool> = {}; input a: int { 0..1000000000 }
             S -> S on insert(a) { keys[a] = true }
             S -> Hit when keys.len() >= 4",
            5,
        ),
        (
            r#"var text = ""; LETTER_INPUT
             S -> S on type_letter(c) { text.push(c) }
             S -> Hit when text.contains("admin")"#,
            6,
        ),
        (
            r#"input x: int { 0..1000000000 }
             S on send(x) { -> Hit when string(x) == "731942"; -> End else }"#,
            1,
        ),
        (
            r#"input x: int { 0..1000000000 }
             S on send(x) { -> Hit when string(x).ends_with("34"); -> End else }"#,
            1,
        ),
    ] {
        let model = build_model(body);
        for strategy in [Strategy::Postman, Strategy::Adaptive] {
            let request = Request { strategy, seed: 1, ..Request::default() };
            let suite = generate_and_replay(&model, &request);
            assert_eq!(suite.uncovered, [], "{body}");
            // A test may also take each of the other events of `S` once.
            let max_step_count = min_step_count + model.transitions.len() - 2;
            assert!(suite.cases.iter().all(|case| case.test.len() <= max_step_count), "{body}");
        }
    }
}

#[test]
fn linear_equations_in_one_step_are_solved() {
    assert_all_covered(&[
        "input x: int { 0..100000 }; input y: int { 0..100000 }; input z: int { 0..100000 }
         S on send(x, y, z) { -> Hit when x * 100003 + y * 700001 - z * 1299709 == 21003722458; -> End else }",
        "input x: int { -1000000..1000000 }; input y: int { -1000000..1000000 }; input z: int { -1000000..1000000 }
         S on send(x, y, z) { -> Hit when x * 37 + y * 1013 + z * 7 == 1257231 && x * 911 - y * 13 + z * 4099 == 364967567; -> End else }",
        "input a: int { low: -900000..-1000, zero: 0, high: 5000000..6000000 }; input b: int { 3, 50, 700, big: 100000..200000 }
         S on pay(a, b) { -> Hit when 4099 * a - 70001 * b == 9130247137; -> End else }",
        "input x: int { -9000000000000000000..9000000000000000000 }; input y: int { -9000000000000000000..9000000000000000000 }
         S on send(x, y) { -> Hit when x * 1000000007 - y * 998244353 == 31 && x > 1000; -> End else }",
        "var ok = false; input x: int { 0..1000000 }; input y: int { 0..1000000 }
         S -> S on try_pair(x, y) { if x * 20011 + y * 30011 == 22991130609 { ok = true } }
         S -> Hit when ok",
    ]);
}

#[test]
fn congruences_are_solved() {
    assert_all_covered(&[
        "input x: int { 0..1000000000000000 }
         S on send(x) { -> Hit when x % 99991 == 17 && x % 100003 == 4242 && x % 65537 == 9; -> End else }",
        "input x: int { 0..2147483647 }
         S on send(x) { -> Hit when (x * 48271 + 11) % 2147483647 == 123456789; -> End else }",
        "input x: int { -1000000000000..1000000000000 }
         S on send(x) { -> Hit when x % 1000003 == -77 && x / 7 % 99991 == -5; -> End else }",
        "record Card { major: int, minor: int }
         input card: Card { major { 1000..=9999999 }; minor { major..=20000000 } }
         S on swipe(card) { -> Hit when (card.major * 7331 + card.minor * 17) % 1000003 == 99 && card.minor - card.major == 123457; -> End else }",
    ]);
}

#[test]
fn equations_along_path_are_solved() {
    assert_all_covered(&[
        "input x: int { 0..1000000 }; input y: int { 0..1000000 }; var total = 0; state T
         S -> T on first(x) { total = x * 7919 }
         T on second(y) { -> Hit when total + y * 104729 == 8463460672; -> End else }",
        "var hash = 7; input b: int { 0..256 }
         S -> S on feed(b) { hash = (hash * 257 + b) % 1000000007 }
         S -> Hit when hash == 555444333",
        "var seed = 0; var n = 0; input x: int { 0..2147483648 }; state T
         S -> T on init(x) { seed = x }
         T -> T on step when n < 3 { seed = (seed * 1103515245 + 12345) % 2147483648; n += 1 }
         T -> Hit when n == 3 && seed == 20240607
         T -> End on quit",
        "var first = 0s; state T
         S -> T on arm after 1s..1h { first = now }
         T on fire after 1s..1h { -> Hit when int(first) * 1009 + int(now) * 9973 == 24639124797; -> End else }",
        "var ok = false; state T, U, V; input x: int { 0..1000000 }; input y: int { 0..1000000 }
         S -> V on open
         V -> S on try_pair(x, y) { if x * 20011 - y * 30011 == 19600924442 { ok = true } }
         S -> T on next
         T -> U on next
         U -> Hit when ok
         U -> End on quit",
        "var ds: list<int> = []; input d: int { 0..10 }
         fn check(ds: list<int>) -> int { let s = 0; for i in 0..ds.len() { s += ds[i] * pow(7, i) }; s % 1000003 }
         S -> S on key(d) when ds.len() < 10 { ds.push(d) }
         S -> Hit when ds.len() == 10 && check(ds) == 424242",
    ]);
}

#[test]
fn accumulated_digits_are_found() {
    assert_all_covered(&[
        "var code = 0; input d: int { 0..16 }
         S -> S on press(d) { code = (code * 16 + d) % 4294967296 }
         S -> Hit when code == 3735928559",
        "var code = 0
         S -> S on e0 { code = (code * 4 + 0) % 16777216 }
         S -> S on e1 { code = (code * 4 + 1) % 16777216 }
         S -> S on e2 { code = (code * 4 + 2) % 16777216 }
         S -> S on e3 { code = (code * 4 + 3) % 16777216 }
         S -> Hit when code == 11259375",
        "var pin = 0; input d: int { 0..=9 }
         fn shift(n: int, d: int) -> int { (10 * n + d) % 10000000000 }
         fn is_valid(n: int) -> bool { n == 9081726354 }
         S -> S on press(d) { pin = shift(pin, d) }
         S -> S on clear { pin = 0 }
         S -> Hit when is_valid(pin)",
        r#"var text = "0"; DIGIT_INPUT
         S -> S on key(c) when text.len() < 12 { text.push(c) }
         S -> Hit when int(text) == 90210733"#,
    ]);
}

#[test]
fn guards_on_decimal_text_are_solved() {
    assert_all_covered(&[
        r#"input x: int { 0..1000000000000 }
         S on send(x) { -> Hit when string(x).contains("867530") && x % 97 == 5; -> End else }"#,
        r#"input x: int { 0..1000000000 }
         S on send(x) { -> Hit when ("ID-" + string(x * 3 + 1)).starts_with("ID-77123") && string(x).len() == 7; -> End else }"#,
        "input x: int { 10000000..1000000000 }
         S on send(x) { -> Hit when string(x) == string(x).reversed() && x % 1009 == 0; -> End else }",
        r#"input x: int { 0..100000 }; input y: int { 0..100000 }
         S on send(x, y) { -> Hit when string(x) + ":" + string(y) == "8080:443"; -> End else }"#,
    ]);
}

#[test]
fn guards_on_typed_strings_are_solved() {
    assert_all_covered(&[
        r#"var last = "................"
         S -> S on e0 { last = last[1..] + "l" }
         S -> S on e1 { last = last[1..] + "r" }
         S -> Hit when last == "lrrlllrlrrrrllrl""#,
        r#"var text = ""; LETTER_INPUT
         S -> S on key(c) { text.push(c) }
         S -> Hit when text.starts_with("select") && text.ends_with("from")"#,
        r#"var text = ""; LETTER_INPUT
         S on key(c) { -> Hit when (text + c).ends_with("sesame"); -> S else { text.push(c) } }"#,
        r#"var log = ""
         S -> S on e0 { log = log + "open;" }
         S -> S on e1 { log = log + "read;" }
         S -> S on e2 { log = log + "write;" }
         S -> S on e3 { log = log + "seek;" }
         S -> S on e4 { log = log + "close;" }
         S -> Hit when log.contains("open;write;seek;write;read;close;open;read;") && !log.contains("read;read;")"#,
        r#"var text = ""; var ok = false; LETTER_INPUT
         S -> S on key(c) { text.push(c); if text.ends_with("admin") { ok = true } }
         S -> Hit when ok"#,
    ]);
}

#[test]
fn guards_on_collections_are_solved() {
    assert_all_covered(&[
        "var last = [0, 0, 0, 0, 0, 0, 0, 0, 0]
         S -> S on e0 { last.remove(0); last.push(1) }
         S -> S on e1 { last.remove(0); last.push(2) }
         S -> S on e2 { last.remove(0); last.push(3) }
         S -> S on e3 { last.remove(0); last.push(4) }
         S -> S on e4 { last.remove(0); last.push(5) }
         S -> Hit when last == [3, 1, 4, 1, 5, 2, 2, 5, 3]",
        "var seen: list<int> = []; input a: int { 0..1000000 }
         S on add(a) { -> S when !seen.contains(a) { seen.push(a) }; -> S else }
         S -> Hit when seen.len() == 12",
        "var keys: map<int, bool> = {}; input a: int { 0..1000000000 }
         S -> S on add(a) { keys[a / 1000 % 64] = true }
         S -> Hit when keys.len() >= 30",
        "var m: map<int, int> = {}; input k: int { 0..100000 }; input v: int { 0..100000 }
         S -> S on put(k, v) { m[k] = v }
         S -> Hit when m == { 17: 4711, 90210: 3, 555: 555 }",
        "var xs: list<int> = []; input a: int { 0..1000000 }
         S -> S on add(a) { xs.push(a * 3 + 1) }
         S -> Hit when xs.count(300004) == 4 && !xs.contains(1)",
    ]);
}

/// A guard on a Boolean variable, for which the branch distance gives the search no guidance. The
/// boundary values of `a` are never stored in `keys`; a random value is stored with a probability
/// of about 1/100.
const OPAQUE_GUARD: &str = "var keys: map<int, bool> = {}; var is_open = false
    input a: int { 0..1000000000 }
    S -> S on add(a) {
        if int(sin(float(a)) * 1000.0) % 50 == 7 { keys[a] = true }
        is_open = keys.len() >= 3
    }
    S -> Hit when is_open";

#[test]
fn guard_that_only_random_walks_satisfy_gets_shortest_test() {
    // The shortest test enters `S`, adds three keys, enters `Hit` and ends.
    for max_length in [None, Some(6)] {
        let suite = generate_postman_suite(OPAQUE_GUARD, max_length);
        assert_eq!(suite.uncovered, []);
        assert_eq!(suite.cases.iter().map(|case| case.test.len()).max(), Some(6));
    }
}

#[test]
fn find_path_falls_back_on_random_walks() {
    let model = build_model(OPAQUE_GUARD);
    let generator = Generator::new(&model, &model.default_profile);
    let (mut machine, mut test) = (generator.create_machine(), Trace::default());
    machine.start(RootId(0), &mut test).unwrap();
    let hit = model.find_state("Hit").unwrap();
    for step_spec in generator.search.find_path(&machine, CoverageItem::State(hit)).unwrap() {
        machine.replay_step(&step_spec, &mut test).unwrap();
    }
    assert_eq!((machine.state(), test.len()), (hit, 5));
}

#[test]
fn truncated_test_reaches_end_by_random_walks() {
    let model = compile_model(&format!(
        "model Guard {{\nstate S, Hit\nInvoke -> S\n{OPAQUE_GUARD}\nHit -> End\n}}"
    ));
    let request = Request { max_steps: Some(10), count: Some(3), ..Request::default() };
    let cases = generate_and_replay(&model, &request).cases;
    assert!(cases.len() == 3 && cases.iter().all(|case| case.test.len() <= 20));
}

#[test]
fn items_without_path_to_end_are_reported_as_not_reached() {
    // The expensive action exhausts the budget of each search in a few steps.
    let body =
        "const ROW = [0].repeat(100000); var _is_found = false; var a = 0; var b = 0; state T
        S -> T on enter
        T -> T on count { a += 1; b += 1; _is_found = ROW.contains(a - b) }
        T -> Hit when a != b";
    let uncovered = generate_postman_suite(body, None).uncovered;
    assert_eq!(uncovered.len(), 4);
    assert!(uncovered.iter().all(|(_, reason)| matches!(reason, UncoveredReason::NotReached(_))));
}

//! `check` on an `expect` that reads an output.

use crate::support::TempProject;

const DECLARATIONS: &str = "output ttl: int = 0; output shown: int = 0 held; observed seen: int = 0; input flag: bool = false; var memory = 0";

/// Returns `true` if `check` rejects `models` for a vacuous `expect`, which reads an output that is
/// not compared with the system at that step. Asserts that `models` is valid otherwise.
#[track_caller]
fn is_rejected(models: &str) -> bool {
    let (_, checked) = mtl::check::text(&format!("{DECLARATIONS}\n{models}"));
    let is_vacuous =
        |error: &mtl::diagnostic::Diagnostic| error.message.contains("neither assigns nor holds");
    let is_rejected = checked.diagnostics.iter().any(is_vacuous);
    assert_eq!(checked.model.is_none(), is_rejected, "{models}\n{:?}", checked.diagnostics);
    is_rejected
}

/// Returns a model that assigns `ttl` in a transition to state `A`.
fn build_model(body: &str) -> String {
    format!("model M {{ state A; Invoke -> A on set {{ ttl = 100 }}; {body} }}")
}

#[test]
fn expect_on_unassigned_output_proposes_observed() {
    let text = "model Ttl {
      output ttl: int
      state Stored
      Invoke -> Stored on set_px { ttl = 100 }
      Stored -> End on get_ttl { expect ttl <= 100 covers \"TTL-1\" }
    }";
    let check = |text: &str| TempProject::with_model(text).run_mtl(&["check", "model.mtl"]);
    check(text)
        .assert_exit_code(1)
        .assert_stderr_contains("`observed ttl: int`")
        .assert_stderr_contains("`on get_ttl(ttl)`");
    check(&text.replace("output", "observed").replace("get_ttl", "get_ttl(ttl)"))
        .assert_exit_code(0);
}

#[test]
fn expect_on_uncompared_output_is_rejected() {
    for body in [
        "A -> End on get { expect ttl <= 100 }",
        "A -> End after 1s { expect ttl <= 100 }",
        "A -> End on get { let copy = ttl; expect copy <= 100 }",
        "A -> End on get(seen) { expect seen > 0 && ttl <= 100 }",
        "A -> End on get(flag) { if flag { ttl = 1 } else { expect ttl <= 100 } }",
        "A on get(flag) { -> End when flag { ttl = 1 }; -> End else { expect ttl <= 100 } }",
        "state B { entry { expect ttl <= 100 } }; A -> B on get; B -> End on quit",
        "state B { exit { expect ttl <= 100 } }; A -> B on put { ttl = 1 }; B -> End on get",
        "state B; A -> B on get; B -> End { expect ttl <= 100 }",
        "state B; A -> B on get { expect ttl <= 100 }; B -> End { ttl = 0 }",
        "A -> End on quit; * -> End on get @ 1% { expect ttl <= 100 }",
    ] {
        assert!(is_rejected(&build_model(body)), "{body}");
    }
}

#[test]
fn expect_on_compared_output_is_accepted() {
    for body in [
        "A -> End on get { ttl -= 1; expect ttl <= 100 }",
        "A -> End on get { let before = ttl; ttl = 5; expect ttl < before }",
        "A -> End on get { expect shown <= 100 }",
        "A -> End on get(flag) { if flag { ttl = 1 }; expect ttl <= 100 }",
        "A -> End { expect ttl <= 100 }",
        "state B; A -> B; B -> B; B -> End { expect ttl <= 100 }",
        "state B { entry { ttl = 1 } }; A -> B on get { expect ttl <= 100 }; B -> End",
        "state B { exit { ttl = 1 } }; A -> B on put; B -> End on get { expect ttl <= 100 }",
        "state B { entry { expect ttl <= 100 } }; A -> B on get { ttl = 1 }; B -> End",
        "state B { exit { expect ttl <= 100 } }; A -> B on put; B -> End on get { ttl = 1 }",
    ] {
        assert!(!is_rejected(&build_model(body)), "{body}");
    }
}

#[test]
fn expect_relating_output_to_observed_value_is_accepted() {
    for body in [
        "A -> End on get(seen) { expect seen <= ttl }",
        "A -> End on get(seen) { memory = seen; expect memory <= ttl }",
        "A -> End on get(seen) { if seen > 0 { expect ttl > 0 } }",
        "A on get(seen) { -> End when seen > 0; -> End else { expect ttl == 0 } }",
    ] {
        assert!(!is_rejected(&build_model(body)), "{body}");
    }
}

#[test]
fn expect_in_region_depends_on_jointly_fired_transition() {
    let build_regions = |event: &str| {
        format!(
            "model Writer {{ Invoke -> End on {event} {{ ttl = 1 }} }}
            model Reader {{ Invoke -> End on get {{ expect ttl <= 100 }} }}
            model M {{ state Both = Writer | Reader; Invoke -> Both on go; Both -> End }}"
        )
    };
    assert!(!is_rejected(&build_regions("get")));
    assert!(is_rejected(&build_regions("put")));
}

#[test]
fn expect_in_submodel_compared_in_one_instance_is_accepted() {
    let submodel = "model Audit { Invoke -> End { expect ttl <= 100 } }";
    let body =
        "state P = Audit; state Q = Audit; A -> P on put { ttl = 1 }; P -> Q on get; Q -> End";
    assert!(!is_rejected(&format!("{submodel}\n{}", build_model(body))));
    assert!(is_rejected(&format!("{submodel}\n{}", build_model(&body.replace("{ ttl = 1 }", "")))));
}

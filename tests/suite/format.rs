//! The formatter, and `mtl fmt`.

use crate::support::TempProject;
use crate::syntax::read_examples;
use mtl::source::Sources;

pub fn format_text(text: &str) -> String {
    let result = mtl::syntax::format(Sources::default().add("test.mtl", text.to_owned()).unwrap());
    result.unwrap_or_else(|errors| panic!("{errors:?} in:\n{text}"))
}

#[test]
fn examples_are_already_formatted() {
    for text in read_examples() {
        assert_eq!(format_text(&text), text);
    }
}

#[test]
fn formatter_normalizes_spacing_and_indentation() {
    let unformatted = "

model M{   // why

\tvar  xs:map < int,list<int>> ? =none
state A,
B
A->B on list (n=-1,m{low@1/2,high})when(a<-1_000)&&!xs [ 0 .. 2 ].ok( )
// the probability
@ 0.50
{
if a{x-=0xFF}
else{ /* nothing */ }
y=f(1,
2)
  // last

}



A on go{
->B else}
}";
    let expected = "\
model M { // why

  var xs: map<int, list<int>>? = none
  state A,
    B
  A -> B on list(n = -1, m { low @ 1/2, high }) when (a < -1_000) && !xs[0..2].ok()
    // the probability
    @ 0.50
  {
    if a { x -= 0xFF }
    else { /* nothing */ }
    y = f(1,
      2)
    // last
  }

  A on go {
    -> B else }
}
";
    assert_eq!(format_text(unformatted), expected);
    assert_eq!(format_text(&unformatted.replace('\n', "\r\n")), expected.replace('\n', "\r\n"));
    assert_eq!(format_text(" \n"), "");
}

#[test]
fn edge_case_fixture_is_unchanged() {
    let text = include_str!("fixtures/awkward.mtl");
    assert_eq!(format_text(text), text);
}

#[test]
fn fmt_rewrites_file_unless_check_is_given() {
    let project = TempProject::with_model("A->B");
    project
        .run_mtl(&["fmt", "--check", "model.mtl"])
        .assert_exit_code(1)
        .assert_stderr_contains("`model.mtl` is not formatted");
    assert_eq!(project.read("model.mtl"), "A->B");
    project.run_mtl(&["fmt", "model.mtl"]).assert_exit_code(0);
    assert_eq!(project.read("model.mtl"), "A -> B\n");
    project.run_mtl(&["fmt", "--check", "model.mtl"]).assert_exit_code(0);
}

#[test]
fn fmt_skips_invalid_files_and_continues() {
    let project = TempProject::with_model("A->B");
    project.write("broken.mtl", "A->");
    project.write("latin.mtl", b"A->B // caf\xe9");
    project
        .run_mtl(&["fmt", "broken.mtl"])
        .assert_exit_code(1)
        .assert_stderr_contains("expected the target state");
    let output = project.run_mtl(&["fmt", "absent.mtl", "latin.mtl", "broken.mtl", "model.mtl"]);
    output
        .assert_exit_code(2)
        .assert_stderr_contains("cannot read `absent.mtl`")
        .assert_stderr_contains("not UTF-8");
    assert_eq!(project.read("broken.mtl"), "A->");
    assert_eq!(std::fs::read(project.path("latin.mtl")).unwrap(), b"A->B // caf\xe9");
    assert_eq!(project.read("model.mtl"), "A -> B\n");
}

//! Loading a model through the library: `Project`, `FileSystem` and `check::check`.

use mtl::check::{self, Options};
use mtl::diagnostic::options::spell_as_field;
use mtl::file_system::{DirectoryEntry, FileSystem, remove_parent_components};
use mtl::generate::Request;
use mtl::project::{LoadError, ProfileError, Project};
use mtl::source::Sources;
use serde_json::{Value as Json, json};
use std::io;
use std::path::{Path, PathBuf};

const PART: &str = "model Part { Invoke -> End on go }";
const MAIN_MODEL: &str = "model Main { state Step = Part; Invoke -> Step; Step -> End }";

/// Files in memory, as absolute paths and texts. Relative paths start at `/project`.
struct MemoryFileSystem<'a>(&'a [(&'a str, &'a str)]);

impl FileSystem for MemoryFileSystem<'_> {
    fn read_file(&self, path: &Path) -> io::Result<String> {
        let path = self.normalize_path(path);
        let file = self.0.iter().find(|(file_path, _)| path == Path::new(file_path));
        file.map(|(_, text)| text.to_string()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn normalize_path(&self, path: &Path) -> PathBuf {
        remove_parent_components(&Path::new("/project").join(path))
    }

    fn list_directory(&self, _: &Path) -> io::Result<Vec<DirectoryEntry>> {
        Ok(Vec::new())
    }
}

fn load_text(path: &str, text: &str, options: &Options) -> Result<Project, LoadError> {
    Project::load_text(Path::new(path), text.into(), &MemoryFileSystem(&[]), options).result
}

#[test]
fn load_with_three_spellings_of_path_reads_one_file() {
    let main = format!(
        "use \"part.mtl\"\nuse \"/project/part.mtl\"\nuse \"../project/./part.mtl\"\n{MAIN_MODEL}"
    );
    let files = [("/project/main.mtl", main.as_str()), ("/project/part.mtl", PART)];
    let outcome =
        Project::load("main.mtl".as_ref(), &MemoryFileSystem(&files), &Options::default());
    assert_eq!(outcome.result.unwrap().paths().collect::<Vec<_>>(), ["main.mtl", "part.mtl"]);
}

#[test]
fn check_with_relative_and_absolute_path_reads_one_file() {
    let absolute_path = std::path::absolute("part.mtl").unwrap();
    let mut sources = Sources::default();
    let main = format!("use \"part.mtl\"\nuse {absolute_path:?}\n{MAIN_MODEL}");
    sources.add("main.mtl", main).unwrap();
    let mut read_count = 0;
    let mut read_file = |_: &Path| {
        read_count += 1;
        Ok(PART.to_owned())
    };
    assert!(check::check(&mut sources, &mut read_file, &Options::default()).model.is_some());
    assert_eq!(read_count, 1);
}

#[test]
fn load_text_with_dot_extension_imports_model() {
    let text = "digraph Door { Invoke -> Open [label=push]; Open -> End [label=leave] }";
    let project = load_text("door.dot", text, &Options::default()).unwrap();
    assert!(project.model.events.iter().any(|event| event == "push"));
}

#[test]
fn load_errors_distinguish_usage_from_invalid_model() {
    let outcome = Project::load("none.mtl".as_ref(), &MemoryFileSystem(&[]), &Options::default());
    assert!(matches!(outcome.result, Err(LoadError::Usage(_))));
    let options = Options { model: Some("Other".into()), ..Options::default() };
    assert!(matches!(load_text("a.mtl", PART, &options), Err(LoadError::Usage(_))));
    for path in ["a.mtl", "a.dot"] {
        let result = load_text(path, "model {", &Options::default());
        assert!(matches!(result, Err(LoadError::InvalidModel(_))), "{path}");
    }
    let project = load_text("a.mtl", PART, &Options::default()).unwrap();
    assert_eq!(project.build_profile("uniform").unwrap().name, "uniform");
    assert!(matches!(project.build_profile("none"), Err(ProfileError::Usage(_))));
}

#[test]
fn hint_spelled_for_library_names_field() {
    let (_, checked) = check::text("model A { Invoke -> End }\nmodel B { Invoke -> End }");
    let error = checked.diagnostics[0].clone().spell_options(spell_as_field);
    assert_eq!(error.hints, ["choose one with `model: A`, or declare use cases"]);
}

#[test]
fn report_of_endless_model_names_request_field() {
    let (sources, checked) = check::text(
        "model M { var n = 0; state A; Invoke -> A; A -> A on go { n = 0 }; A -> End when n > 0 }",
    );
    let model = checked.model.unwrap();
    let request = Request { max_steps: Some(5), ..Request::default() };
    let report = mtl::execute::test(&model, &request, &mut |_: &Json| json!({}));
    let description = report.describe(&model, &sources);
    assert!(description.contains("raise `max_steps`"), "{description}");
}

//! Tests of `mtl lsp`, through its standard input and output.

use crate::support::{CommandOutput, TempProject, build_command};
use gen_lsp_types::Uri;
use lsp_server::{Message, Notification, Request};
use serde_json::{Value as Json, json};
use std::io::BufReader;
use std::process::{Child, ChildStdout, Stdio};

struct LspClient {
    project: TempProject,
    server: Child,
    replies: BufReader<ChildStdout>,
    text: String,
}

const MODEL: &str = "use \"lib/ü ber.mtl\"
model Caisse {
  /// How many times.
  var essais: int = 0
  state Prêt, \"😀 fin\"
  Invoke -> Prêt on go
  Prêt -> \"😀 fin\" on go when essais < LIMIT @ 60% { essais += 1 }
  Prêt, \"😀 fin\" -> End on stop
  * -> End on cut @ 10%
}
";

impl LspClient {
    fn start() -> LspClient {
        let project = TempProject::with_model(MODEL);
        project.write("lib/ü ber.mtl", "const LIMIT = 3\nenum Side { Left, Right }\n");
        project.write(
            "other.mtl",
            "use \"lib/ü ber.mtl\"\nmodel Other { Invoke -> End when LIMIT > 0 }\n",
        );
        let mut server = build_command(&project.path(""), &["lsp"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client = LspClient { project, server, replies, text: MODEL.into() };
        client.request("initialize", json!({"capabilities": {}, "rootUri": client.uri("")}));
        client.notify("initialized", json!({}));
        let document = json!({"uri": client.uri("model.mtl"), "languageId": "mtl", "version": 1, "text": MODEL});
        client.notify("textDocument/didOpen", json!({"textDocument": document}));
        assert_eq!(client.receive_diagnostics(), json!([]));
        client
    }

    fn uri(&self, name: &str) -> String {
        Uri::from_file_path(self.project.path(name)).unwrap().into()
    }

    fn notify(&mut self, method: &str, params: Json) {
        Message::from(Notification::new(method.into(), params))
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
    }

    /// Returns the next message that satisfies `predicate`, and discards those before it.
    fn receive(&mut self, predicate: impl Fn(&Json) -> bool) -> Json {
        std::iter::from_fn(|| Message::read(&mut self.replies).unwrap())
            .map(|message| json!(message))
            .find(predicate)
            .unwrap()
    }

    /// Sends a request, and returns the complete response.
    fn request(&mut self, method: &str, params: Json) -> Json {
        Message::from(Request::new(1.into(), method.into(), params))
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
        self.receive(|message| message["id"] == 1)
    }

    fn receive_diagnostics(&mut self) -> Json {
        self.receive(|message| message["method"] == "textDocument/publishDiagnostics")["params"]["diagnostics"].take()
    }

    /// Returns the LSP position, in UTF-16 units, of the start of `marked` in the document, or of
    /// the `|` in `marked` if it has one.
    fn find_position(&self, marked: &str) -> Json {
        let before = &self.text
            [..self.text.find(&marked.replace('|', "")).unwrap() + marked.find('|').unwrap_or(0)];
        json!({"line": before.matches('\n').count(), "character": before.rsplit('\n').next().unwrap().encode_utf16().count()})
    }

    /// Edits the document, and returns the resulting diagnostics.
    fn replace_text(&mut self, old: &str, new: &str) -> Json {
        let range = json!({"start": self.find_position(old), "end": self.find_position(&format!("{old}|"))});
        self.text = self.text.replacen(old, new, 1);
        let document = json!({"uri": self.uri("model.mtl"), "version": 2});
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": [{"range": range, "text": new}]}),
        );
        self.receive_diagnostics()
    }

    /// Sends `textDocument/{method}` at the position `marked`. Returns the result or the error
    /// message.
    fn request_at(&mut self, method: &str, marked: &str, mut params: Json) -> Json {
        params["textDocument"] = json!({"uri": self.uri("model.mtl")});
        params["position"] = self.find_position(marked);
        let mut response = self.request(&format!("textDocument/{method}"), params);
        if response["error"].is_null() {
            response["result"].take()
        } else {
            response["error"]["message"].take()
        }
    }

    fn list_completions(&mut self, marked: &str) -> Vec<String> {
        let items = self.request_at("completion", marked, json!({}));
        items
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["textEdit"]["newText"].as_str().unwrap().into())
            .collect()
    }
}

impl Drop for LspClient {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        drop(self.server.wait());
    }
}

#[test]
fn diagnostics_follow_edits_after_wide_characters() {
    let mut client = LspClient::start();
    let diagnostics = client.replace_text("when essais", "when esais");
    assert_eq!(diagnostics[0]["range"]["start"], client.find_position("esais"));
    assert!(diagnostics[0]["message"].as_str().unwrap().contains("`essais`"));
    assert_eq!(client.replace_text("esais", "essais"), json!([]));
}

#[test]
fn completion_in_incomplete_file_lists_candidates() {
    let mut client = LspClient::start();
    client.replace_text("  * -> End on cut @ 10%\n}\n", "  Prêt -> ");
    client.text.push('$');
    assert_eq!(client.list_completions("Prêt -> |$"), ["End", "Prêt", "\"😀 fin\""]);
    client.replace_text("essais += 1", "let side = Side::");
    assert_eq!(client.list_completions("Side::|"), ["Left", "Right"]);
    assert_eq!(client.list_completions("End on |stop"), ["go", "stop"]);
    assert!(
        ["essais", "LIMIT", "min"]
            .iter()
            .all(|name| { client.list_completions("when |").contains(&name.to_string()) })
    );
    assert_eq!(client.list_completions("How many|"), [""; 0]);
}

#[test]
fn completion_in_profile_header_offers_bases_and_options() {
    let mut client = LspClient::start();
    client.replace_text("10%\n}\n", "10%\n}\nprofile mine = cl(cycles = 2, b");
    assert!(client.list_completions("mine = |cl").contains(&"ch".into()));
    for position in ["cl(|cycles", "2, b|"] {
        assert_eq!(client.list_completions(position), ["balance", "cycles"]);
    }
}

#[test]
fn hover_gives_type_documentation_and_effective_probability() {
    let mut client = LspClient::start();
    let text =
        client.request_at("hover", "when es|sais", json!({}))["contents"]["value"].to_string();
    assert!(
        ["essais: int", "How many times.", "**54%**"].iter().all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn definitions_references_and_renames_span_imported_files() {
    let mut client = LspClient::start();
    let definition = client.request_at("definition", "LIMIT", json!({}));
    assert_eq!(
        (&definition["uri"], &definition["range"]["start"]["character"]),
        (&json!(client.uri("lib/ü ber.mtl")), &json!(6))
    );
    assert_eq!(client.request_at("definition", "lib/", json!({}))["uri"], definition["uri"]);
    let references =
        client.request_at("references", "LIMIT", json!({"context": {"includeDeclaration": false}}));
    let files: Vec<_> =
        references.as_array().unwrap().iter().map(|reference| reference["uri"].clone()).collect();
    assert_eq!(files, [client.uri("model.mtl"), client.uri("other.mtl")]);
    assert_eq!(
        client.request_at("rename", "LIMIT", json!({"newName": "最多"}))["changes"]
            .as_object()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn rename_adds_quotes_and_rejects_conflicts() {
    let mut client = LspClient::start();
    let edits = client.request_at("rename", "Prêt", json!({"newName": "tout prêt"}))["changes"]
        [client.uri("model.mtl")]
    .take();
    assert_eq!(
        (edits.as_array().unwrap().len(), &edits[3]["newText"]),
        (4, &json!("\"tout prêt\""))
    );
    for (marked, name) in [
        ("Prêt", "😀 fin"),
        ("Prêt", "End"),
        ("essais", "LIMIT"),
        ("essais", "a b"),
        ("essais", "if"),
        ("stop", "go"),
    ] {
        assert!(
            client.request_at("rename", marked, json!({"newName": name})).is_string(),
            "{marked} to {name}"
        );
    }
}

#[test]
fn outline_formatting_and_shutdown_requests_succeed() {
    let mut client = LspClient::start();
    let outline = client.request_at("documentSymbol", "use", json!({}));
    let members: Vec<_> = outline[0]["children"]
        .as_array()
        .unwrap()
        .iter()
        .map(|symbol| symbol["name"].clone())
        .collect();
    assert_eq!(
        (&outline[0]["name"], json!(members)),
        (&json!("Caisse"), json!(["essais", "Prêt", "😀 fin"]))
    );
    client.replace_text("Invoke -> ", "Invoke->");
    assert_eq!(
        client.request_at(
            "formatting",
            "use",
            json!({"options": {"tabSize": 2, "insertSpaces": true}})
        )[0]["newText"],
        MODEL
    );
    assert_eq!(client.request("textDocument/hover", json!(7))["error"]["code"], -32602);
    client.request("shutdown", json!(null));
    client.notify("exit", json!(null));
    assert!(client.server.wait().unwrap().success());
}

#[test]
fn unreadable_message_terminates_server_with_error() {
    let project = TempProject::with_model("");
    let build_message = |length: u64| format!("Content-Length: {length}\r\n\r\n{{]");
    for (input, reason) in [
        (build_message(1 << 50), "exceeds 536,870,912 bytes"),
        (build_message(u64::MAX), "exceeds 536,870,912 bytes"),
        (build_message(2), "malformed"),
        ("x".repeat(5_000), "the header is not terminated"),
    ] {
        project.write("input", input);
        let mut server = build_command(&project.path(""), &["lsp"]);
        server.stdin(std::fs::File::open(project.path("input")).unwrap());
        let output = CommandOutput::from_command(server).assert_exit_code(1);
        output
            .assert_stderr_contains("error: cannot read a message")
            .assert_stderr_contains(reason);
    }
}

//! The language server (LSP). It rechecks the whole model after each burst of edits, which is fast
//! enough to need no incremental analysis.

mod completion;
mod diagnostics;
mod hover;
mod navigation;
mod positions;
mod rename;
mod transport;
mod workspace;

use crate::file_system::FileSystem;
use gen_lsp_types::*;
use lsp_server::{Connection, ErrorCode, Message, Response};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};
use std::error::Error;
use workspace::Workspace;

/// The result of a request, or the error message for the client.
type RequestResult<T> = Result<T, String>;

/// Serves an editor until it shuts the server down or disconnects. `file_system` has the files
/// that the editor does not have open.
pub fn serve(
    input: impl std::io::Read + Send + 'static,
    output: impl std::io::Write + Send + 'static,
    file_system: Box<dyn FileSystem>,
) -> Result<(), Box<dyn Error>> {
    transport::connect(input, output, |connection| run_main_loop(connection, file_system))
}

fn run_main_loop(
    connection: &Connection,
    file_system: Box<dyn FileSystem>,
) -> Result<(), Box<dyn Error>> {
    let (id, params) = connection.initialize_start()?;
    connection.initialize_finish(id, build_initialize_result())?;
    let mut workspace = Workspace::new(&params, file_system);
    let mut published = diagnostics::PublishedDiagnostics::default();
    let mut is_stale = false;
    for message in &connection.receiver {
        match message {
            Message::Request(request) if connection.handle_shutdown(&request)? => break,
            Message::Request(request) => {
                connection.sender.send(handle_request(&mut workspace, request).into())?
            }
            Message::Notification(notification) if notification.method == "exit" => {
                return Err("received `exit` before `shutdown`".into());
            }
            Message::Notification(notification) => {
                is_stale |=
                    handle_notification(&mut workspace, &notification.method, notification.params)
                        .is_some()
            }
            Message::Response(_) => {}
        }
        if connection.receiver.is_empty() && std::mem::take(&mut is_stale) {
            for params in published.update(&mut workspace) {
                let notification =
                    lsp_server::Notification::new("textDocument/publishDiagnostics".into(), params);
                connection.sender.send(notification.into())?;
            }
        }
    }
    Ok(())
}

fn build_initialize_result() -> Json {
    json!({
        "serverInfo": {"name": "mtl", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "textDocumentSync": {"openClose": true, "change": 2, "save": true},
            "completionProvider": {"triggerCharacters": [".", ":"]},
            "hoverProvider": true,
            "definitionProvider": true,
            "referencesProvider": true,
            "renameProvider": {"prepareProvider": true},
            "documentSymbolProvider": true,
            "documentFormattingProvider": true,
        },
    })
}

fn handle_request(workspace: &mut Workspace, request: lsp_server::Request) -> Response {
    fn call_handler<P: DeserializeOwned, R: Serialize>(
        workspace: &mut Workspace,
        request: lsp_server::Request,
        handler: fn(&mut Workspace, P) -> RequestResult<R>,
    ) -> Response {
        match serde_json::from_value(request.params).map(|params| handler(workspace, params)) {
            Ok(Ok(result)) => Response::new_ok(request.id, result),
            Ok(Err(message)) => {
                Response::new_err(request.id, ErrorCode::RequestFailed as i32, message)
            }
            Err(error) => {
                Response::new_err(request.id, ErrorCode::InvalidParams as i32, error.to_string())
            }
        }
    }
    match request.method.as_str() {
        "textDocument/completion" => call_handler(workspace, request, completion::list_completions),
        "textDocument/hover" => call_handler(workspace, request, hover::build_hover),
        "textDocument/definition" => call_handler(workspace, request, navigation::find_definition),
        "textDocument/references" => call_handler(workspace, request, navigation::find_references),
        "textDocument/documentSymbol" => {
            call_handler(workspace, request, navigation::list_document_symbols)
        }
        "textDocument/prepareRename" => call_handler(workspace, request, rename::prepare_rename),
        "textDocument/rename" => call_handler(workspace, request, rename::rename_symbol),
        "textDocument/formatting" => call_handler(workspace, request, format_document),
        method => Response::new_err(
            request.id,
            ErrorCode::MethodNotFound as i32,
            format!("`{method}` is not supported"),
        ),
    }
}

/// Applies a notification to `workspace`. Returns `Some(())` if it may have changed a file, and
/// `None` if it is unsupported or malformed.
fn handle_notification(workspace: &mut Workspace, method: &str, params: Json) -> Option<()> {
    match method {
        "textDocument/didOpen" => {
            let params: DidOpenTextDocumentParams = serde_json::from_value(params).ok()?;
            workspace.open_document(params.text_document);
        }
        "textDocument/didChange" => workspace.change_document(serde_json::from_value(params).ok()?),
        "textDocument/didClose" => {
            let params: DidCloseTextDocumentParams = serde_json::from_value(params).ok()?;
            workspace.close_document(&params.text_document.uri);
        }
        "textDocument/didSave" | "workspace/didChangeWatchedFiles" => workspace.clear_analyses(),
        _ => return None,
    }
    Some(())
}

/// Handles `textDocument/formatting`. Returns `None` for a file with syntax errors, which its
/// diagnostics already report.
fn format_document(
    workspace: &mut Workspace,
    params: DocumentFormattingParams,
) -> RequestResult<Option<Vec<TextEdit>>> {
    let analysis = workspace.analyze_uri(&params.text_document.uri)?;
    let file = analysis.root();
    Ok(crate::syntax::format(file).ok().map(|new_text| {
        if new_text == file.text {
            Vec::new()
        } else {
            vec![TextEdit { range: positions::to_lsp_range(file, file.span()), new_text }]
        }
    }))
}

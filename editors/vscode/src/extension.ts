// Starts `mtl lsp` as the language server, which provides every language feature.

import { commands, type ExtensionContext, window, workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

export async function activate(context: ExtensionContext): Promise<void> {
  context.subscriptions.push(
    commands.registerCommand("mtl.restartServer", restartServer),
    workspace.onDidChangeConfiguration(async (event) => {
      if (event.affectsConfiguration("mtl.path")) {
        await restartServer();
      }
    }),
  );
  await restartServer();
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) {
    await client.dispose();
  }
  client = undefined;
}

async function restartServer(): Promise<void> {
  await deactivate();
  const command = workspace.getConfiguration("mtl").get("path", "mtl");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "mtl" }));
  client = new LanguageClient("mtl", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    void window.showErrorMessage(`Cannot run "${command} lsp". Install mtl, or set mtl.path to the path of its executable.`);
  }
}

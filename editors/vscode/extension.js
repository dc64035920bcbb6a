const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("swarmlang").get("command");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "swarm" }));
  client = new LanguageClient("swarmlang", { command, args: ["lsp"] }, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();

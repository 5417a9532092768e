// Starts tilec-lsp for Tile files. package.json gives the grammar, which needs no code.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
    const server = { command: workspace.getConfiguration("tile").get("server") };
    client = new LanguageClient("tile", "Tile", server, {
        documentSelector: [{ language: "tile" }],
        initializationOptions: () => workspace.getConfiguration().get("tilec"),
        synchronize: {
            configurationSection: "tilec",
            fileEvents: workspace.createFileSystemWatcher("**/*.tile"),
        },
    });
    return client.start();
};

exports.deactivate = () => client?.stop();

"""An editor in miniature: pygls's client, talking to the server in another process."""

import asyncio
import sys
from collections import defaultdict

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from harness import environment

PATIENCE_SECONDS = 60


class Editor:
    def __init__(self, folder, encoding="utf-16", installed=None, **settings):
        self.folder, self.encoding = folder, encoding
        self.texts, self.versions = {}, defaultdict(int)
        self.published, self.shown = defaultdict(list), []
        self.runner = asyncio.Runner()
        self.client = client = LanguageClient("tests", "1")

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def publish(params):
            self.published[params.uri].append(params)

        @client.feature(types.WINDOW_SHOW_MESSAGE)
        def show(params):
            self.shown.append(params.message)

        (folder / "tmp").mkdir()
        command = ["tilec-lsp"] if installed else [sys.executable, "-m", "tilec.lsp"]
        env = installed.env if installed else environment(python=True)
        self.wait(client.start_io(*command, env=env | {"TMPDIR": str(folder / "tmp")}))
        general = types.GeneralClientCapabilities(position_encodings=[encoding])
        self.capabilities = self.ask(
            "initialize",
            types.InitializeParams(
                types.ClientCapabilities(general=general),
                root_uri=folder.as_uri(),
                initialization_options=settings,
            ),
        ).capabilities
        self.tell("initialized", types.InitializedParams())

    def wait(self, work):
        return self.runner.run(asyncio.wait_for(work, PATIENCE_SECONDS))

    def ask(self, method, params):
        async def request():
            return await self.client.protocol.send_request_async(method, params)

        return self.wait(request())

    def tell(self, method, params):
        async def notify():
            self.client.protocol.notify(method, params)

        self.wait(notify())

    def quit(self):
        self.ask("shutdown", None)
        self.tell("exit", None)
        self.wait(self.client.stop())
        complaints = self.wait(self.client._server.stderr.read())
        self.runner.close()
        assert (complaints, self.shown) == (b"", [])
        assert not list(self.folder.glob("tmp/*"))

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def configure(self, **settings):
        params = types.DidChangeConfigurationParams({"tilec": settings})
        self.tell("workspace/didChangeConfiguration", params)

    def type(self, text, name="main.tile"):
        """Opens the file with this text, or replaces its text. Nothing is saved."""
        uri = self.uri(name)
        self.versions[uri] += 1
        if uri in self.texts:
            document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            params = types.DidChangeTextDocumentParams(document, [change])
            self.tell("textDocument/didChange", params)
        else:
            item = types.TextDocumentItem(uri, "tile", self.versions[uri], text)
            self.tell("textDocument/didOpen", types.DidOpenTextDocumentParams(item))
        self.texts[uri] = text

    def close(self, name):
        del self.texts[self.uri(name)]
        document = types.TextDocumentIdentifier(self.uri(name))
        self.tell("textDocument/didClose", types.DidCloseTextDocumentParams(document))

    def place(self, marked, name="main.tile"):
        """Of the `$` in `marked`, which is otherwise a piece of the file."""
        text = self.texts[self.uri(name)]
        before = text[: text.index(marked.replace("$", "")) + marked.index("$")]
        *lines, last = before.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        codec, size = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}[self.encoding]
        return types.Position(len(lines), len(last.encode(codec)) // size)

    def request(self, feature, marked=None, name="main.tile"):
        method = f"textDocument/{feature}"
        place = {"position": self.place(marked, name)} if marked else {}
        document = types.TextDocumentIdentifier(self.uri(name))
        return self.ask(method, types.METHOD_TO_TYPES[method][2](text_document=document, **place))

    def hover(self, marked, name="main.tile"):
        """Its lines, without the fences and the empty ones."""
        found = self.request("hover", marked, name)
        lines = found.contents.value.split("\n") if found else []
        return [line for line in lines if line and not line.startswith("```")]

    def completions(self, marked):
        return {item.label: item for item in self.request("completion", marked)}

    def diagnostics(self, name="main.tile"):
        """The latest. The server has checked the file by the time that it answers a request."""
        self.request("documentSymbol", name=name)
        return list(self.published[self.uri(name)][-1].diagnostics)

    def findings(self, name="main.tile"):
        """The diagnostics of this version once it has been compiled, which come second."""
        uri = self.uri(name)

        async def compiled():
            while [each.version for each in self.published[uri]].count(self.versions[uri]) < 2:
                await asyncio.sleep(0.02)

        self.wait(compiled())
        return self.diagnostics(name)

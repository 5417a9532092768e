"""Keeps an answer for each open file, and serves the protocol's requests from it."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

import tilec
from tilec.lsp import _completion, _hover, _structure
from tilec.lsp._diagnostics import diagnostics
from tilec.lsp._names import Names
from tilec.lsp._query import Answer, Document, ask
from tilec.lsp._settings import Settings, read_settings

# Checking takes milliseconds, and follows each key. Compiling waits for a pause this long.
PAUSE_SECONDS = 0.5


class Analysis:
    """Of one version of a file."""

    def __init__(self, server: "Server", uri: str) -> None:
        self.server, self.uri = server, uri
        self.version = server.workspace.get_text_document(uri).version
        self.documents = sorted(server.documents(), key=lambda each: each.uri != uri)
        self.names: Names | None = None
        self.settled = asyncio.Event()  # checked, or given up
        self.task = asyncio.create_task(self.run())
        self.task.add_done_callback(lambda _: self.settled.set())

    async def run(self) -> None:
        settings = self.server.settings
        answer = await self.publish(settings.options)
        self.settled.set()
        has_kernel = any(each.kind == "kernel" for each in answer.declarations)
        if settings.wants_statistics and has_kernel:
            await asyncio.sleep(PAUSE_SECONDS)
            async with self.server.compiling:
                await self.publish([*settings.options, "statistics"])

    async def publish(self, options: list[str]) -> Answer:
        server = self.server
        answer = await ask(self.documents, options, server.workspace.position_codec, server.scratch)
        server.place_library(answer)
        self.names = Names(answer)
        server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(self.uri, diagnostics(answer), self.version)
        )
        return answer

    def may_read(self, uri: str) -> bool:
        if not self.names or uri == self.uri:
            return True
        path = os.path.realpath(self.server.path_of(uri))
        return any(os.path.realpath(each.name) == path for each in self.names.answer.sources)


class Server(LanguageServer):
    def __init__(self, scratch: str) -> None:
        super().__init__("tilec", tilec.__version__, types.TextDocumentSyncKind.Full)
        self.scratch = scratch
        self.settings = Settings()
        self.analyses: dict[str, Analysis] = {}
        self.compiling = asyncio.Lock()

    @property
    def root(self) -> Path:
        return Path(self.workspace.root_path or ".").absolute()

    def path_of(self, uri: str) -> str:
        """A file that was never saved finds its imports from the root."""
        return to_fs_path(uri) or str(self.root / uri.replace("/", "_"))

    def documents(self) -> list[Document]:
        every = self.workspace.text_documents.values()
        return [Document(each.uri, self.path_of(each.uri), each.source) for each in every]

    def place_library(self, answer: Answer) -> None:
        """The standard library is inside the compiler, and an editor needs a file to go to."""
        path = Path(self.scratch, "std.tile")
        if answer.library:
            answer.library.uri = path.as_uri()
            if not path.exists():
                path.write_bytes(answer.library.data)
                path.chmod(0o444)

    def analyse(self, changed: str | None = None) -> None:
        """The files that may read the one that changed, or all."""
        for uri in (each.uri for each in self.documents()):
            old = self.analyses.get(uri)
            if old and changed and not old.may_read(changed):
                continue
            if old:
                old.task.cancel()
            self.analyses[uri] = Analysis(self, uri)

    def configure(self, given: Any) -> None:
        try:
            self.settings = read_settings(given or {}, self.root)
        except ValueError as error:
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, str(error)))
        self.analyse()

    def close(self, uri: str) -> None:
        if old := self.analyses.pop(uri, None):
            old.task.cancel()
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self.analyse(uri)

    async def names_of(self, uri: str) -> Names | None:
        """For the text as it is now. None if the file is not open."""
        first = self.analyses.get(uri)
        while first and (current := self.analyses.get(uri)):
            await current.settled.wait()
            if current.documents[0] != first.documents[0]:
                raise JsonRpcContentModified
            if current.names:
                others = [each.names.answer for each in self.analyses.values() if each.names]
                current.names.answer.borrow_values(others)
            if current.names or current is self.analyses.get(uri):
                return current.names
        return None

    def answer(
        self, method: str, feature: Callable[[Names, Any], Any], options: Any = None
    ) -> None:
        """`feature` also gets the cursor's offset, if the request has a position."""

        async def handle(params: Any) -> Any:
            names = await self.names_of(params.text_document.uri)
            position = getattr(params, "position", None)
            return names and feature(names, position and names.answer.main.offset(position))

        self.feature(method, options)(handle)


def follow_changes(server: Server) -> None:
    def configure(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, dict) and "tilec" in params.settings:
            server.configure(params.settings["tilec"])

    handlers: dict[str, Callable[[Any], None]] = {
        types.INITIALIZE: lambda params: server.configure(params.initialization_options),
        types.WORKSPACE_DID_CHANGE_CONFIGURATION: configure,
        types.TEXT_DOCUMENT_DID_OPEN: lambda params: server.analyse(params.text_document.uri),
        types.TEXT_DOCUMENT_DID_CHANGE: lambda params: server.analyse(params.text_document.uri),
        types.TEXT_DOCUMENT_DID_CLOSE: lambda params: server.close(params.text_document.uri),
        # These may have made a file that an import could not find.
        types.TEXT_DOCUMENT_DID_SAVE: lambda params: server.analyse(),
        types.WORKSPACE_DID_CHANGE_WATCHED_FILES: lambda params: server.analyse(),
    }
    for method, handler in handlers.items():
        server.feature(method)(handler)


def answer_requests(server: Server) -> None:
    server.answer(types.TEXT_DOCUMENT_HOVER, _hover.hover)
    server.answer(types.TEXT_DOCUMENT_DEFINITION, _structure.definition)
    server.answer(
        types.TEXT_DOCUMENT_COMPLETION,
        _completion.completions,
        types.CompletionOptions(trigger_characters=["@"]),
    )
    server.answer(
        types.TEXT_DOCUMENT_SIGNATURE_HELP,
        _completion.signature_help,
        types.SignatureHelpOptions(trigger_characters=["(", ","]),
    )
    server.answer(
        types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, lambda names, _: _structure.symbols(names.answer)
    )
    server.answer(
        types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL,
        lambda names, _: _structure.colours(names),
        _structure.LEGEND,
    )


def serve() -> None:
    with tempfile.TemporaryDirectory(prefix="tilec-lsp-") as scratch:
        server = Server(scratch)
        follow_changes(server)
        answer_requests(server)
        server.start_io()

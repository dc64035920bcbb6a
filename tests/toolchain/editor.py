"""An editor: pygls's own client, talking to `swarm lsp` in a process of its own."""

import asyncio
import re
import sys
import textwrap
from itertools import count
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

PATIENCE = 60


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Editor:
    def __init__(self, folder):
        self.folder, self.texts, self.published = folder, {}, {}
        self.versions = count(1)
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("test", "1")
        self.news = asyncio.Event()

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self.published[params.uri] = params
            self.news.set()

        self.wait(self.client.start_io(sys.executable, "-m", "swarmlang", "lsp"))
        start = types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri())
        self.wait(self.client.initialize_async(start))
        self.client.initialized(types.InitializedParams())

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, PATIENCE))

    def quit(self):
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()

    def uri(self, name):
        return name if name.startswith("untitled:") else (self.folder / name).as_uri()

    def type(self, name, text):
        """Opens a buffer or replaces its text, saving nothing, and returns its diagnostics."""
        uri, version = self.uri(name), next(self.versions)
        text = textwrap.dedent(text).lstrip("\n")
        if name in self.texts:
            document = types.VersionedTextDocumentIdentifier(version, uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(document, [change])
            )
        else:
            item = types.TextDocumentItem(uri, "swarm", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.texts[name] = text
        return self.diagnostics(name, lambda found: found.version == version)

    def diagnostics(self, name, arrived):
        while not ((found := self.published.get(self.uri(name))) and arrived(found)):
            self.news.clear()
            self.wait(self.news.wait())
        return list(found.diagnostics)

    def close(self, name):
        del self.texts[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(name)))

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def ask(self, method, params_type, name, around, **more):
        """A request at the `^` of `around`, which is a piece of the buffer."""
        text = self.texts[name]
        offset = text.index(around.replace("^", "")) + around.index("^")
        *above, line = text[:offset].split("\n")
        position = types.Position(len(above), units(line))
        params = params_type(text_document=self.document(name), position=position, **more)
        return self.wait(getattr(self.client, f"text_document_{method}_async")(params))

    def text_of(self, uri):
        opened = {self.uri(name): text for name, text in self.texts.items()}
        return opened[uri] if uri in opened else Path(to_fs_path(uri)).read_text("utf-8")

    def offset(self, uri, position):
        lines = re.split("(?<=\n)", self.text_of(uri))
        start = lines[position.line].encode("utf-16-le")[: 2 * position.character]
        return len("".join(lines[: position.line]) + start.decode("utf-16-le"))

    def covered(self, uri, range_):
        return self.text_of(uri)[self.offset(uri, range_.start) : self.offset(uri, range_.end)]

    def edited(self, uri, edits):
        text = self.text_of(uri)
        places = [
            (self.offset(uri, e.range.start), self.offset(uri, e.range.end), e) for e in edits
        ]
        for start, end, edit in sorted(places, key=lambda place: -place[0]):
            text = text[:start] + edit.new_text + text[end:]
        return text

"""Holds the open files, and translates between the editor's positions and the compiler's."""

import os
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import Workspace

from swarmlang.api.formatting import LINE_END
from swarmlang.diagnostics import Span, SwarmError
from swarmlang.lsp.analysis import BufferReader, path_of


def file_of(uri: str) -> str:
    """Returns a URI's path. A buffer that was never saved is put in the working folder."""
    return os.path.normpath(to_fs_path(uri) or Path.cwd() / uri.replace("/", "_"))


class Documents:
    """A snapshot of the open files. It splits lines itself, as pygls also splits at form feeds."""

    def __init__(self, workspace: Workspace) -> None:
        self._codec = workspace.position_codec
        documents = {file_of(d.uri): d for d in workspace.text_documents.values()}
        self.buffers = {file: LINE_END.sub("\n", d.source) for file, d in documents.items()}
        self._open = documents
        self._lines: dict[str, list[str]] = {}

    def uri(self, file: str) -> str:
        """Returns a file's URI, spelt as the editor spells it if it has the file open."""
        path = path_of(file)
        return self._open[path].uri if path in self._open else from_fs_path(path) or path

    def version(self, file: str) -> int | None:
        return self._open[file].version if file in self._open else None

    def lines(self, file: str) -> list[str]:
        if file not in self._lines:
            text = ""
            with suppress(SwarmError):
                text = self.buffers.get(file) or BufferReader(self.buffers).read(path_of(file))
            self._lines[file] = text.split("\n")
        return self._lines[file]

    def place(self, uri: str, position: types.Position) -> Span:
        lines = self.lines(file := file_of(uri))
        number = min(position.line, len(lines) - 1)
        units = min(position.character, self._codec.client_num_units(lines[number]))
        found = self._codec.position_from_client_units([lines[number]], types.Position(0, units))
        return Span(file, number + 1, found.character + 1, 0)

    def range(self, span: Span) -> types.Range:
        lines = self.lines(span.file)
        number = min(span.line, len(lines)) - 1
        start, end = (
            types.Position(number, self._codec.client_num_units(lines[number][: column - 1]))
            for column in (span.column, span.column + span.length)
        )
        return types.Range(start, end)

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri(span.file), self.range(span))

    def whole(self, file: str) -> types.Range:
        lines = self.lines(file)
        last = self.range(Span(file, len(lines), 1, len(lines[-1])))
        return types.Range(types.Position(0, 0), last.end)

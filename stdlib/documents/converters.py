"""Sets up MarkItDown's converters, and replaces those that lose or garble what a file holds."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import markitdown
from markitdown import DocumentConverter, DocumentConverterResult, StreamInfo, converters

from swarmlang import SwarmError, require
from swarmlang.runtime.file_sets import is_clutter

from . import DELIMITED, Part, as_plain, detect_encoding

# Later ones are tried first. MarkItDown's full set would send audio to a web service.
_TEXT = ("PlainText", "Html", "Csv", "Ipynb")
_BINARY = ("Epub", "Docx", "Xlsx", "Xls", "Pptx", "Pdf")
_DEEPEST_ZIP = 4


def _built_in(name: str) -> DocumentConverter:
    converter: DocumentConverter = getattr(converters, f"{name}Converter")()
    return converter


class _Decoded(DocumentConverter):
    """Decodes a text before converting it. MarkItDown guesses from its start, often wrongly."""

    def __init__(self, inner: DocumentConverter) -> None:
        self._inner = inner

    def accepts(self, file_stream: BinaryIO, stream_info: StreamInfo, **options: Any) -> bool:
        return self._inner.accepts(file_stream, stream_info, **options)

    def convert(
        self, file_stream: BinaryIO, stream_info: StreamInfo, **options: Any
    ) -> DocumentConverterResult:
        data = file_stream.read()
        # With no encoding, the converter guesses again from the whole file.
        if name := detect_encoding(data, stream_info.charset):
            data = data.decode(name, "replace").encode()
        known = StreamInfo(**vars(stream_info) | {"charset": name and "utf-8"})
        return self._inner.convert(io.BytesIO(data), known, **options)


class _Sheets(DocumentConverter):
    """Converts sheets with each cell as it is written.

    MarkItDown's own converter rounds numbers to seven digits, makes "007" a 7, and blanks "NA".
    """

    def accepts(self, file_stream: BinaryIO, stream_info: StreamInfo, **options: Any) -> bool:
        theirs = map(_built_in, ("Xlsx", "Xls"))
        return any(converter.accepts(file_stream, stream_info) for converter in theirs)

    def convert(
        self, file_stream: BinaryIO, stream_info: StreamInfo, **options: Any
    ) -> DocumentConverterResult:
        parts = []
        for name, rows in _sheets_as_csv(file_stream):
            cells, utf8 = io.BytesIO(rows.encode()), StreamInfo(charset="utf-8")
            parts.append(f"## {name}\n{_built_in('Csv').convert(cells, utf8).markdown}")
        return DocumentConverterResult("\n\n".join(parts))


def _sheets_as_csv(workbook: BinaryIO) -> Iterator[tuple[str, str]]:
    as_written = {"header": None, "dtype": object, "na_filter": False}
    for name, sheet in require("pandas", "files").read_excel(workbook, None, **as_written).items():
        csv.writer(rows := io.StringIO()).writerows(sheet.to_numpy())
        yield name, rows.getvalue()


class Converter:
    def __init__(
        self, most_bytes: int, most_members: int, cause: Callable[[Exception], str]
    ) -> None:
        """Takes a zip file's limits, and `cause`, which says why a member wasn't read."""
        self._cause, self._most_bytes, self._most_members = cause, most_bytes, most_members
        limits = markitdown.ArchiveLimits(
            max_total_bytes=most_bytes, max_entries=most_members, max_depth=_DEEPEST_ZIP
        )
        self._library = markitdown.MarkItDown(enable_builtins=False, archive_limits=limits)
        text = [_Decoded(_built_in(name)) for name in _TEXT]
        binary = [_built_in(name) for name in _BINARY]
        members: Any = self
        for converter in [converters.ZipConverter(markitdown=members), *text, *binary, _Sheets()]:
            self._library.register_converter(converter)

    def read(self, data: bytes, **hints: str | None) -> str:
        stream, info = io.BytesIO(data), StreamInfo(**hints)
        return self._library.convert_stream(stream, stream_info=info).markdown

    def parts(self, data: bytes, suffix: str) -> list[Part]:
        """Reads a document, or each sheet of a workbook."""
        if (plain := as_plain(data, suffix)) is not None:
            return plain
        if suffix in (".xlsx", ".xls"):
            sheets = _sheets_as_csv(io.BytesIO(data))
            return [Part(rows, ".csv", sheet=name) for name, rows in sheets]
        if suffix in DELIMITED:
            decoded = _Decoded(_built_in("PlainText")).convert(io.BytesIO(data), StreamInfo())
            return [Part(decoded.markdown.removeprefix("\ufeff"), suffix)]
        try:
            return [Part(self.read(data, extension=suffix or None) if data else "", suffix)]
        except markitdown.UnsupportedFormatException as error:
            return [Part("", problem=self._cause(error), is_unknown=True)]

    def members(self, data: bytes) -> Iterator[Part]:
        """Reads each file in a zip file, and in those within it, or notes why it can't."""
        pending, unpacked, count = [(data, "", 1)], 0, 0
        while pending:
            data, within, depth = pending.pop(0)
            archive = zipfile.ZipFile(io.BytesIO(data))
            for entry in archive.infolist():
                unpacked, count = unpacked + entry.file_size, count + 1
                if unpacked > self._most_bytes or count > self._most_members:
                    limit = f"{self._most_bytes:,} bytes or {self._most_members:,} files"
                    raise SwarmError(f"unpacked, it is past the limit of {limit}")
                steps = [s for s in entry.filename.replace("\\", "/").split("/") if s.strip(".")]
                if entry.is_dir() or any(map(is_clutter, steps)):
                    continue
                name = within + "/".join(steps)
                suffix = PurePosixPath(name).suffix.lower()
                try:
                    content = archive.read(entry)
                    if suffix != ".zip":
                        yield from (p._replace(member=name) for p in self.parts(content, suffix))
                    elif depth < _DEEPEST_ZIP and zipfile.ZipFile(io.BytesIO(content)):
                        pending.append((content, f"{name}/", depth + 1))
                    else:
                        raise SwarmError(f"it is past the limit of {_DEEPEST_ZIP} nested zip files")
                except Exception as error:
                    yield Part("", member=name, problem=self._cause(error))

    def convert_stream(self, **arguments: Any) -> DocumentConverterResult:
        """Reads a zip file's member, or notes why it can't. MarkItDown would drop it silently."""
        try:
            return self._library.convert_stream(**arguments)
        except (markitdown.UnsupportedFormatException, markitdown.FileConversionException) as error:
            return DocumentConverterResult(f"[not read: {self._cause(error)}]")

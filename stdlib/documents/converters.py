"""Sets up MarkItDown's converters, and replaces those that lose or garble what a file holds."""

import csv
import io
from collections.abc import Callable
from typing import Any, BinaryIO

import markitdown
from markitdown import DocumentConverter, DocumentConverterResult, StreamInfo, converters

from swarmlang import require

from . import detect_encoding

# Later ones are tried first. MarkItDown's full set would send audio to a web service.
_TEXT = ("PlainText", "Html", "Csv", "Ipynb")
_BINARY = ("Epub", "Docx", "Xlsx", "Xls", "Pptx", "Pdf")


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
        as_written = {"header": None, "dtype": object, "na_filter": False}
        sheets = require("pandas", "files").read_excel(file_stream, None, **as_written)
        parts = []
        for name, sheet in sheets.items():
            csv.writer(rows := io.StringIO()).writerows(sheet.to_numpy())
            cells, utf8 = io.BytesIO(rows.getvalue().encode()), StreamInfo(charset="utf-8")
            parts.append(f"## {name}\n{_built_in('Csv').convert(cells, utf8).markdown}")
        return DocumentConverterResult("\n\n".join(parts))


class Converter:
    def __init__(
        self, most_bytes: int, most_members: int, cause: Callable[[Exception], str]
    ) -> None:
        """Takes a zip file's limits, and `cause`, which says why a member wasn't read."""
        self._cause = cause
        limits = markitdown.ArchiveLimits(
            max_total_bytes=most_bytes, max_entries=most_members, max_depth=4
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

    def convert_stream(self, **arguments: Any) -> DocumentConverterResult:
        """Reads a zip file's member, or notes why it can't. MarkItDown would drop it silently."""
        try:
            return self._library.convert_stream(**arguments)
        except (markitdown.UnsupportedFormatException, markitdown.FileConversionException) as error:
            return DocumentConverterResult(f"[not read: {self._cause(error)}]")

"""Compiles one file as the editor has it, with its imports."""

import os
from collections.abc import Mapping
from functools import cached_property
from importlib import resources
from pathlib import Path

from swarmlang.api.loading import Learned, Loaded
from swarmlang.api.options import Options
from swarmlang.compiler.program import compile_file
from swarmlang.diagnostics import Span, SwarmError
from swarmlang.lsp.code_names import CodeNames
from swarmlang.lsp.names import Names
from swarmlang.lsp.symbols import Scopes, Use
from swarmlang.project.sources import DiskReader
from swarmlang.syntax.parser import reparse

Buffers = Mapping[str, str]
"""The text of the open files by path, with `\\n` for line ends."""


class BufferReader(DiskReader):
    def __init__(self, buffers: Buffers) -> None:
        super().__init__()
        self.buffers = buffers

    def read(self, path: str) -> str:
        text = self.buffers.get(path)
        # Some editors keep a byte-order mark in the buffer. As a space, it moves no column.
        return super().read(path) if text is None else _without_mark(text)


def _without_mark(text: str) -> str:
    return " " + text[1:] if text.startswith("\ufeff") else text


def is_library(file: str) -> bool:
    return file.startswith("<std.")


def path_of(file: str) -> str:
    """Returns the path on disk of a file that the compiler names."""
    if is_library(file):
        return os.path.normpath(str(resources.files("swarmlang.stdlib") / f"{file[5:-1]}.swarm"))
    return file


def covers(span: Span, place: Span) -> bool:
    """Tells whether a cursor is in a word, or at its end."""
    return span[:2] == place[:2] and span.column <= place.column <= span.column + span.length


class Analysis:
    def __init__(self, file: str, buffers: Buffers) -> None:
        self.file, self.reader = file, BufferReader(buffers)
        self.compilation = compile_file(file, self.reader, {}, reparse)
        self.semantic_index, self.sources = (
            self.compilation.semantic_index,
            self.compilation.sources,
        )
        self.root = self.semantic_index.modules[file]
        self.scopes = Scopes()

    @cached_property
    def uses(self) -> list[Use]:
        """Every name in the file and in what it imports, apart from the standard library."""
        uses: list[Use] = []
        for module in self.semantic_index.modules.values():
            if not module.library:
                names = Names(module, self.scopes)
                uses += names.uses + CodeNames(module, self.semantic_index, names.conditions).all()
        return uses

    def use_at(self, place: Span) -> Use | None:
        return next((use for use in self.uses if covers(use.span, place)), None)

    def learned(self, swarm: str) -> tuple[Loaded, Learned] | None:
        """Returns what a valid lock file holds, for real models or else for simulated ones."""
        for backend in ("real", "simulate") if self.compilation.program else ():
            loaded = Loaded(Path(self.file), self.compilation, Options(swarm, backend=backend))
            try:
                if learned := loaded.locked():
                    return loaded, learned
            except SwarmError:
                return None
        return None

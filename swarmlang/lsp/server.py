"""Speaks the protocol: translates each request, has its module answer, and translates back."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from swarmlang.api.formatting import format_text
from swarmlang.diagnostics import Span, SpecError, SwarmError
from swarmlang.ir.types import Type
from swarmlang.lsp import completion, hover, references
from swarmlang.lsp.analysis import Analysis
from swarmlang.lsp.diagnostics import Publisher
from swarmlang.lsp.documents import Documents, file_of
from swarmlang.lsp.symbols import Completion, Symbol

Icon = types.CompletionItemKind
_ICONS = {
    "import": Icon.Module, "module": Icon.Module, "let": Icon.Constant, "constant": Icon.Constant,
    "model": Icon.Value, "type": Icon.Struct, "op": Icon.Function, "function": Icon.Function,
    "agent": Icon.Class, "swarm": Icon.Class, "port": Icon.Field, "keyword": Icon.Keyword,
    "setting": Icon.Property,
}  # fmt: skip
_CODE = (".swarm", ".lock", ".py")
_WATCHED = "**/*.{swarm,lock,py,csv,tsv,txt,json,jsonl,ndjson,gz,xlsx,xlsm,parquet}"

# Whole texts are sent, since pygls applies partial changes by lines that are not the editor's.
server = LanguageServer("swarmlang", version("swarmlang"), types.TextDocumentSyncKind.Full)
publisher = Publisher(server)
_shut_down: list[bool] = []


def serve() -> int:
    """Serves until the editor leaves. Returns 0 only if the editor asked to shut down first."""
    gc.freeze()  # or a keystroke now and then waits for a search through all that is imported
    server.start_io()
    return 0 if _shut_down else 1


@server.feature(types.SHUTDOWN)
def shutdown(_: None) -> None:
    _shut_down.append(True)


@server.feature(types.INITIALIZED)
def watch_files(_: types.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    watching = workspace and workspace.did_change_watched_files
    if watching and watching.dynamic_registration:
        options = types.DidChangeWatchedFilesRegistrationOptions(
            [types.FileSystemWatcher(_WATCHED)]
        )
        wanted = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(types.RegistrationParams([wanted]))


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def edited(params: types.DidChangeTextDocumentParams) -> None:
    publisher.changed(file_of(params.text_document.uri))


def opened_saved_or_closed(params: Any) -> None:
    publisher.changed(file_of(params.text_document.uri), on_disk=True)


server.feature(types.TEXT_DOCUMENT_DID_OPEN)(opened_saved_or_closed)
server.feature(types.TEXT_DOCUMENT_DID_SAVE)(opened_saved_or_closed)
server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(opened_saved_or_closed)


@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def changed_on_disk(params: types.DidChangeWatchedFilesParams) -> None:
    for change in params.changes:
        # A job that is writing rows must not keep every open spec compiling.
        if change.uri.endswith(_CODE) or publisher.reads_labels:
            publisher.changed(file_of(change.uri), on_disk=True)


@contextmanager
def _request_context(params: Any) -> Iterator[tuple[Documents, Analysis, Span]]:
    documents = Documents(server.workspace)
    place = documents.place(params.text_document.uri, params.position)
    try:
        yield documents, publisher.analysis(place.file, documents), place
    except SwarmError as error:
        raise JsonRpcException(error.message, types.LSPErrorCodes.RequestFailed.value) from None


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def show_hover(params: types.HoverParams) -> types.Hover | None:
    with _request_context(params) as (documents, analysis, place):
        found = hover.hover(analysis, place)
        return types.Hover(_markdown(found[1]), documents.range(found[0])) if found else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def go_to_definition(params: types.DefinitionParams) -> list[types.Location]:
    with _request_context(params) as (documents, analysis, place):
        return [documents.location(span) for span in references.definitions(analysis, place)]


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
def complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    documents = Documents(server.workspace)
    place = documents.place(params.text_document.uri, params.position)
    completions, analysis = completion.complete(place, documents.buffers)
    return [_item(name, candidate, analysis) for name, candidate in completions.items()]


def _item(name: str, candidate: Completion, analysis: Analysis | None) -> types.CompletionItem:
    if isinstance(candidate, Type):
        return types.CompletionItem(name, kind=Icon.Variable, detail=str(candidate))
    if not isinstance(candidate, Symbol):
        return types.CompletionItem(name, kind=_ICONS[candidate])
    assert analysis
    documentation = hover.documentation(candidate, analysis.sources)
    return types.CompletionItem(
        name,
        kind=_ICONS.get(candidate.kind, Icon.Variable),
        detail=hover.heading(candidate, analysis.sources),
        documentation=_markdown(documentation) if documentation else None,
    )


def _related(analysis: Analysis) -> list[Analysis]:
    workspace = server.workspace
    roots = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri]
    folders = [Path(file_of(uri)) for uri in roots if uri]
    return references.related(analysis, folders or [Path(analysis.file).parent])


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def find_references(params: types.ReferenceParams) -> list[types.Location]:
    with _request_context(params) as (documents, analysis, place):
        if not (use := analysis.use_at(place)):
            return []
        left_out = [] if params.context.include_declaration else [s.span for s in use.symbols]
        found = references.references(use.symbols, _related(analysis))
        return [documents.location(use.span) for use in found if use.span not in left_out]


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
def prepare_rename(params: types.PrepareRenameParams) -> types.PrepareRenamePlaceholder:
    with _request_context(params) as (documents, analysis, place):
        use = references.renamable(analysis, place)
        return types.PrepareRenamePlaceholder(documents.range(use.span), use.text)


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename_symbol(params: types.RenameParams) -> types.WorkspaceEdit:
    with _request_context(params) as (documents, analysis, place):
        # An import may have changed on disk unannounced, and edits at stale places lose text.
        analysis = Analysis(analysis.file, documents.buffers)
        changes = defaultdict(list)
        for span, text in references.rename(_related(analysis), place, params.new_name):
            changes[documents.uri(span.file)].append(types.TextEdit(documents.range(span), text))
        return types.WorkspaceEdit(changes=dict(changes))


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def format_document(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    uri = params.text_document.uri
    text = server.workspace.get_text_document(uri).source
    try:
        formatted = format_text(text, file_of(uri))
    except SpecError:
        return []  # the diagnostics say why, and saving must not raise a dialog
    whole = Documents(server.workspace).whole(file_of(uri))
    return [] if formatted == text else [types.TextEdit(whole, formatted)]

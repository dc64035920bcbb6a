"""Defines the flags that commands share, and loads the spec with them."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click

from swarmlang.api.display import PLAIN_WIDTH, print_table
from swarmlang.diagnostics import UsageError, visible

if TYPE_CHECKING:
    from rich.console import RenderableType

    from swarmlang.api.spec import Spec

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


def say(text: str, err: bool = True) -> None:
    """Prints a message for a person, with any control characters in it as text."""
    click.echo(visible(text), err=err)


def print_result(text: str, stream: TextIO, nl: bool = True) -> None:
    """Prints a result: exactly to a file or a program, and as text to a terminal."""
    click.echo(visible(text) if stream.isatty() else text, stream, nl=nl, color=True)


def remember_debug(ctx: click.Context, _: click.Parameter, value: bool) -> None:
    if value:
        ctx.meta["debug"] = True


debug_option = click.option(
    "--debug", is_flag=True, expose_value=False, callback=remember_debug, help="Show tracebacks."
)


def assignments(words: tuple[str, ...], what: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in words:
        name, sign, value = word.partition("=")
        if not sign or not name.strip().isidentifier():
            raise UsageError(
                f"expected {what}, found `{word[:60]}`", "quote a value that has spaces"
            )
        if name.strip() in found:
            raise UsageError(f"`{name}` is given twice")
        found[name.strip()] = value
    return found


def _options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _pairs_option(flag: str, name: str, shape: str, about: str) -> Callable[[Any], Any]:
    return click.option(
        flag,
        name,
        multiple=True,
        metavar=shape,
        callback=lambda ctx, param, words: assignments(words, shape),
        help=about,
    )


spec_options = _options(
    _pairs_option("--set", "overrides", "NAME=VALUE", "Override a `let` or a model."),
    click.option(
        "--no-lock",
        "lock",
        is_flag=True,
        flag_value=False,
        default=True,
        help="Ignore the lock file.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    debug_option,
)
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."
)
job_options = _options(
    click.option("--swarm", metavar="NAME", help="Which swarm, where the file has several."),
    click.option("--seed", type=int, default=0, show_default=True, help="Decides draws and ties."),
    click.option(
        "--concurrency", type=int, default=32, show_default=True, help="Model calls in flight."
    ),
    _pairs_option(
        "--column",
        "columns",
        "NAME=HEADER",
        "Read an input or a label from the column with this header.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook in --data."),
    click.option("--encoding", metavar="NAME", help="Of --data, such as cp1252. UTF-8 by default."),
    click.option("--cache-dir", type=PATH, help="The cache's folder, in place of .swarm/."),
    click.option("--rerun-python", is_flag=True, help="Drop the cached results of Python ops."),
    click.option("--offline", is_flag=True, help="Use only what is in the cache."),
    click.option(
        "--backend",
        type=click.Choice(["real", "simulate"]),
        default="real",
        help="`simulate` replaces every model by a simulated one.",
    ),
    click.option("--max-calls", type=int, help="A hard limit on the job's model calls."),
    click.option("--max-usd", type=float, help="A hard limit on the job's cost."),
    click.option(
        "--max-calls-per-row",
        type=int,
        default=10_000,
        show_default=True,
        help="A row fails beyond this.",
    ),
    click.option(
        "--trace", type=PATH, metavar="OUT.jsonl", help="Record every node and model call there."
    ),
    click.option("--otel", is_flag=True, help="Send OpenTelemetry spans to the OTLP endpoint."),
    cluster_option,
    spec_options,
)


@dataclass
class CommandContext:
    """The loaded spec of a running command, and the ways to print its results."""

    spec: Spec
    as_json: bool
    stdout: TextIO
    note: Callable[[str], None]
    finish: Callable[[], None]
    """Takes the progress bars off the screen."""

    def print(self, text: str) -> None:
        self.finish()
        print_result(text, self.stdout)

    def show(self, as_json: Any, as_text: Callable[[], RenderableType]) -> None:
        if self.as_json:
            return self.print(json.dumps(as_json, indent=2, ensure_ascii=False))
        from rich.console import Console

        self.finish()
        width = None if self.stdout.isatty() else PLAIN_WIDTH
        console = Console(file=self.stdout, width=width, markup=False, emoji=False, highlight=False)
        return print_table(console, as_text())


@contextmanager
def job(
    file: Path, overrides: dict[str, str], as_json: bool, **options: Any
) -> Iterator[CommandContext]:
    """Loads the spec, and yields the command's context.

    What users' Python prints goes to stderr, so that stdout holds only results.
    """
    from swarmlang.api.spec import Spec, load
    from swarmlang.report.progress import TerminalProgress

    progress, stdout = TerminalProgress(), sys.stdout
    # An edit while the job runs must not reach its report.
    spec = Spec(load(file, set=overrides, progress=progress, **options).loaded)
    compilation = spec.loaded.compilation
    for warning in compilation.diagnostics:
        say(warning.render(compilation.sources) + "\n")
    try:
        with redirect_stdout(sys.stderr):
            yield CommandContext(spec, as_json, stdout, progress.note, progress.finish)
    finally:
        progress.finish()


def read_inputs(words: tuple[str, ...], spec: Spec) -> dict[str, str]:
    """Parses `name=value` words. `@path` stands for a file's text, and `-` for standard input.

    For a chat, text that is not JSON is one turn of the user's.
    """
    from swarmlang.project.sources import read_text
    from swarmlang.semantics.chats import chats_among

    files = {
        c.name
        for c in spec.loaded.swarm.inputs
        if c.type.kind != "list" and c.type.inner.kind == "file"
    }
    if len(words) == 1 and "=" not in words[0] and (declared := spec.loaded.swarm.inputs):
        hint = f"write {declared[0].name}={shlex.quote(words[0][:60])}"
        raise UsageError(f"expected name=value, found `{words[0][:60]}`", hint)
    inputs = assignments(words, "name=value")
    if list(inputs.values()).count("-") > 1:
        raise UsageError("only one input can come from standard input")
    for name, value in inputs.items():
        if name in files:
            inputs[name] = value.removeprefix("@")
        elif value == "-":
            inputs[name] = sys.stdin.read().removesuffix("\n")
        elif value.startswith("@@"):
            inputs[name] = value[1:]
        elif value.startswith("@"):
            inputs[name] = read_text(Path(value[1:]).expanduser()).removesuffix("\n")
    for chat in (column.name for column in chats_among(spec.loaded.swarm.inputs)):
        if chat in inputs and not inputs[chat].lstrip().startswith(("[", "{")):
            inputs[chat] = json.dumps([{"role": "user", "content": inputs[chat]}])
    return inputs

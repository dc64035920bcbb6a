"""The one Jinja environment, for prompts and for expressions."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes, pass_context, pass_eval_context
from jinja2.filters import sync_do_join
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from swarmlang.semantics.values import File, Inputs, seed_of, to_json

IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
MAX_INLINED_BYTES = 20_000_000
DRAW = "the draw"
"""The variable that seeds the `random` filter. Its space keeps it out of a template's reach."""

_images: ContextVar[list[File] | None] = ContextVar("images", default=None)


def show(value: Any) -> str:
    """How a value reads in a prompt."""
    if isinstance(value, str):
        return value
    if isinstance(value, Inputs):
        return "\n".join(f"{name}: {show(item)}" for name, item in value.items())
    if isinstance(value, File):
        return _show_file(value)
    if isinstance(value, dict | list | tuple):
        return to_json(defined(value))
    return str(value)


def _show_file(file: File) -> str:
    path = Path(file)
    if path.stat().st_size > MAX_INLINED_BYTES:
        raise ValueError(
            f"{file.name} is past the limit of {MAX_INLINED_BYTES:,} bytes in a prompt"
        )
    if file.suffix.lower() in IMAGE_TYPES:
        if (images := _images.get()) is not None and file not in images:
            images.append(file)
        return f"[image: {file.name}]"
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{file.name} is neither an image nor UTF-8 text") from None


def defined(value: Any) -> Any:
    """Raises where an undefined name hides in a value, as Jinja does only when it is printed."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            defined(item)
    return value


@pass_eval_context
def _join(context: Any, items: Iterable[Any], d: str = "", attribute: Any = None) -> str:
    if attribute is not None:
        items = (context.environment.getitem(item, attribute) for item in items)
    return sync_do_join(context, map(show, items), d)


@pass_context
def _random(context: Context, items: Sequence[Any]) -> Any:
    return random.Random(seed_of(context.get(DRAW), to_json(items))).choice(items)


class _Environment(ImmutableSandboxedEnvironment):
    def _generate(self, source: nodes.Template, *arguments: Any, **named: Any) -> str:
        """`a ~ b` prints its parts as `{{ a }}{{ b }}` does.

        Jinja offers this hook to subclasses.
        """
        for concat in list(source.find_all(nodes.Concat)):
            concat.nodes = [
                nodes.Filter(part, "string", [], [], None, None) for part in concat.nodes
            ]
        return super()._generate(source.set_environment(self), *arguments, **named)  # type: ignore[arg-type]

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A record's fields win over the methods of a dict, as in `invoice.items`."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def make_globals(self, d: Any) -> Any:
        """A plain dict is copied into each render several times faster than Jinja's ChainMap."""
        return {**self.globals, **(d or {})}


environment = _Environment(
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    finalize=show,
    optimized=False,
)
environment.filters.update(join=_join, string=show, random=_random)
environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "default": repr}
del environment.globals["lipsum"]  # it draws from the global generator, which no seed reaches

Variables = Mapping[str, Any]


@lru_cache(maxsize=4096)
def expression(code: str) -> Callable[[Variables], Any]:
    """Compiles a bare expression into a function of its variables."""
    compiled = environment.compile_expression(code, undefined_to_none=False)
    return lambda variables: defined(compiled(variables))


_template = lru_cache(maxsize=4096)(environment.from_string)


def render(source: str, variables: Variables, images: list[File]) -> str:
    """Renders a template, and adds to `images` those that it prints."""
    token = _images.set(images)
    try:
        return _template(source).render(variables)
    finally:
        _images.reset(token)

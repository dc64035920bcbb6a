"""How results show themselves under `print` and in a notebook."""

from __future__ import annotations

import html
import io
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from swarmlang.diagnostics import visible

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

PLAIN_WIDTH = 100


def print_table(console: Console, table: RenderableType) -> None:
    """Prints it with its own styles, and with any control characters in it as text."""
    from rich.segment import Segments

    parts = (part._replace(text=visible(part.text)) for part in console.render(table))
    console.print(Segments(parts), crop=False)


class Tabled(ABC):
    """A result that shows the table which its command prints."""

    @abstractmethod
    def __rich__(self) -> RenderableType: ...

    def __str__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        plain: dict[str, Any] = dict.fromkeys(
            ["markup", "emoji", "highlight", "force_jupyter", "force_terminal"], False
        )
        print_table(Console(file=text, width=PLAIN_WIDTH, **plain), self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self)}


class Drawing(str):
    """A graph's text. A notebook shows its picture."""

    svg: Callable[[], str]

    def _repr_svg_(self) -> str:
        return self.svg()


class Page(str):
    """An HTML page. A notebook shows it in a frame, so that its styles stay inside."""

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 600px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self)}"></iframe>'

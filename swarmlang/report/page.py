"""What all HTML pages share. A page needs no other file, and runs no script."""

import base64
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("swarmlang.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Picture(NamedTuple):
    title: str
    caption: str
    address: str


def picture(title: str, caption: str, drawn: "Figure | str") -> Picture:
    if not isinstance(drawn, str):
        from swarmlang.report.plotting import to_svg  # a page with no plot is spared Matplotlib

        drawn = to_svg(drawn)
    encoded = base64.b64encode(drawn.encode()).decode()
    return Picture(title, caption, f"data:image/svg+xml;base64,{encoded}")


def render_page(folder: str, **variables: Any) -> str:
    return _templates.get_template(f"{folder}/page.html.jinja").render(variables)

"""What all HTML pages share. A page needs no other file, and runs no script."""

import base64
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from swarmlang.report.canvas import to_svg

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


def picture(title: str, caption: str, drawn: Figure | str) -> Picture:
    svg = drawn if isinstance(drawn, str) else to_svg(drawn)
    encoded = base64.b64encode(svg.encode()).decode()
    return Picture(title, caption, f"data:image/svg+xml;base64,{encoded}")


def render_page(template: str, **variables: Any) -> str:
    return _templates.get_template(f"{template}.html.jinja").render(variables)

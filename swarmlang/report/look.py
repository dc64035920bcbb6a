"""The colours of pictures, and text that is fit to go in one."""

INK = "#1d2129"
BLUE = "#2b6cb0"
ORANGE = "#c05621"
GREY = "#8a8f98"
FADED = "#c4c8ce"


def printable(text: str, width: int = 48) -> str:
    """One short line, without the control characters that XML has no way to hold."""
    text = "".join(c if c.isprintable() else " " for c in text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"

"""Removes Markdown and LaTeX formatting from a reply, and keeps what it says."""

import re
import unicodedata

BOX_START, BOX_END = "⟦", "⟧"
"""These stand for every way of marking a final answer, such as `\\boxed{}` and `<answer>`."""

# Unicode's own compatibility form would also turn x² into x2, and 3½ into 31/2.
_PLAIN_CHARACTERS = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    | str.maketrans("。−‐‑⁄’", ".---/'")
    | dict.fromkeys(map(ord, "\u200b\ufeff\r"))
)
_BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}){0,200}+)\}"
_BOXED = rf"{BOX_START}\1{BOX_END}"

# Applied in order. Every repetition is bounded or can't overlap, so the time is linear.
_REWRITES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        (r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f])(?=\d{3}(?!\d))", ","),
        (r"^ {0,8}```\w{0,20}$|\\(?:left|right|displaystyle)\b|\\[()\[\]!]", ""),
        (r"\\(?:text|textbf|textit|mathrm|mathbf|mbox)\s?" + _BRACED, r" \1"),
        (r"\\([$%])", r"\1"),
        (r"\^\{?\\circ\}?", "°"),
        (r"\\approx", "≈"),
        (r"(?:[^\S\n]|\\[ ,;:])+", " "),
        (r" ?\n\s*", "\n"),
        (r"(?<![\d)])\*{2,3}|\*{2,3}(?![\d(])|`+", ""),
        (r"(?<![\w*)])([*_]{1,2})(?=\S)([^*_\n]{1,80})(?<=\S)\1(?![\w*])", r"\2"),
        (r"\\(?:boxed|fbox) ?" + _BRACED, _BOXED),
        (r"(?i:<(?:final_)?answer>)\s?([^<]{0,200}?)\s?</\w{1,12}>", _BOXED),
        (r"(?<=[\w:] )\[\[([^\[\],]{1,80})\]\]", _BOXED),
        (r"(?<![^\s])#### ?([-$\d][\d,.]{0,40})$", _BOXED),
        (r"^#{1,6} ", ""),
    ]
]


def plain_characters(text: str) -> str:
    """The text with one spelling for accents, full-width letters, hyphens and apostrophes."""
    if text.isascii():
        return text.replace("\r", "")
    return unicodedata.normalize("NFC", text).translate(_PLAIN_CHARACTERS)


def plain_text(text: str) -> str:
    """The text without formatting, with single spaces, and with no blank lines."""
    text = plain_characters(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()

"""Finds the numbers in a text, and their exact values.

A number has a value only if it is whole. The 5 in `5√3`, `9:45` or `12 500` is a part of something
else, so it is found, and has none.
"""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from swarmlang.answers.patterns import deferred

_NUMERAL = deferred(
    r"""
    (?P<sign> (?<![\w)%]) [-+–] )?
    (?P<currency> [$€£¥₹] \ ? (?P<inner_sign> - )? )?
    (?:
        (?: (?P<units> \d{1,9} ) \ ? )?
        (?: (?P<vulgar> [¼-¾⅐-⅞] )
          | \\[dt]?frac \{ (?P<top> -?\d{1,30} ) \} \{ (?P<bottom> \d{1,30} ) \}
          | (?<!\d) (?P<over> \d{1,30} ) \ ?/\ ? (?P<under> \d{1,30}+ ) (?![.,]\d)
        )
      | (?P<digits>
            (?: [1-9]\d{0,2} (?: ,\d{3} )++ (?!\d) | \d++ ) (?: \.\d++ )? | (?<![\w.]) \.\d++ )
        (?: (?: [eE] | \ ?(?: [x×*·] | \\times | \\cdot )\ ?10\^ )
            (?P<brace> \{ )? (?P<exponent> [-+]?\d{1,3} ) (?!\d) (?(brace) \} )
        )?
    )
    (?P<suffix> \ ?% | \ percent\b | \ out\ of\ \d++ )?
    """,
    re.VERBOSE,
)
_MOST_CHARACTERS = 400
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "k": 10**3, "K": 10**3}
_SCALES |= {"million": 10**6, "M": 10**6, "billion": 10**9, "B": 10**9, "trillion": 10**12}
_SCALE = deferred(rf" ?({'|'.join(_SCALES)})s?\b")
_RATING_SCALES = (5, 10, 100)

_IN_A_NAME = deferred(r"[A-Za-z](?:_|\^\{?)?\Z")
_NEGATIVE = deferred(r"(?i:\b(?:minus|negative)) \Z")
_JOINED_BEFORE = deferred(
    r"(?:\d[-–:,.' ]|[\d)] ?[-–x] ?\(?|[A-Za-z][-(]|[+*×·/÷^√±<>≤≥{] ?\(?|\\[a-z]+ ?|\d minus )\Z"
)
_JOINED_AFTER = deferred(
    r"[:,.' ]\d|[(π²³¹⁰-⁹万亿]| ?[-–+*×·/÷^x] ?[$(]?[\d\\]| ?[\\√^]| ?\+"
    r"| (?:pi|squared|cubed|factorial|and (?:a|one) (?:half|third|quarter)|halves|thirds"
    r"|quarters|fourths|fifths|tenths|lakhs?|crores?|mill?|mn|bn)\b"
)
_GLUED_UNIT = deferred(r"-?[A-Za-z]")

_ANY_TYPE = ("int", "float")


class Numeral(NamedTuple):
    """A number, and where it stands in a text."""

    start: int
    end: int
    value: Fraction | None
    clear_as: tuple[str, ...] = ()
    """The types as which it has only one meaning. As a `float`, 40% may be 40 or 0.4."""


def find_numerals(text: str) -> Iterator[Numeral]:
    """Finds each number in a text from `plain_text`. The 2 of CO2 is not one."""
    for match in _NUMERAL.finditer(text):
        start, end = match.span()
        before = text[max(0, start - 12) : start]
        if _IN_A_NAME.search(before) and not match["currency"]:
            continue
        value = _value_of(match)
        if value is None or _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(text, end):
            yield Numeral(start, end, None)
        elif scale := _SCALE.match(text, end):
            # Asked "how many millions?", a model writes 3 million and means 3.
            yield Numeral(start, scale.end(), value * _SCALES[scale[1]])
        elif _NEGATIVE.search(before):
            yield Numeral(start, end, -value)
        elif _GLUED_UNIT.match(text, end) or (match["currency"] and before.endswith("(")):
            yield Numeral(start, end, value)  # 5m, 2x, or an accountant's negative: ($5)
        else:
            yield Numeral(start, end, value, _clear_as(match, value))


def spell_number(text: str) -> str | None:
    """Returns a number's canonical spelling, or None if the text is not just a number."""
    match = _NUMERAL.fullmatch(text)
    # With a leading zero it is a code: 007 is not 7.
    if not match or re.match(r"0\d", match["digits"] or match["over"] or ""):
        return None
    if (value := _value_of(match)) is None:
        return None
    # A dollar sign is also how LaTeX marks any number.
    currency = (match["currency"] or "").strip("$ -")
    return f"{currency}{value}{(match['suffix'] or '').replace('percent', '%').strip()}"


def _value_of(match: re.Match[str]) -> Fraction | None:
    if len(match[0]) > _MOST_CHARACTERS:
        return None
    if match["digits"]:
        value = Fraction(f"{match['digits'].replace(',', '')}e{match['exponent'] or 0}")
    elif match["vulgar"]:
        value = Fraction(unicodedata.numeric(match["vulgar"])).limit_denominator(10)
    elif denominator := int(match["bottom"] or match["under"]):
        value = Fraction(int(match["top"] or match["over"]), denominator)
    else:
        return None
    if match["units"]:
        if not 0 < value < 1:
            return None
        value += int(match["units"])
    return -value if match["sign"] in ("-", "–") or match["inner_sign"] else value


def _clear_as(match: re.Match[str], value: Fraction) -> tuple[str, ...]:
    if match["under"]:
        # 8/10 and 4/4 are more likely marks than fractions.
        under = int(match["under"])
        is_mark = under in _RATING_SCALES or under != value.denominator or under == 1
        return () if is_mark or match["suffix"] else ("float",)
    return ("int",) if match["suffix"] else _ANY_TYPE

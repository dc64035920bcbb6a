"""Shortens conditions on a swarm's choices, and writes them out for people."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from swarmlang.ir.graph import Cases, Choice
from swarmlang.semantics.values import Value, shorten, to_json

Pairs = frozenset[tuple[str, int]]
"""One case, which holds where each of these choices has that option."""


def simplified(cases: Iterable[Pairs], sizes: Mapping[str, int]) -> Cases:
    """The same condition, without the choices whose every option leads to it.

    `sizes` has the number of options of each choice.
    """
    found, before = set(cases), None
    while found != before:
        before = set(found)
        for name in sorted({name for case in found for name, _ in case}):
            groups: dict[Pairs, list[Pairs]] = defaultdict(list)
            for case in found:
                if own := {pair for pair in case if pair[0] == name}:
                    groups[case - own].append(case)
            for rest, group in groups.items():
                if len(group) == sizes[name] or rest in found:
                    found.difference_update(group)
                    found.add(rest)
    return tuple(dict(pairs) for pairs in sorted(map(sorted, found)))


def in_words(cases: Cases, choices: Mapping[str, Choice]) -> str:
    """A condition by its options' values, so that their order in the spec counts for nothing."""
    said = (
        " and ".join(f"{name} = {to_json(choices[name].options[i])}" for name, i in case.items())
        for case in cases
    )
    return " or ".join(sorted(said))


def option_text(option: Value, width: int = 40) -> str:
    """An option on one short line. Text has no quotes, since it may name a model or a recipe."""
    text = shorten(option, width + 2)
    if isinstance(option, str) and option.strip():
        text = " ".join(option.split())
    return text if len(text) <= width + 2 else f"{text[: width - 1]}..."

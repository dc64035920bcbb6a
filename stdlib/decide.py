"""The Python behind `std.decide`."""

from collections import Counter
from typing import Any

from swarmlang import Context, answer_key


def majority(votes: list[Any], ctx: Context) -> Any:
    camps = _camps(votes)
    if not camps:
        return None
    most = max(map(len, camps.values()))
    # Sorted, so that a tie doesn't depend on who voted first.
    tied = sorted(key for key, camp in camps.items() if len(camp) == most)
    return _spokesman(camps[tied[0] if len(tied) == 1 else ctx.rng.choice(tied)])


def top_k(values: list[Any], k: int, by: str | None, ctx: Context) -> list[Any]:
    if k < 1:
        raise ValueError(f"`k` must be 1 or more, not {k}")
    camps = [camp for _, camp in sorted(_camps(values).items())]
    ctx.rng.shuffle(camps)  # the sort is stable, so this breaks its ties
    camps.sort(key=lambda camp: len(camp) if by is None else _field(camp[0], by), reverse=True)
    return [_spokesman(camp) for camp in camps[:k]]


def _field(value: Any, name: str) -> float:
    found = value.get(name) if isinstance(value, dict) else None
    if not isinstance(found, int | float):
        raise ValueError(f"`by` must name a field that holds a number, and `{name}` does not")
    return found


def _camps(votes: list[Any]) -> dict[str, list[Any]]:
    camps: dict[str, list[Any]] = {}
    for vote in votes:
        camps.setdefault(answer_key(vote), []).append(vote)
    return camps


def _spokesman(camp: list[Any]) -> Any:
    """The spelling that most of the camp used."""
    if isinstance(camp[0], str) and camp.count(camp[0]) * 2 < len(camp):
        return Counter(camp).most_common(1)[0][0]
    return camp[0]

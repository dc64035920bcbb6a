"""Chooses among candidates on the validation rows."""

from typing import NamedTuple

from swarmlang.diagnostics import SwarmError
from swarmlang.evaluate.summary import Summary
from swarmlang.ir.graph import Swarm
from swarmlang.ir.target import Target
from swarmlang.optimize.search import Candidate
from swarmlang.semantics.templates import expression

POINT = 0.01


class Judged(NamedTuple):
    candidate: Candidate
    validation: Summary
    allowed: bool
    """Whether it meets `subject_to`."""


def judge(candidate: Candidate, summary: Summary, target: Target) -> Judged:
    if target.subject_to is None:
        return Judged(candidate, summary, True)
    means = {
        "calls": summary.calls_per_row,
        "usd": summary.usd_per_row,
        "seconds": summary.seconds_per_row,
    }
    try:
        return Judged(candidate, summary, bool(expression(target.subject_to.code)(means)))
    except Exception as error:
        raise SwarmError(f"`subject_to` failed on {means}: {error}") from error


def best(judged: list[Judged], swarm: Swarm) -> Judged:
    """The cheapest within a point of the best, and the earliest of equals.

    Where none meets `subject_to` it is the cheapest of all, from which a later stage may get there.
    """
    allowed = [entry for entry in judged if entry.allowed]
    top = max((entry.validation.score for entry in allowed), default=0.0)
    floor = top - POINT * max(1.0, abs(top)) - 1e-12
    close = [entry for entry in allowed if entry.validation.score >= floor] or judged
    priced = all(entry.validation.usd_per_row is not None for entry in close)
    offered = {node.name: swarm.ops[node.op].models for node in swarm.nodes}

    def cost(entry: Judged) -> tuple[float, ...]:
        summary, overlay = entry.validation, entry.candidate.overlay
        # With no prices, `choose` lists models from cheap to dear.
        upgrades = sum(offered[n].index(t.model) for n, t in overlay.tunings.items() if t.model)
        usd = round(summary.usd_per_row or 0, 12) if priced else 0
        return usd, summary.calls_per_row, upgrades, summary.tokens_per_row, -summary.score

    return min(close, key=cost)


def frontier(judged: list[Judged]) -> list[Judged]:
    """The candidates that no other beats at the same cost or less, from cheap to dear."""
    priced = all(entry.validation.usd_per_row for entry in judged)

    def cost(entry: Judged) -> float:
        return (entry.validation.usd_per_row or 0) if priced else entry.validation.calls_per_row

    front: list[Judged] = []
    for entry in sorted(judged, key=lambda entry: (cost(entry), -entry.validation.score)):
        if not front or entry.validation.score > front[-1].validation.score:
            front.append(entry)
    return front

"""Expands the teams of a block into entrants: the named teams that are run and compared."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from swarmlang.ir.base import Frozen
from swarmlang.ir.simulation import (
    Adaptive,
    Arena,
    Independent,
    Racing,
    Recursive,
    Solo,
    Standard,
    Team,
)
from swarmlang.simulate.policies import halving_levels

Kind = Literal["solo", "standard", "recursive", "independent", "adaptive", "racing"]


@dataclass(frozen=True)
class Entrant:
    """One team that is run: its name, its kind and how its agents are organised."""

    name: str
    kind: Kind
    agents: int  # in all
    layers: int = 1
    parts: int = 1  # the DAGs that it explores
    levels: tuple[float, ...] = ()  # the scores at which it halves its parts

    @property
    def copies(self) -> int:
        """The number of parts that never affect each other, and so can be run one at a time."""
        return self.parts if self.kind == "independent" else 1


SOLO = Entrant("solo", "solo", 1)


def entrants_of(teams: Iterable[Team]) -> list[Entrant]:
    """Expands arenas, and lists each entrant once, in the order written."""
    return list({entrant.name: entrant for team in teams for entrant in _entrants(team)}.values())


def _entrants(team: Team) -> Iterator[Entrant]:
    if not isinstance(team, Arena):
        yield _entrant(team)
        return
    for size in range(team.agents, 1, -1):
        if team.agents % size == 0:
            for swarm in (Standard(agents=size), Recursive(agents=size, layers=team.layers)):
                yield _entrant(Independent(parts=team.agents // size, team=swarm))
    yield _entrant(Independent(parts=team.agents))


def _entrant(team: Solo | Standard | Recursive | Independent | Adaptive | Racing) -> Entrant:
    match team:
        case Solo():
            return SOLO
        case Standard():
            return Entrant(_name(team), "standard", team.agents)
        case Recursive():
            return Entrant(_name(team), "recursive", team.agents, team.layers)
        case Adaptive():
            levels = halving_levels(team.agents, team.keep, team.first_level, team.last_level)
            return Entrant(_name(team), "adaptive", team.agents, team.layers, team.agents, levels)
        case Racing():
            return Entrant(_name(team), "racing", team.agents, team.layers, team.agents)
        case Independent():
            part = _entrant(team.team)
            if team.parts == 1:
                return part
            name = f"pass@{team.parts}" + ("" if part is SOLO else f" {part.name}")
            agents = team.parts * part.agents
            return replace(part, name=name, kind="independent", agents=agents, parts=team.parts)


def _name(team: Standard | Recursive | Adaptive | Racing) -> str:
    changed = _changed_settings(team)
    return f"{team.kind}@{team.agents}" + (f" ({changed})" if changed else "")


def _changed_settings(team: Frozen) -> str:
    settings = team.model_dump(exclude={"agents"}, exclude_defaults=True)
    return ", ".join(f"{name} = {value}" for name, value in settings.items())

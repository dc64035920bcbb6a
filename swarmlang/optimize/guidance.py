"""Lets stages search where what they estimate is not the score itself.

That is so where the target is a figure over classes, for which rows score by `RowWeights`, and
where the score reads inner nodes, of which a table of answers knows nothing. Such an estimate may
find candidates, but it may neither choose among them nor be reported.
"""

from dataclasses import dataclass, replace

from swarmlang.ir.graph import Swarm
from swarmlang.optimize.budgeting import Effort, Outline
from swarmlang.optimize.study import Candidate, Stage, Study

MOST_SINGLE_AGENTS = 4


def guided(stages: list[Stage], study: Study) -> list[Stage]:
    """Returns the stages, of which none decides by an estimate that is not of the score."""
    is_exact = study.estimates_are_scores
    return [stage if is_exact or not stage.decides else _Proposing(stage) for stage in stages]


@dataclass
class _Proposing(Stage):
    """A stage that would decide, made to hand its whole frontier to the validation rows."""

    stage: Stage

    @property
    def name(self) -> str:
        return self.stage.name

    def applies(self, swarm: Swarm) -> bool:
        return self.stage.applies(swarm)

    def estimate(self, outline: Outline) -> Effort:
        return self.stage.estimate(outline)

    async def propose(self, study: Study, current: Candidate) -> list[Candidate]:
        reference = study.reference
        try:
            found = await self.stage.propose(study, current)
        finally:
            study.reference = reference  # the best single agent is for the score to tell
        proposals = [replace(candidate, survey=None) for candidate in found]
        for candidate in found:
            points = candidate.survey.frontier.points if candidate.survey else ()
            ranked = sorted((p for p in points if p.allowed), key=lambda point: -point.score)
            singles = [point for point in ranked if point.is_single][:MOST_SINGLE_AGENTS]
            proposals += [
                Candidate(point.name, point.overlay, candidate.odds)
                for point in ranked
                if point.overlay and (point in singles or not point.is_single)
            ]
        return proposals

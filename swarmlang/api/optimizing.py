"""Optimizes a swarm and writes its lock file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import RenderableType

from swarmlang.api.display import Tabled
from swarmlang.api.loading import Learned, Loaded, is_compiled
from swarmlang.api.rows import splits_for
from swarmlang.api.session import Session, scored_job
from swarmlang.api.teaching import about_labels, teacher_keys, teachers_of
from swarmlang.data.examples import Source
from swarmlang.data.splits import Splits
from swarmlang.diagnostics import BudgetError, LockError, UsageError, plural
from swarmlang.evaluate.evaluator import Evaluator
from swarmlang.evaluate.labels import check_labels
from swarmlang.evaluate.teachers import Labeller, Labelling, Teachers
from swarmlang.ir.overlay import Edge
from swarmlang.optimize import job
from swarmlang.optimize.edge_space import EdgeOdds, EdgeSpace
from swarmlang.optimize.labelling import label_splits, worth_labelling
from swarmlang.optimize.result import Optimization
from swarmlang.optimize.study import Candidate, Odds
from swarmlang.project.lock import EdgeLine, OtherEdges, Section, read_lock, write_section
from swarmlang.report.job import scores
from swarmlang.semantics.fingerprints import Fingerprint
from swarmlang.semantics.wiring import Wiring


@dataclass
class Optimized(Optimization, Tabled):
    """A finished optimization. Its lock file has been written, unless `written` is false."""

    wiring: Wiring = field(kw_only=True, repr=False, compare=False)
    labelling: Labelling | None = field(default=None, kw_only=True)

    def __rich__(self) -> RenderableType:
        return scores.optimization(self, self.wiring)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | teacher_keys(self.teacher, self.labelling)


async def optimize(loaded: Loaded, source: Source | None) -> Optimized:
    if is_compiled(loaded.path):
        raise UsageError(f"{loaded.path} is compiled", "optimize the spec, then compile it again")
    target, options, path = loaded.target, loaded.options, loaded.lock_to_write
    # A damaged file must not be found only after the calls are paid for.
    if loaded.swarm.name in read_lock(path) and not options.lock:
        options.progress.note(f"{path} is ignored, so a worse result may replace it")
    locked, is_stale, measured = None, False, loaded.fingerprint
    try:
        if options.lock and (learned := loaded.locked(path)):
            locked = Candidate("lock file", learned.overlay, _LockedOdds(learned))
    except LockError as error:
        is_stale = True
        options.progress.note(f"{error.message}; it will be replaced, unless the result is worse")
    splits = splits_for(loaded, target, source)
    if target.teachers:
        splits = worth_labelling(splits, target, source is not None, options.progress.note)
    examples = [*splits.train, *splits.validation, *splits.test]
    check_labels(loaded.swarm, target.score, examples, options.progress.note)
    async with scored_job(loaded, "optimize", splits.digest()) as session:
        if teachers := teachers_of(loaded, target, session.gateway.models):
            found, labelling = await _label_and_optimize(session, teachers, splits, locked)
        else:
            evaluator = Evaluator(session.runner, session.gateway, target)
            found, labelling = await job.optimize(evaluator, splits, options.seed, locked), None
    result = Optimized(**vars(found), wiring=loaded.wiring, labelling=labelling)
    result.simulated, result.lock_file = loaded.is_simulated, str(path)
    if result.written:
        write_section(path, loaded.swarm.name, _section(loaded, result, measured))
        if rows := result.kept.overlay.shown_rows:
            result.notes.append(
                f"the lock file holds {plural(len(rows), 'training row')} as demonstrations"
            )
    elif is_stale:
        result.notes.append(f"{path} is still stale: delete it to run the spec as written")
    for note in [*result.notes, *scores.problems(result.test["optimized"])]:
        options.progress.note(note)
    return result


async def _label_and_optimize(
    session: Session, teachers: Teachers, splits: Splits, locked: Candidate | None
) -> tuple[Optimization, Labelling]:
    target, seed = session.loaded.target, session.loaded.options.seed
    runner = session.runner.for_graph(teachers.to_optimize())
    evaluator = Evaluator(runner, session.gateway, target)
    labeller = Labeller(teachers, evaluator, seed)
    splits = await label_splits(labeller, evaluator, splits, seed)
    about = about_labels(target, teachers.name, labeller.done)
    try:
        found = await job.optimize(evaluator, splits, seed, locked)
    except BudgetError as error:
        hint = f"{error.hint}. The limit also covers the labels, which are in the cache: {about}"
        raise BudgetError(error.message, hint) from error
    found.teacher = teachers.name
    found.notes.insert(0, about)
    return found, labeller.done


@dataclass
class _LockedOdds:
    learned: Learned

    def listed(self, kept: Sequence[Edge]) -> tuple[dict[Edge, float], int, float]:
        rest = self.learned.section and self.learned.section.other_edges
        listed = dict.fromkeys(kept, 0.5) | dict(self.learned.probabilities)
        return listed, rest.count if rest else 0, rest.mean_probability if rest else 0.0


def _section(loaded: Loaded, result: Optimization, measured: Fingerprint) -> Section:
    overlay = result.kept.overlay
    wiring = loaded.wiring.under(overlay.choices)
    odds: Odds | None = result.kept.odds
    if odds is None:
        odds = EdgeOdds(space := EdgeSpace(wiring), space.prior)
    listed, others, mean = odds.listed(overlay.edges)
    listed = {edge: chance for edge, chance in listed.items() if wiring.feed(edge)}
    kept = set(overlay.edges)
    lines = [
        EdgeLine(
            edge=wiring.edge_name(edge),
            probability=round(listed.get(edge, 0.5), 3),
            kept=edge in kept,
        )
        for edge in sorted(listed.keys() | kept)
    ]
    # Times are left out, since they differ from run to run.
    decimals = dict.fromkeys(("score", "interval"), result.scale.decimals + 2)
    decimals |= {"rows": 0, "calls_per_row": 4}
    decimals |= dict.fromkeys(("gain", "gain_interval"), decimals["score"])
    figures = result.figures().items()
    return Section(
        seed=loaded.options.seed,
        models=loaded.model_labels,
        data=result.data,
        simulated=result.simulated,
        held_out=result.held_out,
        improved=result.improved,
        agreement_with=result.teacher,
        test={
            name: {
                key: _rounded(found[key], places)
                for key, places in decimals.items()
                if key in found
            }
            for name, found in figures
        },
        choices=wiring.choices_in_use(),
        edges=tuple(lines),
        other_edges=OtherEdges(count=others, mean_probability=round(mean, 5)) if others else None,
        nodes=overlay.tunings,
        spec=measured,
    )


def _rounded(figure: Any, places: int) -> Any:
    if isinstance(figure, list):
        return [round(end, places) for end in figure]
    return round(figure, places)

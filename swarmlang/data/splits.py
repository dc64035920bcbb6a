"""Splits rows by a hash of their inputs: duplicates stay together, and new rows move no old one."""

from dataclasses import dataclass

from swarmlang.data.examples import Example, GivenRows, Reader
from swarmlang.diagnostics import DataError
from swarmlang.ir.target import Rows, Target
from swarmlang.semantics.values import digest, seed_of

SPLITS = ("train", "validation", "test", "all")


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    held_out: bool = True

    def digest(self) -> str:
        parts = (self.train, self.validation, self.test)
        return digest([[(e.row.key, e.labels) for e in part] for part in parts])


def _hold_out(
    examples: list[Example], share: float, purpose: str
) -> tuple[list[Example], list[Example]]:
    """Sets about `share` of the rows aside, and returns the rest and those.

    The hash is salted, since `limit` uses the plain one.
    """
    parts: tuple[list[Example], list[Example]] = ([], [])
    for example in examples:
        parts[seed_of(purpose, example.family) < share * 2**63].append(example)
    return parts


def rows_to_test(target: Target, reader: Reader) -> list[Example]:
    if target.test:
        return reader.load(target.test)
    if source := target.data or target.train:
        return _hold_out(reader.load(source), 0.2, "test")[1]
    raise DataError("the `optimize` block names no rows", 'add data = "rows.csv", or pass --data')


def every_row(target: Target, reader: Reader) -> list[Example]:
    """Returns the rows of all the block's sources. One that several hold counts as the first's."""
    examples: list[Example] = []
    for source in target_sources(target):
        examples += reader.load(source, without=_keys(examples))
    return examples or rows_to_test(target, reader)


def target_sources(target: Target) -> list[Rows]:
    return [rows for rows in (target.test, target.validation, target.data, target.train) if rows]


def split(target: Target, reader: Reader, given: GivenRows | None = None) -> Splits:
    """Splits rows into train, validation and test. `given` replaces the block's `data`/`train`."""
    learner, source = given or (reader, target.data or target.train)
    if source is None:
        hint = 'add data = "rows.csv", or pass --data'
        raise DataError("the `optimize` block names no rows to learn from", hint)
    held_out = not (
        target.test and isinstance(source, Rows) and target.test.source == source.source
    )
    if target.test:
        test = reader.load(target.test)
        train = learner.load(source, without=_keys(test) if held_out else ())
    else:
        train, test = _hold_out(learner.load(source), 0.2, "test")
    validation: list[Example] = []
    if target.validation:
        validation = reader.load(target.validation, without=_keys(test) if held_out else ())
        taken = _keys(validation)
        train = [example for example in train if example.family not in taken]
    elif target.selects:
        train, validation = _hold_out(train, 0.25, "validation")
    for name, rows in (("training", train), ("test", test), ("validation", validation)):
        if not rows and (name != "validation" or target.selects):
            sizes = f"{len(train)} to train, {len(validation)} to validate and {len(test)} to test"
            hint = "add rows; those that are also in `test` are not used for anything else"
            raise DataError(f"there are no {name} rows: the split gives {sizes}", hint)
    return Splits(train, validation, test, held_out)


def _keys(examples: list[Example]) -> set[str]:
    return {example.family for example in examples}

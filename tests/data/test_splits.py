import pytest

from swarmlang.api.rows import reader_for
from swarmlang.data.splits import split


@pytest.fixture
def splits(project):
    def splits(settings, **files):
        for name, numbers in files.items():
            project.rows(f"{name}.jsonl", [{"n": n} for n in numbers])
        graph = (
            "op Echo -> int { value = {{ input.n }} }\nswarm S { input n: "
            "int\n e = Echo()\n output e }"
        )
        loaded = project.load(
            f"{graph}\noptimize S {{ {settings}\n maximize = {{{{ 1 }}}} }}"
        ).loaded
        found = split(loaded.target, reader_for(loaded, loaded.target))
        return [
            [e.row.inputs["n"] for e in part]
            for part in (found.train, found.validation, found.test)
        ]

    return splits


def test_data_is_split_60_20_20_and_new_rows_move_no_old_one(splits):
    before = splits('data = "a.jsonl"', a=range(2000))
    after = splits('data = "a.jsonl"', a=[*range(3000, -1, -1), *range(100)])
    assert [len(part) / 2000 for part in before] == pytest.approx([0.6, 0.2, 0.2], abs=0.03)
    assert [{n for n in part if n < 2000} for part in after] == [set(part) for part in before]


def test_a_limit_takes_a_sample_that_still_splits_evenly(splits):
    train, validation, _ = splits(
        'train = rows("a.jsonl", limit = 400)\n test = "b.jsonl"', a=range(4000), b=[-1]
    )
    assert len(train) + len(validation) == 400 and 75 < len(validation) < 125
    assert max(train) > 3800


def test_test_rows_leave_the_other_splits_unless_the_source_is_the_same(splits):
    train, validation, _ = splits('train = "a.jsonl"\n test = "b.jsonl"', a=range(100), b=range(50))
    assert sorted(train + validation) == list(range(50, 100))
    train, validation, test = splits('train = "a.jsonl"\n test = "a.jsonl"\n validate = none')
    assert train == test and not validation

"""Runs `rows.jsonl` through `s.swarm` in one of three ways, and prints the CPU seconds it took."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import swarmlang

WAYS = ("run_all", "session.run", "spec.arun")
IN_FLIGHT = 64

Rows = list[dict[str, Any]]


async def by_callers(run: Callable[[dict[str, Any]], Awaitable[Any]], rows: Rows) -> list[Any]:
    """As many callers as a batch has rows in flight, each with one row at a time."""
    pending, results = enumerate(rows), {}

    async def caller() -> None:
        for number, row in pending:
            results[number] = await run(row)

    await asyncio.gather(*(caller() for _ in range(2 * IN_FLIGHT)))
    return [results[number] for number in range(len(rows))]


async def in_session(spec: swarmlang.Spec, rows: Rows) -> list[Any]:
    async with spec.open() as session:
        return await by_callers(session.run, rows)


def main(way: str) -> None:
    spec = swarmlang.load("s.swarm", concurrency=IN_FLIGHT)
    rows = [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]
    run: Callable[[Rows], list[Any]] = {
        "run_all": spec.run_all,
        "session.run": lambda rows: asyncio.run(in_session(spec, rows)),
        "spec.arun": lambda rows: asyncio.run(by_callers(spec.arun, rows)),
    }[way]
    run(rows[:1])  # so that imports don't count
    started = time.process_time()
    results = run(rows)
    print(time.process_time() - started)
    assert [result.output for result in results] == [row["n"] for row in rows]


if __name__ == "__main__":
    main(sys.argv[1])

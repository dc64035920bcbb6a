"""`work.Team` beside an ideal list schedule and LangGraph's `Send`, on DAGs that grow.

    pip install langgraph
    python -m benchmarks.teams.scheduling

A task is a sleep, so no model or server is involved.
"""

import asyncio
import operator
import os
import time
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Annotated, TypedDict

import swarmlang
from benchmarks.teams import jobs
from benchmarks.teams.jobs import FAMILIES, Job, Tasks, job_of, list_schedule

SPEC = Path(__file__).with_name("team.swarm")
TASKS, SEEDS, SIZES, MEAN_SECONDS = 240, 5, (4, 8, 16), 0.4

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"


@cache
def spec_for(agents: int) -> swarmlang.Spec:
    return swarmlang.load(SPEC, swarm="Sleeping", set={"agents": agents})


async def ours(job: Job, agents: int) -> float:
    tasks = Tasks(job)
    jobs.current.set(tasks)
    async with spec_for(agents).open() as session:
        started = time.perf_counter()
        assert len((await session.run(tasks=tasks.added[None])).output) == len(job.after)
        return time.perf_counter() - started


class State(TypedDict):
    known: Annotated[list[dict], operator.add]
    done: Annotated[list[str], operator.add]


async def langgraph(job: Job, agents: int) -> float:
    """An orchestrator sends every ready task to a worker, and hears back from all of them."""
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    tasks, free = Tasks(job), asyncio.Semaphore(agents)

    async def worker(task: dict) -> State:
        async with free:
            return {"known": await tasks.work(task["id"]), "done": [task["id"]]}

    async def orchestrator(state: State) -> None:
        pass

    async def dispatch(state: State) -> list[Send] | str:
        done = set(state["done"])
        ready = [t for t in state["known"] if t["id"] not in done and done.issuperset(t["after"])]
        return [Send("worker", task) for task in ready] or END

    builder = StateGraph(State).add_node(orchestrator).add_node(worker)
    builder.add_edge(START, "orchestrator").add_edge("worker", "orchestrator")
    graph = builder.add_conditional_edges("orchestrator", dispatch).compile()
    started = time.perf_counter()
    state = await graph.ainvoke({"known": tasks.added[None], "done": []}, {"recursion_limit": 9999})
    assert len(state["done"]) == len(job.after)
    return time.perf_counter() - started


async def staggered(
    run: Callable[[Job, int], Awaitable[float]], cases: list[tuple[Job, int]]
) -> list[float]:
    """The runs mostly sleep, so they share the clock. Each has a session of its own."""

    async def one(number: int, case: tuple[Job, int]) -> float:
        await asyncio.sleep(0.5 * number)
        return await run(*case)

    return await asyncio.gather(*(one(*numbered) for numbered in enumerate(cases)))


async def main() -> None:
    for agents in (*SIZES, 32):  # so that no timed run waits for an import or a compiler
        for run in (ours, langgraph):
            await run(job_of("chains", 5, 0, 0), agents)
    print(
        "| DAGs | agents | ideal, s | ours / ideal: mean, worst | LangGraph / ours: mean, least |"
    )
    for family in FAMILIES:
        cases = [(job_of(family, TASKS, MEAN_SECONDS, s), n) for n in SIZES for s in range(SEEDS)]
        own, theirs = await staggered(ours, cases), await staggered(langgraph, cases)
        for agents in SIZES:
            picked = [i for i, case in enumerate(cases) if case[1] == agents]
            ideal = {i: list_schedule(*cases[i]) for i in picked}
            over, lead = [own[i] / ideal[i] for i in picked], [theirs[i] / own[i] for i in picked]
            print(
                f"| {family} | {agents} | {fmean(ideal.values()):.1f} | {fmean(over):.2f}, "
                f"{max(over):.2f} | {fmean(lead):.2f}, {min(lead):.2f} |",
                flush=True,
            )
    for name, run in (("swarmlang", ours), ("LangGraph", langgraph)):
        for size in (1_000, 10_000):
            job, spent = job_of("search", size, 0, 0), []
            for _ in range(3 if run is ours or size < 10_000 else 1):
                started = time.process_time()
                await run(job, 32)
                spent.append((time.process_time() - started) / size * 1000)
            print(f"{name}, {size:,} tasks: {sorted(spent)[len(spent) // 2]:.3f} ms of CPU a task")
    print("load average:", os.getloadavg())


if __name__ == "__main__":
    asyncio.run(main())

"""The worker of `Sleeping`. The benchmark gives it its tasks."""

from benchmarks.teams import jobs


async def work(job: dict) -> dict:
    return {"result": "", "score": None, "spawn": await jobs.current.get().work(job["task"]["id"])}

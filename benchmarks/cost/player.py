"""A provider that plays a recording, and keeps its own bill. The prompt changes nothing."""

import json
from functools import cache
from pathlib import Path

from swarmlang import Provider, Reply, Request


@cache
def _replies(path: Path) -> dict[str, dict[str, list]]:
    return json.loads(path.read_text(encoding="utf-8"))


class Player(Provider):
    billed = 0.0

    async def complete(self, request: Request) -> Reply:
        recorded = _replies(self.folder / "replies.json")[request.messages[-1].text.strip()]
        answer, read, written = recorded[self.spec.name]
        self.billed += self.price(read, written)
        return Reply(answer or "", "stop" if answer else "cut off", read, written)

    async def close(self) -> None:
        with (self.folder / "bill.txt").open("a") as bill:
            print(self.billed, file=bill)

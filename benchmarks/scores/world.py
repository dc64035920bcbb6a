"""A mock task in which 85% of the rows are of one class, and mock agents of a stated recall."""

import random

from swarmlang import Provider, Reply, Request

SHARES = {"routine": 0.85, "refund": 0.10, "fraud": 0.05}


def rows(count: int, seed: int | str) -> list[dict[str, str]]:
    kinds = random.Random(seed).choices(list(SHARES), list(SHARES.values()), k=count)
    return [{"ticket": f"{seed} {n} {kind}", "kind": kind} for n, kind in enumerate(kinds)]


class Reader(Provider):
    """Is right with the chance `common` on the common class, and `rare` on the others.

    Two models of one node make their mistakes on the same rows, unless their `luck` differs.
    """

    async def complete(self, request: Request) -> Reply:
        kind = request.messages[-1].text.split()[-1]
        rng = random.Random(f"{request.draw}{self.spec.extra.get('luck', '')}")
        if rng.random() > self.spec.extra["common" if kind == "routine" else "rare"]:
            others = [other for other in SHARES if other != kind]
            kind = rng.choices(others, [SHARES[other] for other in others])[0]
        return Reply(kind, input_tokens=20, output_tokens=2)

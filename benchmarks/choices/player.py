"""A provider that plays a table. It is copied beside the spec, with the table as `table.npz`."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from swarmlang import Provider, Reply

USD_A_TOKEN = 1e-5


@cache
def _table(path: str) -> dict[str, Any]:
    return dict(np.load(Path(path)))


class Player(Provider):
    """Each role adds its option to what it heard. The last gives the cell's score, and is billed
    the whole cell, so that no search saves anything by sharing an earlier role's call.
    """

    async def complete(self, request: Any) -> Reply:
        extra: Any = self.spec.extra
        heard = [*request.messages[-1].text.split(), str(extra["option"])]
        table = _table(extra["table"])
        if len(heard) < table["scores"].ndim:
            return Reply(" ".join(heard), input_tokens=0, output_tokens=0)
        row, *options = map(int, heard)
        score, usd = table["scores"][*options, row], table["usd"][*options, row]
        return Reply(f"{score:.6f}", input_tokens=0, output_tokens=round(usd / USD_A_TOKEN))

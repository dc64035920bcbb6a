"""Finds how many parameters a local model has, without loading it or using the network."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path

_IN_NAME = re.compile(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([mb])(?![a-z\d])", re.IGNORECASE)
_LONGEST_HEADER = 100_000_000


def billions_of_parameters(source: str, revision: str | None) -> float | None:
    """Counts them in the weights' headers. Before a download, a name such as `X-1.7B` tells."""
    with suppress(ImportError, OSError, ValueError, KeyError, TypeError, AttributeError):
        folder = _folder(source, revision)
        if folder and (count := sum(map(_count, folder.glob("model*.safetensors")))):
            return count / 1e9
    if found := _IN_NAME.search(Path(source).name):
        experts, number, unit = found.groups()
        return int(experts or 1) * float(number) / (1 if unit in "bB" else 1000)
    return None


def _folder(source: str, revision: str | None) -> Path | None:
    if Path(source).is_dir():
        return Path(source)
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(source, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _count(path: Path) -> int:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        tensors = json.loads(file.read(min(length, _LONGEST_HEADER)))
    return sum(math.prod(entry["shape"]) for key, entry in tensors.items() if key != "__metadata__")

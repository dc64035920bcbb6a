"""Turns texts into vectors, with a sentence-embedding model inside this process."""

import json
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlang.diagnostics import SetupError
from swarmlang.process import stop_threads_spinning
from swarmlang.semantics.values import digest

Vectors = NDArray[np.float32]

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_KEPT_VECTORS = 50_000
_BATCH_TOKENS = 2048
_MOST_TOKENS = 512
_CHARACTERS_PER_TOKEN = 16
"""More than any real text has, so that a long one can be cut before it is tokenized."""
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]


def embed(texts: Sequence[str], model: str = DEFAULT_EMBEDDER, offline: bool = False) -> Vectors:
    """Returns a vector of length 1 for each text, so that a dot product is a cosine.

    `model` is a name on huggingface.co or a folder. It is loaded once, and is downloaded only if
    this machine lacks it and the job is not `offline`. It reads the start of a long text: 256
    tokens, for the default. The call blocks, and threads that call at once share batches.
    """
    return _embedders.setdefault(model, _Embedder(model)).embed(texts, offline)


class _Embedder:
    def __init__(self, name: str) -> None:
        self._name = name
        self._encoder: _Encoder | None = None
        self._loading, self._turn = threading.Lock(), threading.Lock()
        self._waiting: list[tuple[Sequence[str], list[Vectors]]] = []
        """Each caller's texts, and the list in which it expects their vectors."""
        self._known: OrderedDict[str, Vectors] = OrderedDict()

    def embed(self, texts: Sequence[str], offline: bool) -> Vectors:
        found: list[Vectors] = []
        with self._loading:
            self._encoder = encoder = self._encoder or _Encoder(self._name, offline)
        self._waiting.append((texts, found))
        # Whoever has the turn serves all who wait, so most callers find their work done.
        with self._turn:
            if not found:
                callers = self._waiting[:]
                del self._waiting[: len(callers)]
                self._serve(encoder, [*callers, (texts, found)])
        return found[0]

    def _serve(
        self, encoder: "_Encoder", callers: list[tuple[Sequence[str], list[Vectors]]]
    ) -> None:
        keys = {text: digest(text, 16) for texts, _ in callers for text in texts}
        new = [text for text, key in keys.items() if key not in self._known]
        self._known.update(zip(map(keys.__getitem__, new), encoder.encode(new), strict=True))
        for texts, found in callers:
            vectors = np.array([self._known[keys[text]] for text in texts], np.float32)
            found.append(vectors.reshape(len(texts), encoder.width))
        while len(self._known) > _KEPT_VECTORS:
            self._known.popitem(last=False)


_embedders: dict[str, _Embedder] = {}


class _Encoder:
    """A model in the layout of sentence-transformers, or a plain encoder, whose mean is taken."""

    def __init__(self, name: str, offline: bool) -> None:
        stop_threads_spinning()
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            folder = _folder_of(name, offline)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            self._model = transformers.AutoModel.from_pretrained(
                folder, trust_remote_code=False, dtype="float32"
            ).eval()
        except Exception as error:
            hint = "name a sentence-embedding model on huggingface.co, or a folder that holds one"
            cause = str(error).strip().partition("\n")[0]
            hint = "run it once without --offline" if offline else hint
            raise SetupError(f"can't load the embedder {name}: {cause}", hint) from error
        self.width: int = self._model.config.hidden_size
        most = min(_MOST_TOKENS, self._tokenizer.model_max_length)
        self._most = _settings(folder / "sentence_bert_config.json").get("max_seq_length") or most
        self._takes_first = _settings(folder / "1_Pooling/config.json").get(
            "pooling_mode_cls_token"
        )

    def encode(self, texts: list[str]) -> list[Vectors]:
        import torch

        if not texts:
            return []
        # The tokenizer refuses half of a surrogate pair, which JSON can hold.
        starts = [
            text[: self._most * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
            for text in texts
        ]
        tokens = self._tokenizer(starts, truncation=True, max_length=self._most)["input_ids"]
        order, found = sorted(range(len(texts)), key=lambda at: len(tokens[at])), {}
        while order:  # texts of like length go together, so that little is padding
            size = max(1, _BATCH_TOKENS // len(tokens[order[-1]]))
            batch, order[-size:] = order[-size:], []
            padded = self._tokenizer.pad({"input_ids": [tokens[at] for at in batch]}, True)
            inputs = {name: torch.tensor(rows) for name, rows in padded.items()}
            with torch.inference_mode():
                states = self._model(**inputs).last_hidden_state
            summed = (states * inputs["attention_mask"][..., None]).sum(dim=1)
            vectors = torch.nn.functional.normalize(states[:, 0] if self._takes_first else summed)
            found.update(zip(batch, vectors.numpy(), strict=True))
        return [found[at] for at in range(len(texts))]


def _folder_of(name: str, offline: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if isinstance(weights := try_to_load_from_cache(name, "model.safetensors"), str):
        return Path(weights).parent
    return Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=offline))


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}

"""Decodes several requests in one sequence, behind a prefix that is computed once.

The requests of a batch share their first tokens. Those come from the prefix cache, the rest of each
prompt is packed after them, and an attention mask lets each request see only the prefix and itself.
So nothing is padded and the prefix is never copied per request.
"""

import inspect
import re
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer

from swarmlang.contracts import Message, Reply, Request
from swarmlang.diagnostics import ModelError
from swarmlang.models.local_constraints import Constraint, Constraints, common_length
from swarmlang.models.local_tools import turn_schema
from swarmlang.semantics.values import seed_of

MAX_PACKED_TOKENS = 1024
PREFIX_CACHE_BYTES = 1 << 30
_SHARED = -1
_MARK = "\U0010fffd"

_Layers = list[tuple[torch.Tensor, torch.Tensor]]


@lru_cache(maxsize=2)
def load_engine(
    source: str, revision: str | None, device: str | None, dtype: str | None
) -> "Engine":
    """Kept between jobs, so that a notebook loads a model once."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    device = device or (accelerator.type if accelerator else "cpu")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            source, revision=revision, dtype=dtype or _default_dtype(device)
        ).to(device)
    except Exception as error:
        hint = "give the name of a chat model on huggingface.co, or a folder that holds one"
        raise ModelError(
            f"can't load {source}: {str(error).strip().splitlines()[0]}", hint
        ) from error
    if not tokenizer.chat_template:
        raise ModelError(f"{source} has no chat template", "use an instruction-tuned model")
    return Engine(model.eval(), tokenizer)


def _default_dtype(device: str) -> str:
    """The checkpoint's own, unless this is a processor that would have to emulate bfloat16."""
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "auto" if native or device != "cpu" else "float32"


@dataclass
class _Decoding:
    """One request, while its reply grows."""

    request: Request
    prompt: list[int]
    constraint: Constraint
    room: int
    generator: torch.Generator
    reply: list[int] = field(default_factory=list)
    fed: int = 0
    """How many of its tokens the model has seen."""

    @property
    def is_running(self) -> bool:
        return not self.constraint.done and len(self.reply) < self.room

    def choose(self, logits: torch.Tensor) -> None:
        logits = self.constraint.restrict(logits)
        if temperature := self.request.temperature:
            weights = ((logits - logits.max()) / temperature).softmax(-1)
            token = torch.multinomial(weights, 1, generator=self.generator)
        else:
            token = logits.argmax()
        self.reply += self.constraint.take(int(token))


class Engine:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        config = model.config.get_text_config()
        ends = model.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        ends = [token for token in dict.fromkeys(ends) if token is not None]
        self._constraints = Constraints(tokenizer, ends, config.vocab_size)
        self._context = (
            getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
        )
        controls = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        self._controls = re.compile("|".join(map(re.escape, [_MARK, *controls])))
        # Sliding windows and recurrent layers keep their own state, and take one request at a time.
        layers = DynamicCache(config=config).layers
        takes = inspect.signature(model.forward).parameters
        self._packs = all(type(layer) is DynamicLayer for layer in layers) and (
            {"position_ids", "logits_to_keep"} <= takes.keys()
        )
        self._prefixes: OrderedDict[object, tuple[list[int], _Layers]] = OrderedDict()
        self._lock = threading.Lock()

    def answer(self, requests: list[Request], stop: threading.Event) -> list[Reply]:
        with self._lock, torch.inference_mode():
            decodings = [self._begin(request) for request in requests]
            pending = [decoding for decoding in decodings if decoding.room > 0]
            while pending and not stop.is_set():
                if self._packs:
                    count = _how_many_fit(pending)
                    self._decode_packed(pending[:count], stop)
                else:
                    count = 1
                    self._decode_alone(pending[0], stop)
                pending = pending[count:]
            return [self._finish(decoding) for decoding in decodings]

    def encode(self, messages: tuple[Message, ...]) -> list[int]:
        """The prompt's tokens.

        Text that spells a control token, such as an end of turn, stays text.
        """
        quoted = [found for m in messages for found in self._controls.findall(m.text)]
        chat = [{"role": m.role, "content": self._controls.sub(_MARK, m.text)} for m in messages]
        text = self.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        tokens: list[int] = []
        for part, literal in zip(text.split(_MARK), [*quoted, ""], strict=True):
            tokens += self.tokenizer.encode(part, add_special_tokens=False)
            if literal:
                tokens += self.tokenizer.encode(
                    literal, add_special_tokens=False, split_special_tokens=True
                )
        return tokens

    def _begin(self, request: Request) -> _Decoding:
        prompt = self.encode(request.messages)
        room = min(request.max_tokens or self._context, self._context - len(prompt))
        generator = torch.Generator().manual_seed(seed_of(*request.draw))
        if request.tools:
            constraint = self._constraints.of_schema(turn_schema(request))
        else:
            constraint = self._constraints.new(request.reply_type)
        return _Decoding(request, prompt, constraint, room, generator)

    def _finish(self, decoding: _Decoding) -> Reply:
        read, written = len(decoding.prompt), len(decoding.reply)
        if decoding.room <= 0:
            return Reply("", "too long", read, 0, 0.0)
        text = self.tokenizer.decode(decoding.reply, clean_up_tokenization_spaces=False)
        return Reply(text, "stop" if decoding.constraint.done else "cut off", read, written, 0.0)

    def _decode_alone(self, decoding: _Decoding, stop: threading.Event) -> None:
        cache = DynamicCache(config=self.model.config)
        while decoding.is_running and not stop.is_set():
            tokens = (decoding.prompt + decoding.reply)[decoding.fed :]
            decoding.fed += len(tokens)
            output = self.model(self._tensor([tokens]), cache=cache, use_cache=True)
            decoding.choose(output.logits[0, -1].float().cpu())

    def _decode_packed(self, batch: list[_Decoding], stop: threading.Event) -> None:
        prefix = _shared_prefix(batch)
        cache, known = self._recall(prefix)
        for decoding in batch:
            decoding.fed = len(prefix)
        owners = [_SHARED] * len(prefix)
        tokens, positions = prefix[known:], list(range(known, len(prefix)))
        while (
            running := [(i, d) for i, d in enumerate(batch) if d.is_running]
        ) and not stop.is_set():
            last = []
            for owner, decoding in running:
                new = (decoding.prompt + decoding.reply)[decoding.fed :]
                tokens += new
                positions += range(decoding.fed, decoding.fed + len(new))
                owners += [owner] * len(new)
                decoding.fed += len(new)
                last.append(len(tokens) - 1)
            output = self.model(
                self._tensor([tokens]),
                position_ids=self._tensor([positions]),
                attention_mask=self._mask(owners, len(tokens)),
                cache=cache,
                use_cache=True,
                logits_to_keep=self._tensor(last),
            )
            for (_, decoding), logits in zip(running, output.logits[0].float().cpu(), strict=True):
                decoding.choose(logits)
            tokens, positions = [], []
        if known < len(prefix) and not stop.is_set():
            self._remember(batch[0].request.messages[:-1], prefix, cache)

    def _mask(self, owners: list[int], new: int) -> torch.Tensor:
        """A new token sees the earlier tokens of the prefix and of its own request."""
        keys, order = self._tensor(owners), torch.arange(len(owners), device=self.model.device)
        visible = ((keys == _SHARED) | (keys == keys[-new:, None])) & (order <= order[-new:, None])
        mask = torch.zeros(visible.shape, dtype=self.model.dtype, device=self.model.device)
        return mask.masked_fill(~visible, torch.finfo(mask.dtype).min)[None, None]

    def _recall(self, prefix: list[int]) -> tuple[DynamicCache, int]:
        """A cache that holds as much of `prefix` as has been computed, and how much that is."""
        cache = DynamicCache(config=self.model.config)
        lengths = {key: common_length([prefix, kept[0]]) for key, kept in self._prefixes.items()}
        known = max(lengths.values(), default=0)
        if known:
            self._prefixes.move_to_end(best := max(lengths, key=lengths.__getitem__))
            for index, (keys, values) in enumerate(self._prefixes[best][1]):
                cache.update(keys[:, :, :known], values[:, :, :known], index)
        return cache, known

    def _remember(self, head: object, prefix: list[int], cache: Any) -> None:
        size = len(prefix)
        layers = [
            (c.keys[:, :, :size].clone(), c.values[:, :, :size].clone()) for c in cache.layers
        ]
        self._prefixes.pop(head, None)
        self._prefixes[head] = (prefix, layers)
        per_token = sum(keys.nbytes + values.nbytes for keys, values in layers) / size
        while (
            per_token * sum(len(kept) for kept, _ in self._prefixes.values()) > PREFIX_CACHE_BYTES
        ):
            self._prefixes.popitem(last=False)

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self.model.device)


def _shared_prefix(batch: list[_Decoding]) -> list[int]:
    """Each request keeps at least one token of its own, whose logits start its reply."""
    prompts = [decoding.prompt[:-1] for decoding in batch]
    return prompts[0][: common_length(prompts)]


def _how_many_fit(pending: list[_Decoding]) -> int:
    """Packed tokens attend across the whole pack before masking, so a pack is kept short."""
    shared, total = len(_shared_prefix(pending)), 0
    for count, decoding in enumerate(pending):
        if (total := total + len(decoding.prompt) - shared) > MAX_PACKED_TOKENS:
            return max(1, count)
    return len(pending)

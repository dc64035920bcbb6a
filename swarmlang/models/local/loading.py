"""Loads a chat model from Hugging Face or from a folder."""

import torch
import transformers

from swarmlang.diagnostics import ModelError
from swarmlang.models.local.engine import Engine

KEPT_MODELS, KEPT_BYTES = 2, 8 << 30
"""The latest two models stay loaded, and earlier ones too while all their weights fit in this."""
_kept: dict[tuple[str | None, ...], Engine] = {}


def load_engine(source: str, revision: str | None, device: str | None, dtype: str | None) -> Engine:
    """Kept between jobs, so that a notebook loads a model once."""
    key = (source, revision, device, dtype)
    if (engine := _kept.pop(key, None)) is None:
        engine = _load(*key)
    _kept[key] = engine
    while len(_kept) > KEPT_MODELS and _kept_bytes() > KEPT_BYTES:
        del _kept[next(iter(_kept))]
    return engine


def _kept_bytes() -> int:
    return sum(engine.model.get_memory_footprint() for engine in _kept.values())


def _load(source: str, revision: str | None, device: str | None, dtype: str | None) -> Engine:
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
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"can't load {source}: {cause}", hint) from error
    if not tokenizer.chat_template:
        raise ModelError(f"{source} has no chat template", "use an instruction-tuned model")
    return Engine(model.eval(), tokenizer)


def _default_dtype(device: str) -> str:
    """The checkpoint's own, unless this is a processor that would have to emulate bfloat16."""
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "auto" if native or device != "cpu" else "float32"

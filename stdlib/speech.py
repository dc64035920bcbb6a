"""Turns a recording into text, with a Hugging Face speech model inside this process."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from swarmlang import SetupError, SwarmError, require

MAX_MINUTES = 30
_MAX_SAMPLES = MAX_MINUTES * 60 * 48_000 * 2
_one_at_a_time = threading.Lock()


def transcribe(path: Path, transcriber: str) -> str:
    with _one_at_a_time:
        return _transcribe(path, path.stat().st_mtime_ns, transcriber)


@lru_cache(maxsize=32)  # the agents of a swarm all open the same attachment
def _transcribe(path: Path, changed: int, transcriber: str) -> str:
    from scipy.signal import resample_poly

    sound, rate = _decode(path)
    if not sound.any():
        return ""  # Whisper makes words up for silence
    model = _load(transcriber)
    wanted = model.feature_extractor.sampling_rate
    # Whisper gets past its window of 30 seconds only by predicting timestamps.
    return str(model(resample_poly(sound, wanted, rate), return_timestamps=True)["text"]).strip()


def _decode(path: Path) -> tuple[Any, int]:
    """Reads a recording as one channel of samples, and returns them with their rate."""
    soundfile = require("soundfile", "files")
    try:
        with soundfile.SoundFile(path) as audio:
            too_long = audio.frames > MAX_MINUTES * 60 * audio.samplerate
            if too_long or audio.frames * audio.channels > _MAX_SAMPLES:
                limit = f"{MAX_MINUTES} minutes of stereo at 48 kHz"
                raise SwarmError(f"can't read {path.name}: it is past the limit of {limit}")
            return audio.read(dtype="float32", always_2d=True).mean(axis=1), audio.samplerate
    except soundfile.LibsndfileError as error:
        raise SwarmError(f"can't read {path.name} as audio: {error.error_string}") from None


@lru_cache(maxsize=1)
def _load(transcriber: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # Left unsaid, it would ask on standard input whether to run a model's own code.
        return transformers.pipeline(
            "automatic-speech-recognition", transcriber, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise SetupError(f"can't load the speech model {transcriber}: {cause}") from None

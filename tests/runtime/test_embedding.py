"""The embedder, on the real default model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from swarmlang import SetupError
from swarmlang.runtime.embedding import embed

pytestmark = pytest.mark.real_model


def test_texts_that_mean_the_same_are_near():
    money, refund, weather = embed(["I want my money back", "please refund me", "it may rain"])
    assert money @ money == pytest.approx(1, abs=1e-5)
    assert money @ refund > 0.5 > 0.2 > money @ weather


def test_each_of_many_threads_gets_its_own_vectors():
    texts = [f"order {number} is {'very ' * number}late" for number in range(40)]
    with ThreadPoolExecutor(20) as pool:
        alone = np.concatenate(list(pool.map(lambda text: embed([text]), texts)))
    # The tokenizer drops a space, so these are computed anew, in other batches.
    assert np.allclose(alone, embed([f"{text} " for text in texts]), atol=1e-5)


def test_odd_texts():
    assert embed([]).shape == (0, 384)
    assert np.isfinite(embed(["", "\ud83d", "word " * 1_000_000])).all()


def test_a_model_that_is_not_here_is_not_fetched_offline():
    with pytest.raises(SetupError, match="can't load the embedder nobody/nothing"):
        embed(["a"], "nobody/nothing", offline=True)

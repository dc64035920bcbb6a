"""Which local requests attend together."""

import pytest


def sizes(tokens_each):
    """The groups of 20 requests that share a prefix of 1,000 tokens."""
    pytest.importorskip("torch")
    from swarmlang.models.local.attention import grouped
    from swarmlang.models.local.kv_cache import Past

    first, pasts = Past(), [Past() for _ in range(20)]
    first.commit([0] * 1000)
    for past in pasts:
        past.start_as(first, 1000)
    return [len(group.members) for group in grouped((past, [1] * tokens_each) for past in pasts)]


def test_replies_read_a_shared_prefix_once():
    assert sizes(1) == [20]


def test_prompts_pay_to_ignore_only_a_few_others():
    assert sizes(20) == [4] * 5

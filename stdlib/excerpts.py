"""Keeps long text to a size that suits a prompt."""

from swarmlang import SwarmError


def cut(text: str, most: int) -> str:
    """Returns the start of `text`, with a mark that tells its reader how much is missing."""
    if most < 1:
        raise SwarmError(f"`max_characters` must be at least 1, not {most}")
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[cut: {len(text) - most:,} more characters]"

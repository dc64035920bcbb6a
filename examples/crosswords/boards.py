"""The rules of a 5x5 crossword. Slots 0 to 4 are its rows, and 5 to 9 its columns."""

from typing import Any

Board = dict[str, Any]
Guess = tuple[int, str, int]
"""A slot, a word, and how much the model trusts it."""

WEIGHTS = {"low": 1, "medium": 2, "high": 5, "certain": 10}
MOST_GUESSES = 12
BLANK = 10 * ["_____"]


def fill(board: Board, reply: list[dict[str, Any]], method: str) -> list[Board]:
    """The boards that follow from a model's guesses; the same board where none fits."""
    words, guesses = board["words"], _usable(reply, board)
    if method == "branch":
        filled = [_written(words, slot, word) for slot, word, _ in guesses]
    elif method == "greedy":
        for slot, word, _ in guesses:
            words = _written(words, slot, word) or words
        filled = [words]
    else:
        filled = [_best_subset(words, guesses)[1]]
    return [board | {"words": new, "passed": False} for new in filled or [words]]


def erase(board: Board, reply: list[int]) -> Board:
    whole = {slot: word for slot, word in enumerate(board["words"]) if "_" not in word}
    wrong = [slot for slot in whole if slot + 1 in reply]
    words = BLANK
    for slot in whole.keys() - wrong:
        words = _written(words, slot, whole[slot])
    rejected = board["rejected"] + [f"{slot + 1}. {whole[slot]}" for slot in wrong]
    return {"words": words, "rejected": rejected, "passed": len(whole) == 10 and not wrong}


def best_share(boards: list[Board], letters: list[str]) -> float:
    """The share of the ten words that are right, on the best board."""
    truth = _words_of(letters)
    rights = (sum(a == b for a, b in zip(board["words"], truth, strict=True)) for board in boards)
    return max(rights, default=0) / 10


def _usable(reply: list[dict[str, Any]], board: Board) -> list[Guess]:
    """The distinct guesses that add something and fit, the most trusted first."""
    weights: dict[tuple[int, str], int] = {}
    for guess in reply:
        slot, word = guess["clue"] - 1, guess["word"].strip().upper()
        if (
            0 <= slot < 10
            and len(word) == 5
            and word.isalpha()
            and f"{slot + 1}. {word}" not in board["rejected"]
            and _written(board["words"], slot, word) not in (None, board["words"])
        ):
            weights.setdefault((slot, word), WEIGHTS[guess["confidence"]])
    guesses = [(slot, word, weight) for (slot, word), weight in weights.items()]
    return sorted(guesses, key=lambda guess: -guess[2])[:MOST_GUESSES]


def _best_subset(words: list[str], guesses: list[Guess]) -> tuple[int, list[str]]:
    """Of all the sets of guesses that fit together, the one with the most trust."""
    if not guesses:
        return 0, words
    (slot, word, weight), *rest = guesses
    best = _best_subset(words, rest)
    if written := _written(words, slot, word):
        trust, filled = _best_subset(written, rest)
        if trust + weight >= best[0]:
            return trust + weight, filled
    return best


def _written(words: list[str], slot: int, word: str) -> list[str] | None:
    """The board's words with one more written in, or None where a letter clashes."""
    if any(old not in ("_", new) for old, new in zip(words[slot], word, strict=True)):
        return None
    letters = list("".join(words[:5]))
    cells = slice(5 * slot, 5 * slot + 5) if slot < 5 else slice(slot - 5, 25, 5)
    letters[cells] = word
    return _words_of(letters)


def _words_of(letters: list[str]) -> list[str]:
    grid = "".join(letters)
    return [grid[i : i + 5] for i in range(0, 25, 5)] + [grid[i::5] for i in range(5)]

"""Makes 400 small word problems with their answers."""

import random


def rows():
    rng = random.Random(0)
    for _ in range(400):
        crates, each, broken = rng.randint(12, 99), rng.randint(12, 99), rng.randint(3, 99)
        yield {
            "problem": f"A shop gets {crates} crates of {each} jars, and {broken} jars are broken. "
            "How many whole jars does it have?",
            "answer": crates * each - broken,
        }

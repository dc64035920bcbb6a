from pathlib import Path


def lower(letter):
    return letter.lower()


def record(answer):
    with Path("recorded.txt").open("a") as file:
        file.write(answer + "\n")
    return f"recorded: {answer}"

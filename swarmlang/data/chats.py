"""Takes the answer off the end of a chat, as fine-tuning files and logs have it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from swarmlang.data.records import Record
from swarmlang.semantics.coercion import MisfitError


@dataclass
class Answers:
    """Keeps the assistant's last turn from the swarm. It is the label where a row has no other."""

    chats: Sequence[str]
    """The columns of the inputs that are chats."""
    label: str | None
    read: Callable[[Any], list[dict[str, str]]]
    """Converts a cell as the row will be converted, so that no spelling keeps its answer."""
    note: Callable[[str], None]
    _has_noted: bool = False

    def taken_from(self, record: Record) -> Record:
        cells = dict(record.cells)
        for chat in self.chats:
            try:
                turns = self.read(cells.get(chat))
            except MisfitError:  # which is reported as the cell is converted
                continue
            answer = list[str]()
            while turns and turns[-1]["role"] == "assistant":
                answer.append(turns.pop()["content"])
            cells[chat], use = turns, "the swarm doesn't see it"
            if self.label and self.label not in cells:
                cells[self.label] = "\n\n".join(reversed(answer)) or None
                use = f"it is the label `{self.label}`, and {use}"
            if answer and not self._has_noted:
                self._has_noted = True
                self.note(f"where `{chat}` ends with the assistant's turn, {use}")
        return record._replace(cells=cells)

"""Which encoding a text is in, where that can be told without guessing."""

import codecs
from contextlib import suppress


def encoding(data: bytes, stated: str | None) -> str | None:
    """UTF-8 where the bytes are that, as others hardly ever are by chance, else the stated one."""
    if b"\0" not in data and b"\x1b$" not in data:  # UTF-16 and ISO-2022 can pass for it
        with suppress(UnicodeError):
            data.decode()
            return "utf-8"
    try:
        name = codecs.lookup(stated or "").name
    except LookupError:
        return None
    # Browsers read Latin-1 as its superset from Windows. ASCII has been ruled out above.
    return {"iso8859-1": "cp1252", "ascii": None}.get(name, name)

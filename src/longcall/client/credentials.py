"""Takes credentials out of a server's configuration, so that it can be saved, shown and compared."""

import re
from collections.abc import Sequence

from longcall.core.sensitive import names_a_secret

HIDDEN = "***"
_ALSO_SECRET = {"authorization", "proxy-authorization", "cookie", "auth", "key", "sig", "signature"}
_USER_INFO = re.compile(r"(?<=://)[^/?#\s]*@")
_HEADER = re.compile(r"([\w-]+):\s*(?!//)\S.*", re.DOTALL)
_ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]+)=([^&\s?]*)")


def is_credential(name: str) -> bool:
    """Whether a header, variable, option or query parameter of this name holds one."""
    name = name.lstrip("-")
    return name.lower() in _ALSO_SECRET or name.upper().endswith(("_KEY", "_PAT")) or names_a_secret(name)


def hide_in_text(text: str, nested: int = 0) -> str:
    """Covers `https://user:password@host`, `?token=…`, `NAME=value` and `Authorization: …`."""
    if (header := _HEADER.fullmatch(text)) and is_credential(header[1]):
        return f"{header[1]}: {HIDDEN}"
    name, equals, value = text.partition("=")
    if equals and nested < 3 and re.fullmatch(r"[\w.-]+", name):  # as in --env=TOKEN=...
        return f"{name}={HIDDEN if is_credential(name) else hide_in_text(value, nested + 1)}"
    text = _USER_INFO.sub(f"{HIDDEN}@", text)
    return _ASSIGNMENT.sub(lambda pair: f"{pair[1]}={HIDDEN}" if is_credential(pair[1]) else pair[0], text)


def hide_in_words(words: Sequence[str]) -> list[str]:
    """As `hide_in_text`, and the word after an option such as `--token` too."""
    return [
        HIDDEN if _takes_a_credential(before) and not word.startswith("--") else hide_in_text(word)
        for before, word in zip(["", *words], words, strict=False)
    ]


def _takes_a_credential(word: str) -> bool:
    return re.fullmatch(r"--?(?!-|no-)[\w-]+", word) is not None and is_credential(word)

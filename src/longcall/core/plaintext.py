"""Makes a server's text safe to print: it may fill the terminal with characters, and never steer it."""

import re
import unicodedata

_STEERING = re.compile(
    r"""
      (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                             # colours and cursor moves
    | (?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f]) [^\x07\x1b\x9c\n]* (?:\x07|\x1b\\|\x9c)  # titles, links, the clipboard
    | \x1b [(-+] [0-~]                                                # character sets
    | [\x00-\x08\x0b-\x1f\x7f-\x9f]
    | [\u202a-\u202e\u2066-\u2069]                                    # these reorder what is shown
    | [\ud800-\udfff]
    """,
    re.VERBOSE,
)
_SHOWN_AS_IS = "\n\t\u200c\u200d"  # emoji and several scripts need the joiners
_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")


def plain(text: object) -> str:
    return _STEERING.sub("", re.sub(r"\r\n?", "\n", str(text)))


def one_line(text: object) -> str:
    return " ".join(plain(text).split())


def visible(text: str) -> str:
    """Spells out what is invisible, steers a terminal or reorders text. Dropping it would hide what is approved."""
    return _NOT_PLAIN_ASCII.sub(_spelled, text.replace("\r\n", "\n"))


def _spelled(match: re.Match[str]) -> str:
    is_unseen = unicodedata.category(match[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp") and match[0] not in _SHOWN_AS_IS
    return ascii(match[0])[1:-1] if is_unseen else match[0]

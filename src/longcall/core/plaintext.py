"""Makes a server's text safe to print: it may fill the terminal with characters, and never steer it."""

import re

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


def plain(text: object) -> str:
    return _STEERING.sub("", re.sub(r"\r\n?", "\n", str(text)))


def one_line(text: object) -> str:
    return " ".join(plain(text).split())

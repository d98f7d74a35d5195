"""Looks over an address that a server wants a person to open. Nothing here fetches it."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rich.text import Text


@dataclass
class Link:
    shown: Text
    host: str | None = None  # None if the address must not be opened
    warnings: list[str] = field(default_factory=list)


def inspect_link(url: str) -> Link:
    # An odd character is spelt out and not dropped: the address shown has to be the whole one.
    link = Link(Text("".join(each if each.isprintable() else ascii(each)[1:-1] for each in url)))
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not url.lower().startswith(("http://", "https://")):
        link.warnings.append("Only http and https addresses are opened.")
    elif not host or not url.isprintable() or " " in url or "\\" in url or "%" in host:
        link.warnings.append("This address is malformed, so a browser might go elsewhere than it seems to.")
    else:
        link.host = host
        user, at, place = parts.netloc.rpartition("@")
        start = len(f"{parts.scheme}://{user}{at}")
        link.shown.stylize("bold reverse", start, start + len(place))
        if at:
            link.warnings.append(f"What stands before the @ is not the host. The host is {host}.")
        if not host.isascii() or any(label.startswith("xn--") for label in host.split(".")):
            link.warnings.append(f"The host is in punycode{_other_spelling(host)}, and may imitate another.")
        if parts.scheme == "http" and host not in ("localhost", "127.0.0.1", "::1"):
            link.warnings.append("The connection is not encrypted.")
    return link


def _other_spelling(host: str) -> str:
    with suppress(UnicodeError):
        return f" ({host.encode().decode('idna') if host.isascii() else host.encode('idna').decode()})"
    return ""


def open_in_browser(url: str) -> None:
    """In a process of its own, since a browser may block, print, or take over the terminal."""
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
    subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)

"""A database's URL, and the parts of it that may be shown."""

import re
from urllib.parse import parse_qsl, unquote, urlencode

from longcall.core.errors import ConfigurationError
from longcall.core.settings import require_number

TIMEOUT_SECONDS = 10
_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[^\s@/?#:,\[\]]*)(?::[0-9]{1,5})?"
_URL = re.compile(
    rf"(?P<scheme>\w+://)(?P<login>[^@/?#:\[\]]*(?::(?P<password>[^@/?#\[\]]*))?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/(?P<path>[^@?#]*))?)(?:\?(?P<query>[^@#]*))?"
)


class Address:
    def __init__(self, url: str) -> None:
        # Checked here because a driver would take part of such a password for the host, and quote it in its error.
        if not (parts := _URL.fullmatch(url)):
            raise ConfigurationError(
                "The store's URL is not of the form SCHEME://USER:PASSWORD@HOST:PORT/DATABASE. "
                "In a password, write @ / ? # [ ] as %40 %2F %3F %23 %5B %5D."
            )
        self.location: str = parts["scheme"] + parts["place"]
        self.path: str = parts["path"] or ""
        self._start: str = parts["scheme"] + (parts["login"] or "") + parts["place"]
        self.options = dict(parse_qsl(parts["query"] or ""))
        typed = parts["password"] or ""
        others = [value for name, value in self.options.items() if "password" in name]
        self._passwords = sorted(filter(None, {typed, unquote(typed), *others}), key=len, reverse=True)
        text = self.options.pop("timeout_seconds", TIMEOUT_SECONDS)
        try:
            self.timeout_seconds = float(text)
        except ValueError:
            raise ConfigurationError(f"timeout_seconds in the store's URL must be a number, not {text!r}.") from None
        require_number("timeout_seconds", self.timeout_seconds)

    @property
    def for_driver(self) -> str:
        """The URL with the `options` that longcall has not taken for itself."""
        return f"{self._start}?{urlencode(self.options)}" if self.options else self._start

    def without_password(self, text: str) -> str:
        for password in self._passwords:
            text = text.replace(password, "***")
        return text

"""Spots a form that asks for a credential or payment data.

It reads words, not letters: what counts is the noun that a label ends on. `github_token` names a token, while
`max_tokens`, `token_limit` and `sort_key` name a count, a limit and an order.
"""

import re
from functools import lru_cache

from longcall.core.protocol import Json

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SECRET = re.compile(
    r"""(?:^|\ )(?:
        \w*(?:password|passwd|passphrase|passcode)s? | pass\ (?:word|phrase|code) | pwd | credentials? | creds
      | (?:db|database|user|admin|root|smtp|login)\ (?:pass|pw) | \w*secret | jwt | bearer | t?otp(?:\ code)?
      | (?:api|access|secret|private|ssh|signing|encryption|master|license|licence|auth|app|account|deploy
          |openai|anthropic|stripe|aws)\ ?keys?
      | (?:api|access|auth|bearer|refresh|session)\ ?tokens?
      | (?<!max\ )(?<!per\ )(?<!page\ )(?<!stop\ )(?<!next\ )(?<!eos\ )(?<!pad\ )(?<!design\ )token
      | (?:card|cc|routing|bank\ account)\ ?(?:number|num|no) | (?:credit|debit|payment)\ ?card | card\ expiry
      | cv[vc](?:\ 2)? | iban | pin(?:\ (?:code|number))? | (?:seed|recovery)\ phrase
      | (?:security|recovery|verification|mfa|2\ fa|one\ time)\ code
    )(?:\ (?:value|string|text|again|confirm|confirmation|repeat|input|here|below|\d+))*$""",
    re.VERBOSE,
)
# A label's noun comes before these: "token for the registry", "password (optional)".
_QUALIFIER = re.compile(r"\s(?:for|of|to|from|so|that|which|with|in|on|and|or)\s|[(),:;.?!\n]", re.IGNORECASE)
_REQUEST = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:enter|paste|type|provide|supply|give|what is|what's)\s+([^\n]{1,80})",
    re.IGNORECASE,
)


def names_a_secret(label: str) -> bool:
    """Whether a field name, title or phrase stands for a credential or payment data."""
    return _names_a_secret(label[:200])


@lru_cache(maxsize=1024)
def _names_a_secret(label: str) -> bool:
    phrase = _QUALIFIER.split(label.replace("_", " "), maxsplit=1)[0]
    return _SECRET.search(" ".join(_WORD.findall(phrase)).lower()) is not None


def secret_field(message: str, schema: Json) -> str | None:
    """The name of a field of this form that asks for a secret, if any."""
    fields = schema.get("properties", {})
    typed_in = {name: field for name, field in fields.items() if _is_typed_in(field)}
    for name, field in typed_in.items():
        description = str(field.get("description", ""))
        labels = (name, str(field.get("title", "")), description)
        if field.get("format") == "password" or any(map(names_a_secret, labels)) or _requests_one(description):
            return str(name)
    return next(iter(typed_in)) if typed_in and _requests_one(message) else None


def _is_typed_in(field: Json) -> bool:
    """A tick or a choice cannot carry a secret, whatever its label says."""
    return field.get("type") not in ("boolean", "array") and "enum" not in field and "oneOf" not in field


def _requests_one(text: str) -> bool:
    return any(names_a_secret(wanted) for wanted in _REQUEST.findall(text))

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
          |subscription|openai|anthropic|gemini|stripe|aws)\ ?keys?
      | (?:api|access|auth|bearer|refresh|session)\ ?tokens?
      | (?<!max\ )(?<!per\ )(?<!page\ )(?<!stop\ )(?<!next\ )(?<!eos\ )(?<!pad\ )(?<!design\ )
        (?<!continuation\ )(?<!pagination\ )token
      | (?:github|gitlab)\ pat | ^authorization | (?:session|auth)\ cookie | mnemonic
      | (?:card|cc|routing|bank\ account)\ ?(?:number|num|no) | (?:credit|debit|payment)\ ?card
      | card\ expir(?:y|ation)(?:\ date)?
      | cv[vc](?:\ 2)? | iban | (?<!gpio\ )pin(?:\ (?:code|number))? | (?:seed|recovery)\ phrase
      | (?:security|recovery|backup|verification|mfa|2\ fa|two\ factor|one\ time)\ code
    )(?:\ (?:value|string|text|again|confirm|confirmation|repeat|input|here|below|now|json|pem|header
        |prod|production|staging|dev|\d+))*$""",
    re.VERBOSE,
)
# A label's noun comes before these: "token for the registry", "password (optional)".
_QUALIFIER = re.compile(r"(?<!sign)(?<!log)\s(?:for|of|to|from|so|that|which|with|in|on)\s|[(),:;.?!\n]", re.IGNORECASE)
_EITHER = re.compile(r"\s(?:and|or)\s", re.IGNORECASE)
_REQUEST = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b"
    r"(?:enter|paste|type|input|confirm(?= your)|provide|supply|give|need|what is|what's)\s+([^\n]{1,80})",
    re.IGNORECASE,
)
# A request without a verb: "Password for db:", "Your API key, please", "A token is required".
_PROMPT = re.compile(r"^([^\n.]{1,60}?)(?::\s*$|,? please\W*$| is (?:required|needed))", re.IGNORECASE)


def names_a_secret(label: str) -> bool:
    """Whether a field name, title or phrase stands for a credential or payment data."""
    return _names_a_secret(label[:200])


@lru_cache(maxsize=1024)
def _names_a_secret(label: str) -> bool:
    phrase = _QUALIFIER.split(label.replace("_", " "), maxsplit=1)[0]
    return any(_SECRET.search(" ".join(_WORD.findall(part)).lower()) for part in _EITHER.split(phrase))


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
    return any(map(names_a_secret, _REQUEST.findall(text) + _PROMPT.findall(text)))

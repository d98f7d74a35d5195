import hashlib
import json

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*parts: object) -> str:
    """A short, stable fingerprint of JSON values, whatever the order of their keys."""
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()[:32]

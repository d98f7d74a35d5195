MAX_JSON_DEPTH = 180  # the SDK's parser stops at 200, and a reply wraps a result in a few levels


def is_too_deep(value: object) -> bool:
    """Whether a client could not be sent this JSON value."""
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [item for items in containers for item in items if isinstance(item, dict | list)]):
            return False
    return True

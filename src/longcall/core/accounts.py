import json


def account(issuer: str | None, subject: str | None, client_id: str | None) -> str:
    """One user is one account whichever client they use. Without a subject, the client is the account."""
    return json.dumps(["user", issuer, subject] if subject else ["client", issuer, client_id])

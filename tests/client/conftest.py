from tests.client.support import peer, plain, puppet

__all__ = ["peer", "plain", "puppet"]

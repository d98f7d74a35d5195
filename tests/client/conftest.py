from tests.client.support import guarded, peer, plain, puppet

__all__ = ["guarded", "peer", "plain", "puppet"]

"""A network of the test's own, in which nothing but loopback exists."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.skips import missing

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
SIOCSIFADDR = 0x8916
IFF_UP = 1
OWN_NETWORK = "/proc/thread-self/ns/net"

_private_networks: set[str] = set()


def in_private_network() -> bool:
    return os.readlink(OWN_NETWORK) in _private_networks


def add_address(address: str) -> None:
    """Gives the private network's one interface a second address, which is not a loopback one."""
    assert in_private_network()
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFADDR, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(address)))


@contextmanager
def private_network() -> Iterator[None]:
    """Moves this thread, and so every thread and process that it starts, into a new network namespace."""
    if sys.platform != "linux":
        missing("Linux, for a network namespace")
    libc = ctypes.CDLL(None, use_errno=True)  # os.unshare and os.setns need Python 3.12
    with open(OWN_NETWORK) as usual_network:
        # Going back takes a right too, so try that while it changes nothing.
        if libc.setns(usual_network.fileno(), CLONE_NEWNET) or libc.unshare(CLONE_NEWNET):
            missing(f"root, for a network namespace ({os.strerror(ctypes.get_errno())})")
        _private_networks.add(os.readlink(OWN_NETWORK))
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            assert libc.setns(usual_network.fileno(), CLONE_NEWNET) == 0

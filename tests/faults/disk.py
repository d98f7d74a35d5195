"""A file system that can be filled: a tmpfs that only this process and its children see, and that ends with them.

On a tmpfs fsync costs nothing. A kill loses the same as on a disk, where the page cache outlives it too, but strikes
less often between a write and its reply. So a run that does not fill the disk keeps its store on the real one.
"""

import ctypes
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNS = 0x20000
MS_REMOUNT, MS_REC, MS_PRIVATE = 0x20, 0x4000, 0x40000
MNT_DETACH = 2
MIB = 2**20
USUAL_BYTES = 4096 * MIB  # only what is written takes memory
BALLAST_BYTES = 32 * MIB


class CannotMount(Exception):
    def __str__(self) -> str:
        return f"The disk fault needs root on Linux, to mount a tmpfs ({self.args[0]}). Leave it out with --faults."


class Disk:
    """Make it before any thread or process that is to see it: this thread moves into a mount namespace for good."""

    def __enter__(self):
        if sys.platform != "linux":
            raise CannotMount(sys.platform)
        _call("unshare", CLONE_NEWNS)
        _call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)  # or the mount would show outside too
        self.folder = Path(tempfile.mkdtemp(prefix="longcall-disk-"))
        self._mount(USUAL_BYTES)
        return self

    def __exit__(self, *error) -> None:
        _call("umount2", bytes(self.folder), MNT_DETACH)
        self.folder.rmdir()

    @contextmanager
    def full(self) -> Iterator[None]:
        self._mount(shutil.disk_usage(self.folder).used + BALLAST_BYTES, MS_REMOUNT)
        try:
            self.top_up()
            yield
        finally:
            (self.folder / "ballast").unlink()
            self._mount(USUAL_BYTES, MS_REMOUNT)

    def top_up(self) -> None:
        """Takes all the room that is free."""
        with (self.folder / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(MIB))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def _mount(self, size: int, flags: int = 0) -> None:
        _call("mount", b"rig", bytes(self.folder), b"tmpfs", flags, f"size={size}".encode())


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise CannotMount(f"{name}: {os.strerror(ctypes.get_errno())}")

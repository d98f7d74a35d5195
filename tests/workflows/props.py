"""What the workflows under test do, in a form that a test can watch and hold up."""

import asyncio
import threading
import time

import pytest


def with_settings(**settings):
    return pytest.mark.parametrize("server", [settings], indirect=True, ids=["set"])


async def soon(check):
    deadline = time.monotonic() + 60
    while not check():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.002)


async def says(task, words):
    deadline = time.monotonic() + 60
    while words not in (await task.refresh()).message:
        assert time.monotonic() < deadline, task
        await asyncio.sleep(0.002)


def fail(message="broken"):
    raise ValueError(message)


class Effects(list):
    def step(self, flow, name, **options):
        """A step that adds its name to this list, and returns it."""

        async def effect():
            self.append(name)
            return name

        return flow.step(name, effect, **options)


class Gate:
    """Holds steps midway until the test opens it."""

    def __init__(self):
        self.arrivals = 0
        self._open = threading.Event()

    def open(self):
        self._open.set()

    async def hold(self):
        self.arrivals += 1
        await soon(self._open.is_set)

    def hold_thread(self):
        self.arrivals += 1
        self._open.wait(60)

    async def reached(self, times=1):
        await soon(lambda: self.arrivals >= times)

"""Runs blocking work off the event loop, so that a heavy batch or a kernel's first compile stalls nothing else."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

Result = TypeVar("Result")


class Workers:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(128, "scd")
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def run_in_turn(self, name: str, work: Callable[[], Result]) -> Result:
        """After earlier work on the same stream. Waiting here, a busy stream's requests hold no threads."""
        async with self._turns.setdefault(name, asyncio.Lock()):
            return await self.run(work)

    def close(self) -> None:
        self._threads.shutdown()

"""Compiles kernels in helper processes.

numba compiles under a lock that the first call of any other kernel also needs, and holds the GIL for most of that time.
"""

import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

from scd.jit import Kernel

_IDLE_SECONDS = 5  # kernels are wanted in bursts, and a helper takes a second to start

_idle: dict["_Helper", threading.Timer] = {}
_under_way: dict[str, threading.Lock] = {}


def compile_in_helpers() -> None:
    Kernel.prepare = _prepare


def _prepare(kernel: Kernel, signature: Any) -> None:
    if getattr(import_module(kernel.py_func.__module__), kernel.py_func.__name__, None) is not kernel:
        return  # a helper finds a kernel by its name
    name = kernel.cache.name(signature)
    with _under_way.setdefault(name, threading.Lock()):
        if signature in kernel.overloads or kernel.cache.get(signature):
            return
        # If a helper fails, numba compiles in this process, and reports any fault in the kernel.
        with suppress(OSError, EOFError, pickle.PickleError):
            if code := _Helper.at_hand().compile(kernel, signature).get(name):
                kernel.cache.hold(signature, code)


class _Helper:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    @classmethod
    def at_hand(cls) -> "_Helper":
        try:
            helper, retirement = _idle.popitem()
        except KeyError:
            return cls()
        retirement.cancel()
        return helper

    def compile(self, kernel: Kernel, signature: Any) -> dict[str, bytes]:
        """The code by its name in the cache, which is not ours if SCD was upgraded under a running server."""
        assert self._process.stdin and self._process.stdout
        pickle.dump((kernel.py_func.__module__, kernel.py_func.__name__, signature), self._process.stdin)
        self._process.stdin.flush()
        compiled: dict[str, bytes] = pickle.load(self._process.stdout)
        retirement = _idle[self] = threading.Timer(_IDLE_SECONDS, self._retire)
        retirement.daemon = True
        retirement.start()
        return compiled

    def _retire(self) -> None:
        if _idle.pop(self, None):
            self._process.communicate()


def _help() -> None:
    """Compile what comes on standard input, until the server closes it or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as replies:
        sys.stdout = sys.stderr
        while True:
            module, name, signature = pickle.load(sys.stdin.buffer)
            kernel = getattr(import_module(module), name)
            kernel.compile(signature)
            pickle.dump({kernel.cache.name(signature): kernel.cache.get(signature)}, replies)
            replies.flush()


if __name__ == "__main__":
    _help()

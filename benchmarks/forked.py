"""Servers forked from a process that has loaded all their code, and so restart many times sooner than `scd serve`."""

import multiprocessing
import time

from scd_server.process import free_port, is_listening
from scd_server.serve import serve

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["benchmarks.fault_streams", "scd_server.serve", "httpx", "pytest"])


class ForkedServer:
    def __init__(self, db):
        self.db, self._port = str(db), free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = _forks.Process(target=serve, args=["127.0.0.1", self._port, self.db, None, None, 384, "error"])
        self._process.start()
        while not is_listening(self._port):
            assert self._process.is_alive(), "the server did not start"
            time.sleep(0.01)

    def kill(self):
        self._process.kill()
        self._process.join()

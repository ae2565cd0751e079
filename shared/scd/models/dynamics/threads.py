"""Matrix products round differently on several threads, and training magnifies that."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_limited = threading.Lock()  # the limit is the whole process's
_libraries = cache(ThreadpoolController)


@contextmanager
def on_one_thread() -> Iterator[None]:
    with _limited, _libraries().limit(limits=1, user_api="blas"):
        yield

"""Clients, Gymnasium wrappers, agents and experiments for SCD."""

from importlib import import_module
from typing import TYPE_CHECKING

from scd.verdicts import FeedEvent

if TYPE_CHECKING:
    from scd_client.agents.memory import ContextMemory
    from scd_client.learners.base import Learner
    from scd_client.remote.asynchronous import AsyncClient, AsyncRemoteDetector
    from scd_client.remote.blocking import Client, RemoteDetector
    from scd_client.remote.connection import ServerError, Unavailable
    from scd_client.remote.feed import FeedPage
    from scd_client.remote.protocol import StreamInfo

__all__ = [
    "AsyncClient",
    "AsyncRemoteDetector",
    "Client",
    "ContextMemory",
    "FeedEvent",
    "FeedPage",
    "Learner",
    "RemoteDetector",
    "ServerError",
    "StreamInfo",
    "Unavailable",
]

_HOMES = {
    "AsyncClient": "remote.asynchronous",
    "AsyncRemoteDetector": "remote.asynchronous",
    "Client": "remote.blocking",
    "ContextMemory": "agents.memory",
    "FeedPage": "remote.feed",
    "Learner": "learners.base",
    "RemoteDetector": "remote.blocking",
    "ServerError": "remote.connection",
    "StreamInfo": "remote.protocol",
    "Unavailable": "remote.connection",
}


def __getattr__(name: str) -> object:
    # These load NumPy and httpx, which the command line's help does without.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Drops old steps on request. Events and contexts stay."""

from collections.abc import Iterator

from scd_server.errors import UnknownStream
from scd_server.store.records import Store, StreamRow, persist
from scd_server.streams.replay import Replay


def trim_streams(store: Store, names: list[str], keep: int) -> Iterator[tuple[str, int]]:
    """Trim the streams named, or all, to their last `keep` steps or a few more. Yields how many each one lost."""
    for name in names:
        if store.find(name) is None:
            raise UnknownStream(name)
    for row in store.deleted():
        store.sweep(row, deleted=True)
    for name in names or store.names():
        yield name, _trim(store, name, keep)


def _trim(store: Store, name: str, keep: int) -> int:
    def attempt() -> int:
        if (row := store.find(name)) is None:
            return 0
        cut = max(row.trimmed, _boundary(store, row, keep))
        if cut > row.trimmed:
            store.trim(row.id, cut, Replay(store, row, cut).run().to_bytes())
        store.sweep(row._replace(trimmed=cut))
        return cut - row.trimmed

    return persist(attempt)


def _boundary(store: Store, row: StreamRow, keep: int) -> int:
    # The last batch always stays, as its sender may have missed the reply and be about to send it again.
    return store.boundary(row.id, max(0, row.steps - max(keep, 1)))

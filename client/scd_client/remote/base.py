"""What the blocking and the asynchronous shell have in common."""

from scd.errors import ScdError
from scd.settings import Settings
from scd.steps.layout import Layout
from scd_client.remote.connection import DEFAULT_URL, Connection
from scd_client.remote.protocol import Stream


class BaseClient:
    def __init__(
        self, url: str = DEFAULT_URL, *, token: str | None = None, retry_for: float = 30.0, timeout: float = 120.0
    ) -> None:
        """A client of the server at `url`.

        token: left out, it is SCD_TOKEN or the text of the file that SCD_TOKEN_FILE names.
        retry_for: seconds to keep trying a server that has stopped answering.
        timeout: seconds to wait for one reply.
        """
        self._connection = Connection(url, token, retry_for, timeout)
        self._start()

    def _start(self) -> None:
        raise NotImplementedError

    @property
    def url(self) -> str:
        return self._connection.url

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"


class BaseRemoteDetector:
    """The properties ask nothing of the server: they stand as of this client's latest update."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    @property
    def name(self) -> str:
        return self._stream.name

    @property
    def settings(self) -> Settings:
        return self._opened().settings

    @property
    def layout(self) -> Layout | None:
        return self._opened().layout

    @property
    def steps(self) -> int:
        return self._opened().steps

    @property
    def context(self) -> int:
        return self._opened().context

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def _opened(self) -> Stream:
        if not self._stream.is_open:
            raise ScdError("this stream is not open yet; write `await client.stream(...)`")
        return self._stream

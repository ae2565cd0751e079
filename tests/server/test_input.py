import json
import socket
import sys

import pytest

from scd import Detector, InvalidInput, LimitExceeded
from scd_server import limits
from tests.server.support import JSON, client_of, error_of, post

BAD_COLUMNS = [
    {"actions": [1, float("nan")]},
    {"actions": [1, 2, float("-inf")]},
    {"actions": [1, 2.5]},
    {"actions": [1, 2**64 + 1]},
    {"actions": [1, -(2**63) - 1]},
    {"actions": [1, None]},
    {"actions": ["a", "\ud800"]},
    {"actions": ["a", "x" * 1001]},
    {"actions": [[1], [0] * 257]},
    {"actions": [[[1]]]},
    {"actions": "abc"},
    {"actions": [1], "terminated": [1, 0]},
    {"actions": [1], "terminated": ["yes"]},
    {"states": [1], "actions": [1], "next_states": [1]},
    {"rewards": [1]},
]


@pytest.mark.parametrize("columns", BAD_COLUMNS, ids=range(len(BAD_COLUMNS)))
def test_bad_steps_get_pythons_message_and_change_nothing(http, path, columns):
    detector = Detector()
    detector.update(0)
    with pytest.raises(InvalidInput) as raised:
        detector.update_many(**columns)
    refusal = (413, "limit_exceeded") if raised.type is LimitExceeded else (422, "invalid_input")
    post(http, path, 0, 1)

    error = error_of(http.post(f"{path}/steps", content=json.dumps(columns), headers=JSON), *refusal)

    assert (error["message"], error["field"], error["index"]) == (
        str(raised.value),
        raised.value.field,
        raised.value.index,
    )
    assert post(http, path, 1, 2).json()["steps"] == 2


@pytest.mark.parametrize(
    ("body", "status", "code", "field"),
    [
        (b'{"actions": [1', 400, "malformed_json", None),
        (b'{"actions": ["\xff"]}', 400, "malformed_json", None),
        (b"", 400, "malformed_json", None),
        (b"[1]", 422, "invalid_input", None),
        (b'{"states": [1e999]}', 422, "invalid_input", "states"),
        (b'{"actions": [1], "colour": null}', 422, "invalid_input", "colour"),
        (b'{"actions": [1], "\\ud800": 1}', 422, "invalid_input", "\\ud800"),
        (b'{"actions": [1], "offset": -1}', 422, "invalid_input", "offset"),
        (b'{"actions": [1], "offset": false}', 422, "invalid_input", "offset"),
        (b'{"actions": [1], "offset": NaN}', 422, "invalid_input", "offset"),
        (b'{"actions": [1], "writer": 7}', 422, "invalid_input", "writer"),
        (b'{"actions": [1], "stream_id": "7"}', 422, "invalid_input", "stream_id"),
    ],
)
def test_bad_bodies(http, path, body, status, code, field):
    assert error_of(http.post(f"{path}/steps", content=body, headers=JSON), status, code)["field"] == field


@pytest.mark.parametrize(
    ("method", "url", "status", "code", "field"),
    [
        ("GET", "/v1/streams?limit=1001", 422, "invalid_input", "limit"),
        ("GET", "/v1/streams?after=%00", 422, "invalid_input", "after"),
        ("GET", "/v1/streams/a/events?after=x", 422, "invalid_input", "after"),
        ("GET", "/v1/streams/a/events?since=1", 422, "invalid_input", "since"),
        ("POST", "/v1/detect?kind=continuous", 422, "invalid_input", "kind"),
        ("PUT", "/v1/streams/a%0Ab", 422, "invalid_input", "name"),
        ("PUT", "/v1/streams/%FF", 422, "invalid_input", "name"),
        ("PUT", "/v1/streams/%2E%2E", 422, "invalid_input", "name"),
        ("PUT", f"/v1/streams/{'n' * 201}", 413, "limit_exceeded", "name"),
        ("GET", "/v2", 404, "not_found", None),
        ("GET", "/dashboard/nothing.js", 404, "not_found", None),
        ("GET", "/v1/detect", 405, "method_not_allowed", None),
    ],
)
def test_bad_addresses(http, method, url, status, code, field):
    assert error_of(http.request(method, url), status, code)["field"] == field


@pytest.mark.parametrize(
    "settings", [{"kind": "vague"}, {"false_alarm_every": "1000"}, {"false_alarm_every": 9}, {"learner": 1}]
)
def test_bad_settings_get_pythons_message(http, path, settings):
    with pytest.raises(InvalidInput) as raised:
        Detector(**settings)

    for reply in (http.put(path, json=settings), http.post("/v1/detect", json={"actions": [1], **settings})):
        assert error_of(reply, 422, "invalid_input")["message"] == str(raised.value)


def test_punctuation_inside_symbols_is_not_nesting(http):
    symbols = ["[" * 50, '\\"{{{{{{{{{{', "\\", "[[[[[[[[[[,"]

    assert http.post("/v1/detect", json={"actions": symbols}).json()["steps"] == 4


def test_a_large_body_is_refused_before_it_is_sent(http):
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n")

        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process's memory")
def test_every_limit_holds_under_a_memory_cap(own_server):
    import resource

    def column(entry, count):
        return b'{"actions":[' + b",".join([entry] * count) + b"]}"

    size = limits.MAX_BODY_BYTES
    beyond = [
        ("size limit", iter([b" " * 2**20] * (size // 2**20 + 1))),
        ("nesting limit", b"[" * size),
        ("values", column(b"[]", size // 3 - 10)),
        ("steps in a batch", column(b"0", limits.MAX_BATCH_STEPS + 1)),
        ("steps in a batch", column(b"{}", limits.MAX_BODY_VALUES // 2 - 10)),
        ("steps in a batch", b'{"states":{"a":%b}}' % column(b"0", limits.MAX_BATCH_STEPS + 1)[11:-1]),
        ("256 channels", json.dumps({"states": [dict.fromkeys(map(str, range(256)), 0), *[{}] * 999_999]})),
        ("256 channels", json.dumps({"states": [*[None] * 999_999, [0] * 256]})),
        ("dimensions", column(column(b"0", 4_000_000)[11:-1], 1)),
        ("symbol length", column(b'"' + b"x" * (size - 100) + b'"', 1)),
    ]
    with client_of(own_server, headers=JSON) as http:
        post(http, "/v1/streams/s", 0, 1)
        resource.prlimit(own_server.process.pid, resource.RLIMIT_DATA, (2**30, 2**30))

        for named, body in beyond:
            assert named in error_of(http.post("/v1/streams/s/steps", content=body), 413, "limit_exceeded")["message"]
        http.post("/v1/streams/wide/steps", json={"states": {str(name): [0] for name in range(256)}})
        error_of(http.post("/v1/streams/wide/steps", json={"states": {"0": [0] * 10**6}}), 413, "limit_exceeded")
        largest = http.post("/v1/streams/s/steps", content=column(b"0", limits.MAX_BATCH_STEPS))

    assert largest.json()["steps"] == 1 + limits.MAX_BATCH_STEPS

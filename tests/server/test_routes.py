from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from urllib.parse import quote

import pytest

from scd import Detector
from tests.server.support import ACTIONS, embedded_events, error_of, post


@pytest.mark.parametrize("size", [37, 3600])
def test_replies_are_the_embedded_detectors(http, path, size):
    detector = Detector()
    for start in range(0, len(ACTIONS), size):
        expected = detector.update_many(actions=ACTIONS[start : start + size])
        assert post(http, path, start, start + size).json() == expected.to_dict()

    assert http.get(f"{path}/events").json() == {"events": embedded_events(), "next": None}
    assert http.get(f"{path}/contexts").json() == {"contexts": [asdict(info) for info in detector.contexts()]}
    assert http.get(f"{path}/scores").json() == asdict(detector.scores())
    stream = http.get(path).json()
    assert (stream["steps"], stream["context"], stream["events"]) == (3600, detector.context, len(detector.events()))
    assert stream["settings"] == asdict(detector.settings)


def test_a_resend_gets_the_first_reply_and_changes_nothing(http, path):
    first = post(http, path, 0, 1000)
    post(http, path, 1000, 2000)

    assert first.json()["events"]
    assert post(http, path, 0, 1000).content == first.content
    assert http.get(path).json()["steps"] == 2000


@pytest.mark.parametrize(("start", "stop"), [(11, 20), (0, 9), (0, 20), (4, 10), (0, 0)])
def test_a_gap_or_other_data_at_a_used_offset_is_a_conflict(http, path, start, stop):
    post(http, path, 0, 10)

    error = error_of(post(http, path, start, stop), 409, "offset_conflict")

    assert error["expected_offset"] == 10
    assert "expected offset is 10" in error["message"]
    assert post(http, path, 10, 20).json()["steps"] == 20


def test_another_writers_equal_batch_is_no_resend(http, path):
    batch = {"offset": 0, "actions": [1], "writer": "ann"}

    assert [http.post(f"{path}/steps", json=batch).json()["steps"] for _ in range(2)] == [1, 1]
    error_of(http.post(f"{path}/steps", json=batch | {"writer": "bob"}), 409, "offset_conflict")


@pytest.mark.parametrize("batch", [{"offset": 5, "actions": [1]}, {"actions": [1, 2.5]}, {"actions": [None]}])
def test_a_refused_first_batch_leaves_no_stream(http, path, batch):
    assert http.post(f"{path}/steps", json=batch).is_client_error
    error_of(http.get(path), 404, "unknown_stream")
    assert http.post(f"{path}/steps", json={"actions": ["a"]}).json()["steps"] == 1


def test_an_empty_batch_only_reports(http, path):
    assert post(http, path, 0, 0).json() == Detector().report().to_dict()
    last = post(http, path, 0, 700).json()

    assert post(http, path, 700, 700).json() == last | {"verdict": "no_change", "events": []}


def test_put_is_repeatable_and_refuses_other_settings(http, path):
    created = http.put(path, json={"false_alarm_every": 1e6})
    assert (created.status_code, created.json()["settings"]["false_alarm_every"]) == (201, 10**6)
    assert "left out" in error_of(http.put(path, json={"kind": "discrete"}), 409, "settings_conflict")["cause"]
    post(http, path, 0, 10)

    for same in ({}, {"false_alarm_every": 10**6, "kind": "discrete"}, {"kind": None}, None):
        assert http.put(path, json=same).status_code == 200
    assert error_of(http.put(path, json={"kind": "continuous"}), 409, "settings_conflict")["field"] == "kind"
    assert error_of(http.put(path, json={"threshold": 3}), 422, "invalid_input")["field"] == "threshold"
    assert http.get(path).json()["settings"]["false_alarm_every"] == 10**6


def test_events_come_in_pages(http, path):
    post(http, path, 0, len(ACTIONS))
    events, after = [], 0
    while after is not None:
        page = http.get(f"{path}/events", params={"after": after, "limit": 2}).json()
        assert 1 <= len(page["events"]) <= 2
        events, after = events + page["events"], page["next"]

    assert events == embedded_events()
    assert http.get(f"{path}/events", params={"after": 999}).json() == {"events": [], "next": None}


def test_streams_come_in_pages_by_name(http, path):
    for suffix in "cab":
        http.put(path + suffix)
    name = path.rpartition("/")[2]

    first = http.get("/v1/streams", params={"after": name, "limit": 2}).json()
    second = http.get("/v1/streams", params={"after": first["next"], "limit": 1}).json()

    assert [stream["name"] for stream in first["streams"] + second["streams"]] == [name + suffix for suffix in "abc"]


def test_a_deleted_stream_starts_afresh(http, path):
    old = post(http, path, 0, 1000) and http.get(path).json()

    assert http.delete(path).status_code == 204
    for gone in (http.delete(path), *(http.get(path + part) for part in ("", "/events", "/contexts", "/scores"))):
        error_of(gone, 404, "unknown_stream")
    assert http.post(f"{path}/steps", json={"actions": ["other"]}).json()["steps"] == 1
    assert http.get(path).json()["id"] != old["id"]
    assert http.get(f"{path}/events").json()["events"] == []


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "x/events", "100% ü?#&", "%2F", "../..", "'; --", "🤖" * 200])
def test_any_text_names_a_stream(http, name):
    path = f"/v1/streams/{quote(name, safe='')}"

    post(http, path, 0, 3)

    assert http.get(path).json()["name"] == name
    assert http.delete(path).status_code == 204


def test_detect_reports_and_stores_nothing(http):
    before = http.get("/v1/streams").json()

    report = http.post("/v1/detect", json={"actions": ACTIONS, "false_alarm_every": 1000}).json()

    assert report == Detector(false_alarm_every=1000).update_many(actions=ACTIONS).to_dict()
    assert http.get("/v1/streams").json() == before


def test_writers_that_share_a_stream_each_count_once(http, path):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: http.post(f"{path}/steps", json={"actions": [1]}).json()["steps"], range(80))

    assert sorted(replies) == list(range(1, 81))


def test_many_writers_of_small_batches_each_get_their_own_replies(http, path):
    def write(number):
        own, events, refusals = f"{path}-{number}", [], set()
        for start in range(0, 1300, 50):
            events += post(http, own, start, start + 50).json()["events"]
            if start % 400 == 0:
                assert post(http, own, start, start + 50).json()["steps"] == start + 50
                refusals |= {http.post(f"{own}/steps", json={"actions": bad}).status_code for bad in ([0.5], [None])}
        return events, refusals

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(write, range(12))) == [(embedded_events(ACTIONS[:1300]), {422})] * 12


def test_metrics_count_steps_and_name_no_stream(http, path):
    def steps():
        return next(
            float(line.split()[1]) for line in http.get("/metrics").iter_lines() if line.startswith("scd_steps_t")
        )

    before = steps()
    post(http, path, 0, 25)

    assert steps() == before + 25
    assert 'scd_request_seconds_count{route="append_steps",status="200"}' in http.get("/metrics").text
    assert path.rpartition("/")[2] not in http.get("/metrics").text


def test_a_request_for_another_id_is_refused_and_makes_no_stream(http, path):
    old = {"stream_id": http.put(path).json()["id"]}
    assert http.post(f"{path}/steps", json={"actions": [1], **old}).json()["steps"] == 1
    http.delete(path)
    error_of(http.post(f"{path}/steps", json={"actions": [1], **old}), 404, "unknown_stream")
    error_of(http.get(path), 404, "unknown_stream")
    post(http, path, 0, 1)

    error_of(http.post(f"{path}/steps", json={"actions": [1], **old}), 404, "unknown_stream")
    for part in ("", "/events", "/contexts", "/scores"):
        assert error_of(http.get(path + part, params=old), 404, "unknown_stream")["field"] == "stream_id"


def test_the_dashboard_may_load_nothing_from_elsewhere(http):
    page = http.get("/")

    assert page.headers["content-type"].startswith("text/html")
    assert "default-src 'self'" in page.headers["content-security-policy"]

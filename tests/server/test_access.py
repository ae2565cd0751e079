import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from scd import ScdError
from scd_server.process import ServerProcess
from scd_server.tokens import token_in
from tests.server.support import client_of, error_of


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example:8000"},
        {"Origin": "https://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_web_page_can_neither_read_nor_write(http, path, headers):
    error_of(http.get("/v1/streams", headers=headers), 403, "forbidden")
    error_of(http.post(f"{path}/steps", json={"actions": [1]}, headers=headers), 403, "forbidden")
    error_of(http.get(path), 404, "unknown_stream")


@pytest.mark.parametrize(
    "headers", [{}, {"Content-Type": "text/plain"}, {"Content-Type": "text/plain; application/json"}]
)
def test_a_form_cannot_post(http, path, headers):
    error_of(http.post(f"{path}/steps", content='{"actions": [1]}', headers=headers), 415, "unsupported_media_type")


@pytest.mark.parametrize("host", ["localhost:9", "127.0.0.1", "[::1]:8000"])
def test_the_servers_own_pages_can(http, host):
    assert http.get("/v1/streams", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_beyond_loopback_a_token_is_made_and_wanted_and_never_logged(tmp_path):
    env = {"SCD_HOST": "0.0.0.0", "HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    with ServerProcess(env=env) as server, client_of(server, headers={"Host": "scd.example"}) as http:
        (file,) = tmp_path.rglob("token")
        token = file.read_text().strip()
        routes = [(method, path) for path, item in http.get("/openapi.json").json()["paths"].items() for method in item]
        guarded = [(method, path.replace("{name}", "s")) for method, path in routes if path.startswith("/v1")]

        assert len(guarded) == 11
        for method, path in guarded:
            for offered in ("", "Bearer wrong", f"Basic {token}", f"Bearer {token[:-1]}"):
                error_of(http.request(method, path, headers={"Authorization": offered}), 401, "unauthorized")
        assert http.get("/%761/streams").status_code == 404
        assert http.put("/v1/streams/s", headers={"Authorization": f"Bearer {token}"}).status_code == 201
        assert http.get("/healthz").status_code == 200
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert str(file) in server.log()
        assert token not in server.log()


def test_servers_that_start_together_make_one_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(token_in, [tmp_path / "token"] * 8))) == 1


def test_an_empty_token_file_does_not_open_the_server(tmp_path):
    (tmp_path / "token").write_text("\n")

    with pytest.raises(ScdError, match="must hold a token"):
        token_in(tmp_path / "token")

"""PostgreSQL as it is deployed: with a standby, behind a pooler, in an old encoding."""

import os

import pytest

from scd import InvalidInput
from scd_server.process import ServerProcess, free_port
from scd_server.store.backup import back_up
from scd_server.store.database import Database
from scd_server.store.records import Store
from tests.postgres import PASSWORD, Postgres
from tests.programs import require, serving
from tests.server.support import ACTIONS, Replica, client_of, embedded_events, error_of, post, wait_until


def test_writes_find_the_primary_again_after_meeting_a_standby(tmp_path):
    require("initdb")
    with Postgres() as primary, Postgres(standby_of=primary) as standby:
        url = f"postgresql://scd:{PASSWORD}@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
        # The second stands for a proxy or a name in the DNS, which may lead to either server.
        with ServerProcess(url) as server, ServerProcess(f"{url}?target_session_attrs=any") as undiscerning:
            with client_of(server) as first, client_of(undiscerning) as second:
                post(first, "/v1/streams/s", 0, 500).raise_for_status()
                primary.crash()
                for http in (first, second):
                    error_of(post(http, "/v1/streams/s", 500, 700), 503, "unavailable")
                    error_of(http.get("/readyz"), 503, "unavailable")
                primary.start()
                for http in (first, second):
                    post(http, "/v1/streams/s", 500, 700).raise_for_status()
                    http.get("/readyz").raise_for_status()

                with Database(standby.url, read_only=True) as copy:
                    wait_until(lambda: (row := Store(copy).find("s")) and row.steps == 700)
                primary.crash()
                assert back_up(url, str(tmp_path / "from-the-standby.db")) == 1
                standby.promote()
                post(first, "/v1/streams/s", 700, len(ACTIONS)).raise_for_status()
                assert first.get("/v1/streams/s/events").json()["events"] == embedded_events()
            assert PASSWORD not in server.log()


def test_a_pooler_may_give_each_transaction_any_session(postgres, tmp_path):
    postgres.execute("CREATE DATABASE pooled")
    port = free_port()
    (settings := tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\npooled = host=127.0.0.1 port={postgres.port} user=scd password={PASSWORD}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    ordinary_user = ["--user=nobody"] if os.geteuid() == 0 else []
    url = f"postgresql://scd@127.0.0.1:{port}/pooled"
    with serving([require("pgbouncer"), "--quiet", *ordinary_user, settings], port):
        with Replica(url) as first, Replica(url) as second:
            for turn, start in enumerate(range(0, len(ACTIONS), 100)):
                (first, second)[turn % 2].send_actions("s", start, start + 100, size=100)

            assert first.all_events("s") == embedded_events()
            assert first.sql("SHOW lock_timeout") == [("15s",)]
            with first.database.read() as connection:
                assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "0", "a setting leaked"
        assert back_up(url, str(tmp_path / "backup.db")) == 1


def in_encoding(postgres, encoding):
    postgres.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    return Replica(f"postgresql://scd:{PASSWORD}@127.0.0.1:{postgres.port}/{encoding}")


def test_a_database_without_an_encoding_holds_any_name(postgres):
    with in_encoding(postgres, "sql_ascii") as replica:
        replica.send("空 🤖", actions=["ü"])

        assert [row.name for row in replica.service.page("", 10)[0]] == ["空 🤖"]


def test_a_name_that_the_encoding_lacks_is_refused(postgres):
    with in_encoding(postgres, "latin1") as replica:
        assert replica.send("ü", actions=["🤖"])["steps"] == 1
        with pytest.raises(InvalidInput, match="encoding"):
            replica.send("🤖", actions=[1])

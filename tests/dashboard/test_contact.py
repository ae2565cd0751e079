"""Signing in, and never showing what is stale as live."""

import subprocess
import sys

import psutil
from playwright.sync_api import expect

from benchmarks.forked import ForkedServer
from scd_client import Client
from scd_server.process import ServerProcess
from scd_server.store.backup import back_up
from tests.client.streams import cycles
from tests.dashboard.support import figure, poll, visit
from tests.server.support import Replica

TOKEN = "a-token-of-some-length"


def test_from_sign_in_through_the_first_program_to_a_hung_server(page):
    with ServerProcess(env={"SCD_TOKEN": TOKEN}) as server:
        page.clock.install()
        page.goto(server.url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("refused that token")).to_be_visible()
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_text("needs this server's token")).to_be_visible()
        assert TOKEN not in page.url

        subprocess.run([sys.executable, "-c", page.locator("#first-program").inner_text()], env=server.env, check=True)
        expect(page.locator("#name")).to_have_text("pump-1")
        expect(page.locator("#latest")).to_be_visible()
        expect(page.get_by_role("status")).to_have_text("Live")

        (process := psutil.Process(server.process.pid)).suspend()
        try:
            page.clock.run_for(5_000)
            expect(page.get_by_role("status")).to_have_text("Not live", timeout=5_000)
            expect(page.get_by_text("No answer from the server. This is how things stood at")).to_be_visible()
            expect(figure(page, "State")).to_have_text("Unknown")
            expect(figure(page, "Last step")).to_contain_text("at ")
        finally:
            process.resume()
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("#trouble")).to_be_hidden()


def test_a_restart_on_another_database_shows_none_of_the_old_events(page, tmp_path):
    first, restored, other = (str(tmp_path / name) for name in ("first.db", "restored.db", "other.db"))
    with Replica(first) as replica:
        replica.send("s", actions=cycles()[:300])
        back_up(first, restored)
        replica.send("s", actions=cycles()[300:])
    with Replica(restored) as replica:  # the same stream, which has since gone further and another way
        replica.send("s", actions=cycles()[:300] * 3 + cycles()[300:600])
    back_up(restored, other)
    with Replica(other) as replica:  # the same id, as release 0.1.0 gave them
        replica.sql("UPDATE streams SET created_at = created_at + 1")

    def restart_on(db):
        server.kill()
        poll(page)
        expect(page.get_by_role("status")).to_have_text("Not live")
        server.db = db
        server.start()
        poll(page)

    with ForkedServer(first) as server, Client(server.url) as client:
        visit(page, client, "s")
        expect(page.locator(".event .aside")).to_have_text(["step 600", "step 300"])
        restart_on(restored)
        expect(page.locator(".event .aside")).to_have_text(["step 1,200"])
        expect(page.locator("#notice")).to_be_hidden()
        restart_on(other)
        expect(page.locator("#notice")).to_contain_text("another stream of the same name")


def test_a_stream_that_is_deleted_and_made_again_is_announced(page, client, stream):
    client.stream(f"beside {stream.name}")
    stream.update_many(cycles())
    visit(page, client, stream.name)
    expect(page.locator(".event")).to_have_count(2)

    client.delete(stream.name)
    poll(page)
    expect(page.get_by_text(f'There is no stream named "{stream.name}"')).to_be_visible()
    client.stream(stream.name).update_many(cycles()[:300] * 4)
    poll(page)

    expect(page.locator("#notice")).to_contain_text("another stream of the same name")
    expect(page.locator("#events")).to_have_text("No change so far.")
    expect(page.locator("#chart .band")).to_have_text(["context 0"])
    page.get_by_text("Dismiss").click()
    expect(page.locator("#notice")).to_be_hidden()

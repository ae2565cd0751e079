"""Behind an nginx with default settings, under a path prefix; and what else differs between hosts."""

import asyncio
import mimetypes
import socket
from contextlib import closing

import httpx
import numpy as np
import pytest
from fastapi import FastAPI

from scd import Detector
from scd_client import Client
from scd_server.api.pages import add_pages
from scd_server.process import free_port
from scd_server.serve import bind
from tests.programs import nginx_command, require, serving


@pytest.fixture(scope="module")
def proxy_url(server_url, tmp_path_factory):
    port = free_port()
    location = f"location /scd/ {{ proxy_pass {server_url}/; proxy_set_header Host $http_host; }}"
    site = f"server {{ listen 127.0.0.1:{port}; {location} location / {{ return 404; }} }}"
    with serving(nginx_command(tmp_path_factory.mktemp("nginx"), site), port):
        yield f"http://127.0.0.1:{port}/scd"


@pytest.mark.parametrize("name", ["ALE/Breakout-v5", "proxied/events", "/a//b/", "a/../b", "50%2F ü?#"])
def test_the_client_reaches_the_stream_of_any_name(proxy_url, name):
    with Client(proxy_url) as client:
        stream = client.stream(name)
        stream.update(action=0)

        assert stream.report().steps == {stream.name: stream.steps for stream in client.streams()}[name] == 1
        client.delete(name)


def test_a_slash_that_the_proxy_decodes_stays_in_the_name(proxy_url, http):
    httpx.post(f"{proxy_url}/v1/streams/team%2Fproxied/steps", json={"actions": [1]}, trust_env=False)

    assert http.get("/v1/streams/team%2Fproxied").json()["steps"] == 1


def test_a_long_sequence_passes_the_default_size_limit(proxy_url):
    states = np.random.default_rng(0).normal(size=(20_000, 3))
    states[10_000:] += 5
    with Client(proxy_url) as client:
        report = client.detect(states=states)

    assert report.events
    assert report == Detector().update_many(states=states)


def test_the_pages_work_with_nothing_from_elsewhere(proxy_url):
    playwright, asked = pytest.importorskip("playwright.sync_api"), []
    with Client(proxy_url) as client, playwright.sync_playwright() as driver:
        client.stream("in//a/browser").update(action=0)
        page = driver.chromium.launch(executable_path=require("chromium"), args=["--disable-gpu"]).new_page()
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith(proxy_url), lambda route: route.abort())
        page.on("request", lambda request: asked.append(request.url))

        page.goto(f"{proxy_url}/docs")
        page.get_by_text("/readyz").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{proxy_url}/readyz") as reply:
            page.get_by_role("button", name="Execute").click()
        assert reply.value.ok

        page.goto(f"{proxy_url}/")
        with page.expect_response(lambda reply: "browser/scores" in reply.url) as reply:
            page.get_by_text("in//a/browser").first.click()
        assert reply.value.ok
        playwright.expect(page.locator(".lane .name")).to_have_text(["action", "Change score"], timeout=60_000)

    assert [url for url in asked if not url.startswith((proxy_url, "data:"))] == []


def test_scripts_are_served_as_scripts_whatever_the_system_says():
    mimetypes.add_type("text/plain", ".js")
    add_pages(app := FastAPI())

    async def media_type():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            return (await http.get("/dashboard/app.js")).headers["content-type"]

    assert asyncio.run(media_type()).startswith("text/javascript")


def test_replies_are_not_held_back_without_uvloop():
    async def no_delay():
        accepted = asyncio.Queue()
        listener = bind("127.0.0.1", 0)
        async with await asyncio.start_server(lambda _, writer: accepted.put_nowait(writer), sock=listener):
            with socket.create_connection(listener.getsockname()), closing(await accepted.get()) as writer:
                return writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    assert asyncio.run(no_delay())

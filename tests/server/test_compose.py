"""Runs docker-compose.yml's own commands and variables as local processes, as there may be no Docker engine.

Each volume becomes a folder, and each service's address a free loopback port.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from scd_server.process import free_port, is_listening
from tests.postgres import Postgres
from tests.programs import find, missing, nginx_command, require
from tests.server.support import ACTIONS, embedded_events, error_of, post

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
IMAGE_ENV = dict(re.findall(r"(SCD_\w+)=(\S+)", DOCKERFILE))
HEALTH_CHECK = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1])
PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


@pytest.fixture(scope="module")
def services():
    compose = [find("docker-compose")] if find("docker-compose") else [find("docker"), "compose"]
    if not compose[0] or subprocess.run([*compose, "version"], capture_output=True).returncode:
        missing("Docker Compose is not installed")
    config = subprocess.check_output([*compose, "--profile", "replicas", "config", "--format", "json"], cwd=ROOT)
    return json.loads(config)["services"]


class Containers(ExitStack):
    def __init__(self, services, folder):
        super().__init__()
        self.services, self.folder, self.processes = services, folder, {}
        self.ports = {name: free_port() for name in services}

    def local(self, name, text):
        """A service's command or variable, with its mounts and its neighbours' addresses made local."""
        for mount in self.services[name].get("volumes", []):
            if mount["type"] == "volume":
                (volume := self.folder / mount["source"]).mkdir(exist_ok=True)
                text = re.sub(rf"(?<![\w/-]){mount['target']}/", f"{volume}/", text)
        for other, port in self.ports.items():
            listens_on = 5432 if other == "postgres" else IMAGE_ENV["SCD_PORT"]
            text = text.replace(f"{other}:{listens_on}", f"127.0.0.1:{port}")
        return text.replace("$$", "$")

    def run(self, name, command=None):
        service = self.services[name]
        env = {key: self.local(name, value) for key, value in (IMAGE_ENV | service.get("environment", {})).items()}
        env = {key: value for key, value in os.environ.items() if not key.startswith("SCD_")} | env
        command = [self.local(name, word) for word in command or service["command"]]
        return self.spawn(command, env | {"PATH": PATH, "SCD_PORT": str(self.ports[name])})

    def spawn(self, command, env=None):
        process = self.enter_context(subprocess.Popen(command, env=env, cwd=self.folder))
        self.callback(process.terminate)
        return process

    def up(self, *names):
        self.processes |= {name: self.run(name) for name in names}

    def wait_until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert not any(process.poll() for process in self.processes.values()), "a service failed"
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def await_health(self, name):
        self.wait_until(lambda: is_listening(self.ports[name]))
        assert self.run(name, HEALTH_CHECK).wait() == 0

    def client(self, name):
        headers = {"Authorization": f"Bearer {(self.folder / 'token/token').read_text().strip()}"}
        url = f"http://127.0.0.1:{self.ports[name]}"
        return self.enter_context(httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False))


def test_ports_are_published_on_loopback_only_and_the_image_is_not_root(services):
    published = {
        name: [port["host_ip"] for port in item["ports"]] for name, item in services.items() if "ports" in item
    }

    assert published == {"server": ["127.0.0.1"], "nginx": ["127.0.0.1"]}
    assert re.findall("^USER (.*)", DOCKERFILE, re.MULTILINE) == ["scd"]


def test_the_images_kernels_fit_another_processor(tmp_path):
    env = os.environ | dict(re.findall(r"(NUMBA_\w+)=(\S+)", DOCKERFILE)) | {"NUMBA_CACHE_DIR": str(tmp_path)}
    program = (
        "import llvmlite.binding as llvm, sys; llvm.get_host_cpu_name = lambda: sys.argv[1];"
        "from scd_server.kernels import _start_numba as kernel; kernel(); print(len(kernel.stats.cache_hits))"
    )

    hits = [subprocess.check_output([sys.executable, "-c", program, name], env=env) for name in ("", "x86-64")]

    assert list(map(int, hits)) == [0, 1]


def test_the_default_services_run_a_server_and_two_agents(services, tmp_path):
    assert {name for name, item in services.items() if "profiles" not in item} == {
        "server",
        "grid-agent",
        "pendulum-agent",
    }
    with Containers(services, tmp_path) as containers:
        containers.up("server")
        containers.await_health("server")
        containers.up("grid-agent", "pendulum-agent")
        http = containers.client("server")

        def watched():
            layouts = [stream["layout"] for stream in http.get("/v1/streams").json()["streams"] if stream["steps"]]
            return sorted((layout["kind"], "states" in layout["columns"]) for layout in layouts)

        containers.wait_until(lambda: len(watched()) == 2)

        assert watched() == [("continuous", True), ("discrete", False)]
        error_of(http.get("/v1/streams", headers={"Authorization": ""}), 401, "unauthorized")
        assert (tmp_path / "data/scd.db").exists()


def test_the_replicas_profile_outlives_a_replica(services, tmp_path):
    require("initdb")
    with Containers(services, tmp_path) as containers:
        assert containers.run("password").wait() == 0
        password = Path(containers.local("postgres", services["postgres"]["environment"]["POSTGRES_PASSWORD_FILE"]))
        postgres = containers.enter_context(Postgres(password.read_text().strip()))
        postgres.execute(f"CREATE DATABASE {services['postgres']['environment']['POSTGRES_USER']}")
        containers.ports["postgres"] = postgres.port
        containers.up("replica-1", "replica-2")

        site = containers.local("nginx", Path(services["nginx"]["volumes"][0]["source"]).read_text())
        site = site.replace(
            f"listen {services['nginx']['ports'][0]['target']}", f"listen 127.0.0.1:{containers.ports['nginx']}"
        )
        containers.spawn(nginx_command(tmp_path, site))
        for name in ("replica-1", "replica-2", "nginx"):
            containers.await_health(name)

        http, paths = containers.client("nginx"), [f"/v1/streams/team%2F{number}" for number in range(20)]
        for path in paths:
            post(http, path, 0, 610).raise_for_status()
        assert all("scd_steps_total 0.0" not in containers.client(f"replica-{n}").get("/metrics").text for n in (1, 2))
        containers.processes["replica-1"].kill()
        containers.processes["replica-1"].wait()

        for path in paths:
            post(http, path, 610, len(ACTIONS)).raise_for_status()
            assert http.get(f"{path}/events").json()["events"] == embedded_events()

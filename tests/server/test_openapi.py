from dataclasses import fields

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from scd import Settings
from scd.steps import COLUMNS
from scd_server.process import ServerProcess
from tests.server.support import client_of

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def server():
    with ServerProcess() as server:
        yield server


def test_every_example_works_in_the_order_shown(server):
    tried = 0
    with client_of(server) as http:
        for path, operations in http.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                content = operation.get("requestBody", {"content": {}})["content"].get("application/json", {})
                for example in content.get("examples", {}).values():
                    http.request(method, path.format(name="example"), json=example["value"]).raise_for_status()
                    tried += 1

    assert tried >= 6


def test_every_column_and_setting_is_described(http):
    body = http.get("/openapi.json").json()["paths"]["/v1/detect"]["post"]["requestBody"]

    assert set(body["content"]["application/json"]["schema"]["properties"]) == {
        *COLUMNS,
        *(field.name for field in fields(Settings)),
    }


def test_generated_requests_get_documented_replies_and_no_5xx(server):
    api = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    for result in api.get_all_operations():
        operation = result.ok()
        cases = operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)

        @given(case=cases if "{" in operation.path or "detect" in operation.path else operation.as_strategy())
        @settings(max_examples=10, suppress_health_check=list(HealthCheck))
        def check(case):
            if "wait" in (case.query or {}):
                case.query["wait"] = 0
            case.call_and_validate(checks=CHECKS, timeout=120)

        check()

import json
from importlib.resources import files

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from starlette.testclient import TestClient

import nextmove
from nextmove.model.questions import FILL_HEADER, MAX_LEVELS, MAX_OPTIONS
from nextmove.serve import body
from nextmove.serve.app import create_app
from nextmove.serve.jev import openai_decisions
from nextmove.serve.jev import request as wire
from nextmove.serve.launch import request_body, running_server
from nextmove.serve.refusals import Overloaded, Refusal
from tests.conftest import QUESTIONS

pytestmark = pytest.mark.slow

DOCUMENT = json.loads(files("nextmove.serve").joinpath("jev/openapi.json").read_text())
SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
OPERATIONS = {each.ok().path: each.ok() for each in SCHEMA.get_all_operations()}
POSTS = [path for path, operation in OPERATIONS.items() if operation.method == "post"]
KEY = "test-key"
# Schemathesis would name an encoding without applying it.
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Encoding": "identity"}
CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
# The rules that the document can give only in words.
BEYOND_A_SCHEMA = ("matches no earlier call", "repeats an earlier choice", "empty in a predicate", "a noul needs")


@pytest.fixture(scope="module")
def server(folder):
    with running_server(folder, "--api-key", KEY) as running:
        yield running


def fuzz(server, path, mode, verify):
    # The aliases share a handler with the main path, so they need fewer examples.
    examples = 80 if path in ("/v1/systemone", "/v1/decisions") else 5

    @seed(0)
    @settings(
        max_examples=examples, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @given(OPERATIONS[path].as_strategy(generation_mode=mode))
    def run(case):
        verify(case.call_and_validate(base_url=server.url, headers=HEADERS, checks=[not_a_server_error, *CHECKS]))

    run()


def conforms(path, response):
    OPERATIONS[path].Case().validate_response(response, checks=CHECKS)


def test_the_document_is_valid_and_served(server):
    SCHEMA.validate()
    assert httpx.get(f"{server.url}/openapi.json").json() == DOCUMENT
    assert DOCUMENT["info"]["version"] == nextmove.__version__


def test_its_operations_are_the_apps_routes():
    routes = {(route.path, method) for route in create_app(None, None).routes for method in route.methods - {"HEAD"}}
    assert {(path, operation.method.upper()) for path, operation in OPERATIONS.items()} == routes
    assert DOCUMENT["paths"].keys() == OPERATIONS.keys()


def test_its_limits_are_the_servers():
    fields = {name: schema.get("properties") for name, schema in DOCUMENT["components"]["schemas"].items()}
    assert fields["Request"]["questions"]["maxProperties"] == wire.MAX_QUESTIONS
    assert fields["OpenAIRequest"]["questions"]["maxItems"] == openai_decisions.MAX_QUESTIONS
    assert fields["Choice"]["criteria"]["maxProperties"] == fields["OpenAIChoice"]["choices"]["maxItems"] == MAX_OPTIONS
    assert fields["Score"]["criteria"]["maxItems"] == fields["OpenAIScore"]["levels"]["maxItems"] == MAX_LEVELS
    for words in (
        f"{body.MAX_BYTES >> 20} MiB",
        f"{body.MAX_DEPTH} levels",
        f"{body.MAX_VALUES:,} values",
        f"{wire.MAX_TOKENS_WITH_ONE_QUESTION:,} tokens",
        f"{wire.MAX_TOKENS:,} with all",
        f"{wire.MAX_OPTIONS_IN_ALL:,} options",
        f"limits to {wire.MAX_TOKENS_LONG:,}",
        wire.LONG_CONTEXT_HEADER,
    ):
        assert words in json.dumps(DOCUMENT)


@pytest.mark.parametrize("path", OPERATIONS)
def test_valid_requests_are_accepted(server, path):
    statuses = []

    def verify(response):
        assert response.status_code == 200 or any(rule in response.text for rule in BEYOND_A_SCHEMA), response.text
        statuses.append(response.status_code)

    fuzz(server, path, GenerationMode.POSITIVE, verify)
    assert 200 in statuses


@pytest.mark.parametrize("path", POSTS)
def test_invalid_requests_get_documented_responses(server, path):
    statuses = []
    fuzz(server, path, GenerationMode.NEGATIVE, lambda response: statuses.append(response.status_code))
    assert {400, 422} & set(statuses)


def test_the_gates_fields_are_documented_on_both_routes(server, states):
    choices = [{"value": name, "description": text} for name, text in QUESTIONS["next"]["criteria"].items()]
    question = {"type": "choice", "instructions": QUESTIONS["next"]["instructions"], "choices": choices}
    bodies = [("/v1/systemone", request_body(state, QUESTIONS)) for state in states[:8]]
    bodies.append(("/v1/decisions", json.dumps({"model": "m", "input": "Hi", "questions": [question]})))
    with httpx.Client(base_url=server.url, headers=HEADERS | {FILL_HEADER: "true"}) as client:
        for path, content in bodies:
            response = client.post(path, content=content)
            conforms(path, response)
            assert response.json()["x_gate"]["result"] == "escalate" and '"x_policy"' in response.text


@pytest.mark.parametrize("path", OPERATIONS)
def test_the_key_is_needed_where_the_document_says(server, path):
    response = httpx.request(OPERATIONS[path].method, server.url + path)
    assert response.status_code == (200 if OPERATIONS[path].definition.raw.get("security") == [] else 401)
    conforms(path, response)


@pytest.mark.parametrize("path", ["/v1/systemone", "/v1/decisions"])
@pytest.mark.parametrize(
    "error", [Refusal(408, ""), Refusal(413, ""), Refusal(415, ""), Overloaded(), RuntimeError()], ids=repr
)
def test_errors_that_fuzzing_cannot_cause_are_documented(path, error):
    class Failing:
        def require_room(self):
            raise error

    response = TestClient(create_app(Failing(), None)).post(path)
    assert response.status_code == getattr(error, "status", 500)
    conforms(path, response)

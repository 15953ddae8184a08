import json

import httpx
import pytest
from typesafe_sdk import TypeSafeClient

from nextmove.serve.app import _json
from nextmove.serve.launch import request_body, running_server
from tests.conftest import QUESTIONS


@pytest.fixture(scope="module")
def server(folder):
    with running_server(folder) as running:
        yield running


def test_the_official_sdk_gets_the_models_answers(server, model, states):
    questions = QUESTIONS | {"mood": {"type": "score", "instructions": "How happy?", "criteria": ["sad", "glad"]}}
    with TypeSafeClient(api_key="any", base_url=server.url) as client:
        response = client.system_one(states[2], questions)
        listed = client.models.list()
    expected = model.ask(states[2], questions)
    assert response.answers["next"].probabilities == expected["next"]["probabilities"]
    assert response.answers["done"].noul == expected["done"]["noul"]
    assert response.answers["mood"].score == expected["mood"]["score"]
    assert response.model == listed.models[0].name == model.name
    assert response.request_id.startswith("req_")


@pytest.mark.parametrize(
    ("body", "location"),
    [
        ([], []),
        ({"state": "Hi", "questions": QUESTIONS}, ["model"]),
        ({"model": "m", "state": None, "questions": QUESTIONS}, ["state"]),
        ({"model": "m", "state": "Hi", "questions": {}}, ["questions"]),
        (
            {"model": "m", "state": "Hi", "questions": {"q": {"type": "choice"}}},
            ["questions", "q", "choice", "criteria"],
        ),
    ],
)
def test_a_schema_fault_is_a_422_list(server, body, location):
    response = httpx.post(f"{server.url}/v1/systemone", content=json.dumps(body))
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", *location])


def test_broken_json_is_a_422(server):
    response = httpx.post(f"{server.url}/v1/systemone", content=b'{"model": ')
    assert (response.status_code, response.json()["detail"][0]["type"]) == (422, "json_invalid")


def test_with_no_model_it_serves_the_base_model():
    options = {"weather": "Get the forecast.", "music": "Play a song.", "translate": "Translate text."}
    with running_server() as server, TypeSafeClient(api_key="any", base_url=server.url) as client:
        response = client.system_one("Will it rain today?", {"q": {"type": "choice", "criteria": options}})
    assert response.model.startswith("nextmove-base-") and response.answers["q"].choice == "weather"


@pytest.mark.parametrize("path", ["/api/v1/systemone", "/api/alpha/decisions", "/typesafe/v1/systemone"])
def test_aliases_and_unknown_fields(server, model, path):
    body = {"model": "~typesafe/jev-latest", "state": "Hi", "questions": QUESTIONS, "provider": {}, "temperature": 0}
    assert httpx.post(server.url + path, json=body).json()["answers"] == model.ask("Hi", QUESTIONS)


def test_only_the_next_action_gets_the_gates_result(server):
    def fields(questions):
        return httpx.post(f"{server.url}/v1/systemone", content=request_body("Hi", questions)).json().keys()

    assert fields(QUESTIONS) - fields({"done": QUESTIONS["done"]}) == {"x_gate"}


def test_any_copied_argument_can_be_sent():
    arguments = {"number": 10**30, "text": "\ud83d"}
    assert json.loads(_json(arguments).body) == arguments


def test_an_unknown_route_or_method(server):
    missing, wrong = httpx.get(f"{server.url}/v2"), httpx.get(f"{server.url}/v1/systemone")
    assert (missing.status_code, missing.json()) == (404, {"detail": "Not Found"})
    assert (wrong.status_code, wrong.headers["allow"]) == (405, "POST")
    assert missing.headers["x-typesafe-request-id"] != wrong.headers["x-typesafe-request-id"]

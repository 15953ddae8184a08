import copy

import httpx
import openai
import pytest
from openai.types import Decision

from nextmove.conversation.events import Event
from nextmove.conversation.states import read_state
from nextmove.model.questions import DONE, NEXT_ACTION
from nextmove.serve.jev.openai_decisions import error_body, to_jev
from nextmove.serve.jev.request import LONG_CONTEXT_HEADER, read_request
from nextmove.serve.launch import running_server
from nextmove.serve.refusals import Overloaded, Refusal
from tests.conftest import OPTIONS, QUESTIONS

KEY = "test-key"
PREDICATE = {"type": "predicate", "instructions": DONE}
SCORE = {"type": "score", "instructions": "How happy?", "levels": [{"label": "sad", "description": "in tears"}]}
CALL = {"type": "function_call", "call_id": "a", "name": "find", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "found"}
IMAGE = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]


def choice(*values):
    return {"type": "choice", "instructions": "Which?", "choices": [{"value": value} for value in values]}


def body(**fields):
    return {"model": "gpt-6-luna", "input": "Hi", "questions": [PREDICATE]} | fields


def items(state):
    """A chat state as OpenAI's input."""
    for message in state["messages"]:
        if message["role"] == "tool":
            yield OUTPUT | {"call_id": message["tool_call_id"], "output": message["content"]}
        elif message["content"]:
            yield {"role": message["role"], "content": message["content"]}
        for call in message.get("tool_calls", ()):
            yield CALL | {"call_id": call["id"]} | call["function"]


@pytest.fixture(scope="module")
def server(folder):
    with running_server(folder, "--api-key", KEY) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(api_key=KEY, base_url=f"{server.url}/v1", max_retries=0) as opened:
        yield opened


def test_a_trained_model_answers_as_it_does_in_jevs_form(server, client, states):
    choices = [{"value": name, "description": description} for name, description in OPTIONS.items()]
    questions = [{"type": "choice", "instructions": NEXT_ACTION, "choices": choices}, PREDICATE]
    assert any(message["role"] == "tool" for message in states[2]["messages"] + states[7]["messages"])
    for state in states[:8]:
        decision = client.decisions.create(**body(input=list(items(state)), questions=questions))
        jev = httpx.post(
            f"{server.url}/v1/systemone",
            json={"model": "jev-latest", "state": state, "questions": QUESTIONS},
            headers={"authorization": f"Bearer {KEY}"},
        ).json()
        (action, done), expected = decision.answers, jev["answers"]["next"]
        assert {each.value: each.probability for each in action.probabilities} == expected["probabilities"]
        assert (action.choice, action.confidence) == (expected["choice"], expected["confidence"])
        assert (action.x_calibrated, action.x_truncated) == (True, expected["x_truncated"])
        assert (done.probability, decision.model) == (jev["answers"]["done"]["noul"], jev["model"])


def test_answers_keep_their_order_and_names_and_fit_the_clients_types(client, model):
    score = SCORE | {"name": "twice", "levels": [*SCORE["levels"], {"label": "glad"}]}
    raw = client.decisions.with_raw_response.create(
        **body(questions=[score, PREDICATE, choice("a", "b") | {"name": "twice"}])
    )
    decision = Decision.model_validate(raw.http_response.json(), strict=True)
    named = [(each.type, each.name) for each in decision.answers]
    assert named == [("score", "twice"), ("predicate", None), ("choice", "twice")]
    asked = {"type": "score", "instructions": "How happy?", "criteria": ["sad: in tears", "glad"]}
    mood = decision.answers[0]
    assert (mood.score, mood.x_calibrated) == (model.ask("Hi", {"mood": asked})["mood"]["score"], False)
    assert [(each.value, each.label) for each in mood.probabilities] == [(0, "sad"), (1, "glad")]
    assert decision.usage.total_tokens == decision.usage.input_tokens > 0
    assert raw.parse()._request_id.startswith("req_")


@pytest.mark.parametrize("values", [[True, False], [True, "true", "true ", "false", False, ""]])
def test_a_boolean_is_not_the_string_that_spells_it(client, values):
    (answer,) = client.decisions.create(**body(questions=[choice(*values)])).answers
    shares = {each.value: each.probability for each in answer.probabilities}
    assert list(shares) == values
    assert shares[answer.choice] == max(shares.values())
    assert sum(shares.values()) == pytest.approx(1, abs=0.001)


def test_the_calls_and_remarks_of_a_turn_become_one_turn():
    parts = [{"type": "input_text", "text": "Find"}, {"type": "input_json", "data": {"id": 1}}]
    sent = [
        {"role": "user", "content": parts},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}], "phase": "final_answer"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        CALL,
        {"type": "custom_tool_call", "call_id": "b", "name": "shell", "input": "ls"},
        {"role": "assistant", "content": "Wait."},
        {"type": "custom_tool_call_output", "call_id": "b", "output": parts[:1]},
        OUTPUT,
        {"type": "message", "role": "assistant", "content": "Done."},
    ]
    state = read_state(to_jev(body(input=sent))["state"])
    assert state.joined == {3}
    assert state.events == (
        Event("user", 'Find\n{"id":1}'),
        Event("reply", "No."),
        Event("call", "found", "find", "{}"),
        Event("call", "Find", "shell", "ls"),
        Event("aside", "Looking.\nWait."),
        Event("reply", "Done."),
    )


@pytest.mark.parametrize(
    ("fields", "param", "problem"),
    [
        ({"model": None}, "model", "a string"),
        ({"input": {}}, "input", "a string or an array"),
        ({"input": ["Hi"]}, "input[0]", "an object"),
        ({"input": [{"role": "tool", "content": ""}]}, "input[0].role", "one of"),
        ({"input": [{"type": "reasoning"}]}, "input[0].type", "one of"),
        ({"input": [OUTPUT, CALL]}, "input[0].call_id", "no earlier call"),
        ({"input": [CALL | {"name": ""}]}, "input[0].name", "empty"),
        ({"input": [{"role": "user", "content": IMAGE}]}, "input[0].content[0].type", "images"),
        ({"input": [CALL, OUTPUT | {"output": IMAGE}]}, "input[1].output[0].type", "images"),
        ({"questions": [PREDICATE | {"instructions": IMAGE}]}, "questions[0].instructions[0].type", "images"),
        ({"questions": []}, "questions", "1 to 400"),
        ({"questions": [None] * 401}, "questions", "1 to 400"),  # counted before any is read
        ({"questions": [PREDICATE | {"name": 1}]}, "questions[0].name", "a string"),
        ({"questions": [PREDICATE | {"instructions": ""}]}, "questions[0].instructions", "empty"),
        ({"questions": [choice("a")]}, "questions[0].choices", "2 to 255"),
        ({"questions": [choice(*map(str, range(256)))]}, "questions[0].choices", "2 to 255"),
        ({"questions": [choice(True, 1)]}, "questions[0].choices[1].value", "a string or a boolean"),
        ({"questions": [PREDICATE, choice(True, "a", True)]}, "questions[1].choices[2].value", "repeats"),
        ({"questions": [SCORE | {"levels": SCORE["levels"] * 11}]}, "questions[0].levels", "1 to 10"),
    ],
)
def test_a_bad_field_is_named(client, fields, param, problem):
    with pytest.raises(openai.BadRequestError, match=problem) as caught:
        client.post("/decisions", body=body(**fields), cast_to=object)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")
    assert param in caught.value.body["message"]


def damaged(value):
    """Every copy with one value replaced or one key removed."""
    yield from (None, True, 1, "", "x", [], [[]], {}, [{}])
    if isinstance(value, dict):
        yield from ({key: item for key, item in value.items() if key != gone} for gone in value)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for replacement in damaged(value[key]):
                changed = copy.copy(value)
                changed[key] = replacement
                yield changed


def test_a_damaged_body_is_refused_or_becomes_a_valid_one():
    parts = [{"type": "input_text", "text": "Hi"}, {"type": "input_json", "data": {}}]
    sent = [{"type": "message", "role": "assistant", "content": parts, "phase": "commentary"}, CALL, OUTPUT]
    for each in damaged(body(input=sent, questions=[PREDICATE | {"name": "done"}, choice("a", True), SCORE])):
        try:
            translated = to_jev(each)
        except Refusal as refusal:
            assert refusal.status == 400
        else:
            read_request(translated, long_context=False, fill=False)


def test_the_limits_can_be_reached(client):
    assert len(client.decisions.create(**body(input=[], questions=[PREDICATE] * 400)).answers) == 400
    long = body(input="word " * 40_000)
    with pytest.raises(openai.BadRequestError) as caught:
        client.decisions.create(**long)
    assert caught.value.code == "context_length_exceeded"
    assert client.decisions.create(**long, extra_headers={LONG_CONTEXT_HEADER: "true"}).answers[0].x_truncated


def test_a_huge_body_is_refused_before_it_is_translated():
    with pytest.raises(Refusal) as caught:
        to_jev(body(input=[{"role": "nobody", "content": "Hi"}] * 50_000))
    assert caught.value.kind == "max_tokens_exceeded"


def test_other_errors_have_openais_shape(client):
    with pytest.raises(openai.AuthenticationError) as caught:
        client.with_options(api_key="wrong").decisions.create(**body())
    assert (caught.value.code, caught.value.param) == ("invalid_api_key", None)
    assert error_body(Overloaded())["error"]["type"] == "server_error"

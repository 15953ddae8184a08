"""The gate in front of a Jev-compatible server that is not ours."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from openai.types.chat import ChatCompletionMessage

from nextmove import Call, Escalate, Gate, Narrow, NextmoveError
from nextmove.conversation.states import read_state

PROPERTIES = {"city": {"type": "string"}, "unit": {"enum": ["C", "F"]}, "days": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["city", "unit"]}
TOOLS = [{"name": "weather", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}, {"name": "send"}]
STATE = "How warm is it in Porto?"


def choosing(*favourites):
    def answer(question):
        if question["type"] == "noul":
            return {"noul": 0.1}
        best = next(name for name in favourites if name in question["criteria"])
        return {"probabilities": {name: float(name == best) for name in question["criteria"]}}

    return lambda request: json.dumps({"answers": {name: answer(each) for name, each in request["questions"].items()}})


def answering(probabilities, done=0.1, **extras):
    answers = {"next": {"probabilities": probabilities} | extras, "done": {"noul": done}}
    return lambda _: json.dumps({"answers": answers})


def filling(values, shares):
    sent = {"weather": {"values": values, "shares": shares, "trained": True}}
    return answering({"respond_to_user": 0, "weather": 1, "send": 0}, x_filling=sent)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.keys.append(self.headers["Authorization"])
        self.server.long_context = self.headers["TypeSafe-Danger-Zone-Long-Context"]
        body = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if body is None:  # headers that never end
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.ended.wait(0.02):
                self.wfile.write(b".")
            return
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.keys, server.ended = 200, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.ended.set()
        server.shutdown()


def test_arguments_are_put_to_the_server_as_choices(server):
    server.answer = choosing("weather", "Porto", "C", "(leave it out)")
    result = Gate(server.url, TOOLS, tau=0.5, api_key="key").decide(STATE)
    assert (type(result), result.arguments) == (Call, {"city": "Porto", "unit": "C"})
    assert server.keys == ["Bearer key"] * 2


@pytest.mark.parametrize("state", [STATE, [{"role": "user", "content": STATE}], {"user_request": STATE}])
def test_the_server_is_sent_the_schemas_and_leave_for_a_long_state(server, state):
    asked, reply = [], choosing("respond_to_user")
    server.answer = lambda request: asked.append(read_state(request["state"])) or reply(request)
    Gate(server.url, TOOLS, tau=0.5).decide(state)
    assert (asked[0].events, asked[0].tools[0].parameters) == (read_state(state).events, SCHEMA)
    assert server.long_context == "true"


def test_a_value_that_the_state_lacks_is_left_to_an_llm(server):
    server.answer = choosing("weather", "C", "(leave it out)", "(none of these)")
    assert type(Gate(server.url, TOOLS, tau=0.5).decide(STATE)) is Narrow


def test_the_openai_clients_messages_are_read_and_broken_ones_escalate(server, caplog):
    server.answer, gate = (
        filling({"city": "Porto", "unit": "C"}, {"city": 1, "unit": 1}),
        Gate(server.url, TOOLS, tau=0.5),
    )
    said = ChatCompletionMessage(role="assistant", content="Do you mean Porto?")
    assert type(gate.decide({"messages": [said, {"role": "user", "content": STATE}]})) is Call
    assert "not in the state" in gate.decide([{"role": "user", "content": "How warm is it?"}, said]).reason
    assert gate.decide({"messages": [{"who": "user", "says": STATE}]}).reason == "the state is malformed"
    assert "cannot read a state" in caplog.text


def test_without_tau_a_server_with_no_thresholds_escalates(server, caplog):
    server.answer = choosing("weather")
    assert "no thresholds" in Gate(server.url, TOOLS).decide(STATE).reason
    assert "give it a tau" in caplog.text


FINE = {"respond_to_user": 1, "weather": 0, "send": 0}


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: "<html>",
        lambda _: "[]",
        lambda _: None,
        answering({"respond_to_user": 1}),
        answering(FINE | {"other": 0}),
        answering(FINE | {"send": 1}),
        answering(FINE | {"send": float("nan")}),
        answering(FINE | {"send": "0"}),
        answering(FINE | {"send": -1, "weather": 1}),
        answering(FINE, done=None),
        answering(FINE, x_policy={"risk": "low"}),
        answering(FINE, x_policy={"risk": 0.1, "thresholds": {"write": 0}}),
        filling({"city": "Porto", "unit": "C"}, {}),
        filling({"city": "Paris", "unit": "C"}, {"city": 1, "unit": 1}),
    ],
)
def test_nonsense_or_a_stall_means_escalate(server, answer):
    gate = Gate(server.url, TOOLS, tau=0.5, timeout=1)
    server.answer = answer
    assert gate.decide(STATE).reason.startswith("the backend failed")
    server.answer = answering(FINE)
    assert Gate(server.url, TOOLS, tau=0.5, timeout=60).decide(STATE).kind == "reply"


def test_an_error_status_means_escalate(server):
    server.answer, server.status = answering(FINE), 529
    result = Gate(server.url, TOOLS, tau=0.5).decide(STATE)
    assert (type(result), result.reason) == (Escalate, "the backend failed: its status is 529")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tau": 50}, "tau is 50"),
        ({"tau": float("nan")}, "tau is nan"),
        ({"timeout": 0}, "timeout is 0"),
        ({"shortlist_rate": 0.9}, "fixed tau"),
        ({"rules": [{"tool": "mail", "lookup": "weather"}]}, "no tool 'mail'"),
        ({"rules": "missing.json"}, "missing.json"),
        ({"api_key": "key\n"}, "API key"),
        ({"device": "cpu"}, "`device` goes with a model's folder"),
        ({"redact": True}, "a `log` to redact"),
        ({"tools": []}, "no tools"),
        ({"tools": [{"name": f"t{number}"} for number in range(255)]}, "254 at most"),
    ],
)
def test_bad_settings_fail_at_the_start(server, settings, cause):
    with pytest.raises(NextmoveError, match=cause):
        Gate(server.url, **{"tools": TOOLS} | settings)

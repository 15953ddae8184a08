"""Jev's published clients and its conformance suite, against the real process."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal

import httpx
import pytest
from langchain_typesafe import Choice, Noul, Score, TypeSafeClassifier
from pydantic import BaseModel, Field
from pydantic_ai import Agent

from nextmove.serve.body import decompress
from nextmove.serve.launch import running_server
from tests.conftest import QUESTIONS, lacking

pytestmark = pytest.mark.slow

JS = Path(__file__).parents[1] / "js"
ALL_TYPES = QUESTIONS | {"mood": {"type": "score", "instructions": "How happy?", "criteria": ["sad", "calm", "glad"]}}

# The SDK looks for zstd when it is imported, so each case needs a process of its own.
PYTHON_CLIENT = """
import asyncio, json, sys

style, encoding = sys.argv[1:]
if encoding == "identity":
    sys.modules["backports.zstd"] = sys.modules["compression.zstd"] = None
from typesafe_sdk import AsyncTypeSafeClient, TypeSafeClient

request = json.load(sys.stdin)
if style == "sync":
    response = TypeSafeClient().system_one(**request)
else:
    response = asyncio.run(AsyncTypeSafeClient().system_one(**request))
assert response.request_id.startswith("req_")
print(response.model_dump_json())
"""


@pytest.fixture(scope="module")
def server(folder):
    with running_server(folder) as running:
        yield running


@pytest.fixture(autouse=True)
def sent(server, monkeypatch):
    """Point every client at a relay to the server, and list the (encoding, body) of what passes through it."""
    requests = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers["content-length"]))
            encoding = self.headers.get("content-encoding", "identity")
            requests.append((encoding, json.loads(raw if encoding == "identity" else decompress(raw, encoding))))
            response = httpx.post(server.url + self.path, content=raw, headers=self.headers.items(), timeout=60)
            self.send_response_only(response.status_code)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        for name in ("TYPESAFE_BASE_URL", "SYSTEM_ONE_BASE_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{relay.server_port}")
        for name in ("TYPESAFE_API_KEY", "SYSTEM_ONE_API_KEY"):
            monkeypatch.setenv(name, "any")
        for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
            monkeypatch.setenv(name, "false")
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield requests
        relay.shutdown()


@pytest.fixture(scope="module")
def state(states):
    """Well over the 1 KB from which the SDKs compress."""
    return max(states, key=lambda state: len(json.dumps(state)))


@pytest.fixture
def node():
    path = shutil.which("node")
    if not path or subprocess.run([path, "-e", "process.exit(zlib.zstdCompress ? 0 : 1)"]).returncode:
        missing = "Node.js 22.15 or newer is not installed"
    elif not (JS / "node_modules").is_dir():
        missing = "the npm client is not installed: run `npm ci` in tests/js"
    else:
        return path
    return lacking(missing)


def run_client(state, *command):
    request = json.dumps({"state": state, "questions": ALL_TYPES})
    return json.loads(subprocess.check_output(command, input=request, text=True))


def assert_the_models_answers(response, model, state):
    assert response["model"] == model.name
    for name, answer in model.ask(state, ALL_TYPES).items():
        standard = {field: value for field, value in answer.items() if not field.startswith("x_")}
        assert {field: response["answers"][name][field] for field in standard} == standard


@pytest.mark.parametrize("encoding", ["zstd", "identity"])
@pytest.mark.parametrize("style", ["sync", "async"])
def test_the_python_sdk(style, encoding, sent, model, state):
    assert_the_models_answers(run_client(state, sys.executable, "-c", PYTHON_CLIENT, style, encoding), model, state)
    assert [used for used, _ in sent] == [encoding]


def test_the_javascript_sdk(node, sent, model, state):
    assert_the_models_answers(run_client(state, node, JS / "ask.mjs"), model, state)
    assert [used for used, _ in sent] == ["zstd"]


@pytest.mark.filterwarnings("ignore:The class `TypeSafeClassifier` is in beta")
def test_langchain(model, state):
    kinds = {"choice": Choice, "noul": Noul, "score": Score}
    questions = {name: kinds[question["type"]](**question) for name, question in ALL_TYPES.items()}
    response = TypeSafeClassifier().invoke({"state": state, "questions": questions})
    assert_the_models_answers(response.model_dump(mode="json"), model, state)


@pytest.mark.parametrize("provider", ["typesafe", "system-one"])
def test_pydantic_ai(provider, sent, model):
    class Triage(BaseModel):
        team: Literal["billing", "refund", "shipping"] = Field(description="Which team should take this?")
        urgent: bool = Field(description="Is it urgent?")

    result = asyncio.run(Agent(f"{provider}:jev-latest", output_type=Triage).run("I want a refund for my order."))
    [(_, request)] = sent
    expected = model.ask(request["state"], request["questions"])
    assert result.output == Triage(team=expected["team"]["choice"], urgent=expected["urgent"]["noul"] >= 0.5)
    assert result.response.provider_details["probabilities"]["team"] == expected["team"]["probabilities"]
    assert result.response.model_name == model.name


@pytest.mark.parametrize("key", [None, "secret"])
@pytest.mark.parametrize("trained", [True, False], ids=["trained", "untrained"])
def test_jevcompat_passes_every_requirement(trained, key, folder, tmp_path):
    report = tmp_path / "report.json"
    with running_server(*[folder] * trained, *(["--api-key", key] if key else [])) as server:
        command = [Path(sys.executable).with_name("jevcompat"), "test", server.url, "--json", report]
        subprocess.run(command + (["--key", key] if key else []), check=True)
    results = json.loads(report.read_text())["results"]
    unmet = {each["id"]: each["status"] for each in results if each["status"] != "pass"}
    other_mode = ["auth.ignored-when-off"] if key else ["auth.bearer", "auth.missing", "auth.invalid"]
    # The suite judges `errors.shape` only on errors that its requests do not draw from this server.
    assert unmet == dict.fromkeys([*other_mode, "errors.shape"], "skip")

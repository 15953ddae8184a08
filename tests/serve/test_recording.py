"""`serve --record`, against the real process."""

import shutil
from dataclasses import replace
from unittest import mock

import httpx
import pytest

from nextmove.conversation.events import REPLY
from nextmove.conversation.states import chat_state, read_state
from nextmove.data.synthetic import TOOLS
from nextmove.model.folder import Manifest, read_manifest, write_manifest
from nextmove.model.questions import FILL_HEADER, agent_questions
from nextmove.serve.jev.recording import Recording
from nextmove.serve.jev.request import Ask
from nextmove.serve.launch import request_body, running_server
from nextmove.train import train
from tests.conftest import OPTIONS, QUESTIONS, run_command, wait_until
from tests.support.logged import actions, conversation, read, records

MOOD = {"mood": {"type": "choice", "instructions": "How does the user feel?", "criteria": {"sad": "", "glad": ""}}}


def ask(client, state, questions=QUESTIONS, **headers):
    headers["Connection"] = "close"  # so that any worker may get the next step
    return (
        client.post("/v1/systemone", content=request_body(state, questions), headers=headers).raise_for_status().json()
    )


@pytest.fixture(scope="module")
def serving(folder, tmp_path_factory):
    """Two workers, whose gate calls any read that it can fill."""
    eager = shutil.copytree(folder, tmp_path_factory.mktemp("recording") / "model")
    manifest = read_manifest(eager)
    gate = {"risk": 0.5, "thresholds": {"read": 0.01}, "rules": []}
    flags = {tool.name: tool.read_only for tool in TOOLS}
    tools = tuple(replace(tool, read_only=flags[tool.name]) for tool in manifest.tools)
    write_manifest(eager, replace(manifest, gate=gate, tools=tools))
    path = eager.with_name("asked.jsonl")
    with running_server(eager, "--workers", 2, "--record", path) as server, httpx.Client(base_url=server.url) as client:
        yield client, path, server.log


@pytest.fixture
def client(serving):
    return serving[0]


@pytest.fixture
def path(serving):
    """Removing the file is how a log is rotated."""
    serving[1].unlink(missing_ok=True)
    return serving[1]


def test_what_followed_the_gates_own_call_is_not_learned(client, path, new_log):
    episode = next(each for each in read(new_log) if each.successful)
    checked = []
    for decision in episode.decisions():
        state = chat_state(episode.events[: decision.position])
        if ask(client, state)["x_gate"].get("tool") != decision.action:
            checked.append(decision.action)
        ask(client, state, MOOD)
    [recorded] = read(path)
    assert 0 < len(checked) - 1 < len(actions(episode)) - 1
    assert actions(recorded) == checked[:-1]  # no later state shows the last step


def test_a_remote_gate_is_not_recorded_as_it_may_have_made_any_step(serving, client, path, states):
    for state in states[:10]:
        assert ask(client, state, **{FILL_HEADER: "true"})["x_gate"]
    assert not path.exists()
    wait_until(lambda: "a `log` of its own" in "".join(serving[2]))


def test_the_gate_acts_only_on_a_state_of_a_known_form(client):
    messages = conversation("Ann", card="48213")[:4]
    bedrock, foreign = (
        [*messages, {"role": "assistant", "content": [{key: {"name": "find_member"}}]}] for key in ("toolUse", "invoke")
    )
    for state, known in ((messages, True), ("Card 48213.", True), (bedrock, True), ({"history": messages}, False)):
        assert ("of the state" not in ask(client, state)["x_gate"]["reason"]) == known
    assert "cannot be read" in ask(client, foreign)["x_gate"]["reason"]


def test_the_option_for_replying_is_no_tool_under_any_name(client, path):
    tools = {name: text for name, text in OPTIONS.items() if name != REPLY}
    ask(client, "Hi", agent_questions(tools | {"reply_to_user": "Reply to the user without calling a tool."}))
    assert [tool["name"] for tool in records(path, "nextmove.tools")[0]["tools"]] == [*tools]


def test_the_file_grows_linearly_with_an_episode(client, path):
    messages = []
    for number in range(30):
        messages += conversation(f"Reader{number:02}", card=f"{number:02}")[1:]
        ask(client, messages[:-1])
    assert path.read_text().count("I am Reader00.") <= 2  # once for each worker


def test_a_failing_write_fails_no_request(serving, client, path):
    path.mkdir()
    try:
        assert ask(client, "My secret card is 48213.")["answers"]
    finally:
        path.rmdir()
    ask(client, "Hi")
    assert len(records(path, "jev.decision")) == 1 and "secret" not in "".join(serving[2])


@pytest.mark.parametrize("workers", [1, 2])
def test_an_unwritable_path_stops_the_start(folder, tmp_path, workers):
    result = run_command("serve", folder, "--port", 0, "--workers", workers, "--record", tmp_path / "absent" / "log")
    assert result.returncode == 1 and "cannot write the decision log" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_fault_in_recording_is_logged_without_its_message(tmp_path, caplog):
    recording, question = Recording(tmp_path / "log"), mock.Mock(type="choice", options={})
    with mock.patch("nextmove.gate.log.snapshot_of", side_effect=KeyError("secret")):
        recording.add(Ask("secret", {"q": question}, 1, False), read_state("secret"), {}, None, Manifest(""), 0)
    assert "KeyError" in caplog.text and "secret" not in caplog.text


@pytest.mark.slow
def test_a_first_model_is_trained_on_what_the_base_model_recorded(tmp_path, new_log, settings, monkeypatch):
    monkeypatch.setattr("nextmove.training.handmade.fit._MIN_STEPS", 1)
    path, episodes = tmp_path / "asked.jsonl", [each for each in read(new_log) if each.successful]
    with running_server("--record", path) as server, httpx.Client(base_url=server.url) as client:
        for episode in episodes:
            for decision in episode.decisions():
                ask(client, chat_state(episode.events[: decision.position]))
    assert sorted(actions(*read(path))) == sorted(name for each in episodes for name in actions(each)[:-1])
    train([path], tmp_path / "model", settings)
    assert {tool.name for tool in read_manifest(tmp_path / "model").tools} == OPTIONS.keys() - {REPLY}

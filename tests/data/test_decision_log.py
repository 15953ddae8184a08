import gzip
import json
import multiprocessing
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from nextmove import Narrow, NextmoveError, Reply
from nextmove.conversation.events import REPLY
from nextmove.conversation.states import read_state
from nextmove.data.decision_log import deltas
from nextmove.data.logs import read_logs
from nextmove.data.reading import Options, Pass
from nextmove.data.synthetic import TOOLS
from nextmove.gate.log import StateRecorder
from tests.support.logged import (
    FIND,
    UNSURE,
    actions,
    as_router,
    conversation,
    interleave,
    play,
    read,
    records,
    reply,
    scripted_gate,
    steps,
    turn,
    user,
)

ACTIONS = [REPLY, "find_member", "list_loans", "search_catalog", REPLY]
OPTIONS = {REPLY: "Reply."} | {tool.name: tool.description for tool in TOOLS}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "decisions.jsonl"


def chat(messages):
    return {"messages": messages}


def windowed(messages):
    """The system prompt, and the latest messages from one that is no tool's result."""
    start = next(
        place for place in range(max(1, len(messages) - 30), len(messages)) if messages[place]["role"] != "tool"
    )
    return [messages[0], *messages[start:]]


def with_clock(messages):
    return [{"role": "system", "content": f"It is {len(messages)} o'clock."}, *messages[1:]]


def shortened(messages):
    return [each | {"content": "…"} if each["role"] == "tool" else each for each in messages[:-1]] + messages[-1:]


def with_reminder(messages):
    return [*messages, user(f"Reminder {len(messages)}")]


def long_conversation(name, length):
    messages = conversation(name)[:2]
    for number in range(length):
        messages += turn(("list_loans", {"member": f"{name}{number}"}, f"{number} " + "loan " * 30))
        messages += [reply("Go on?"), user("yes")]
    return [*messages, reply("That is all.")]


def finds_after_the_card(state):
    return FIND if read_state(state).events[-1].text.startswith("Card") else UNSURE


def test_a_decision_has_the_routers_fields_and_its_outcome(path):
    play(scripted_gate(lambda _: FIND, log=path), conversation("Ann"), session="s")
    decision, outcome = records(path, "jev.decision")[2], records(path, "nextmove.outcome")[2]
    router = {"sessionId": "s", "stepIndex": 2, "tool": "find_member", "confidence": 0.55, "done": 0.1, "gated": False}
    assert decision.items() >= (router | {"actionsSoFar": 1, "version": 1}).items()
    assert decision["top"][:2] == [{"name": "find_member", "p": 0.7}, {"name": "list_loans", "p": 0.2}]
    assert decision["at"].endswith("Z") and decision["latencyMs"] >= 0
    assert (outcome["id"], outcome["by"], len(outcome["events"])) == (decision["id"], "gate", 2)
    assert len(records(path, "nextmove.tools")) == 1


def test_the_log_is_off_by_default_and_private(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    play(scripted_gate(shadow=True), conversation("Ann"))
    assert not any(path.parent.iterdir())
    scripted_gate(log=path.name)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("name", "problem"),
    [("no/such.jsonl", "cannot write"), (".", "not a decision log"), ("chat", "not a decision log"), ("a.gz", "plain")],
)
def test_a_log_that_cannot_be_opened_is_an_error_at_the_start(tmp_path, name, problem):
    (tmp_path / "chat").write_text(json.dumps(chat(conversation("Ann"))))
    with pytest.raises(NextmoveError, match=problem):
        scripted_gate(log=tmp_path / name)


@pytest.mark.parametrize("session", [None, "s"])
@pytest.mark.parametrize("form", [chat, as_router])
def test_an_episode_reads_back_whole(path, form, session):
    messages = conversation("Ann")
    play(scripted_gate(log=path, shadow=True), messages, form=form, session=session)
    [episode] = read(path)
    assert episode.events == read_state(messages).events[form is as_router :]
    assert episode.tools == TOOLS
    assert episode.task == (session or f"{messages[1]['content']}\nCard 1.")
    assert [len(each.calls) for each in episode.turns()] == [0, 1, 2, 0]
    assert [each.done for each in episode.decisions()] == [False] * 4 + [True]


@pytest.mark.parametrize("form", [chat, as_router, with_clock, shortened])
def test_without_record_the_next_state_shows_what_was_done(path, form, caplog):
    gate = scripted_gate(log=path)
    interleave(*(steps(gate, conversation(name), form, record=False) for name in ("Ann", "Bob", "Ann")))
    episodes = read(path)
    assert sorted(actions(*episodes)) == sorted(3 * ACTIONS[:-1])
    assert len({episode.task for episode in episodes}) == 2
    assert "does not show what was done: 3" in caplog.text


def test_a_sliding_window_stays_one_task(path):
    play(scripted_gate(log=path), long_conversation("Ann", 20), form=windowed, record=False)
    episodes = read(path)
    assert actions(*episodes) == ["list_loans", REPLY] * 20
    assert len({episode.task for episode in episodes}) == 1


def test_an_episode_that_is_cut_off_is_not_done(path):
    gate, messages = scripted_gate(log=path), conversation("Ann")
    play(gate, messages[:4])
    gate.decide(messages[:4])
    with read_logs([path]) as logs:
        assert [(each.action, each.done) for episode in logs for each in episode.decisions()] == [(REPLY, False)]


def test_a_last_turn_is_whole_but_teaches_no_call_that_lacks_the_result_before_it(path):
    play(scripted_gate(log=path, shadow=True), conversation("Ann")[:-1])
    [episode] = read(path)
    assert actions(episode) == ACTIONS[:3]
    assert len([*episode.turns()][-1].calls) == 2


@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize(
    "result", [FIND, Narrow(tools=("find_member", "list_loans"), cheap=False, reason=""), Reply(reason="")]
)
def test_the_gates_own_choices_are_never_learned(path, result, record, caplog):
    script = iter([result, UNSURE, UNSURE, UNSURE] if result.kind == "reply" else [UNSURE, result, UNSURE, UNSURE])
    play(scripted_gate(lambda _: next(script), log=path), conversation("Ann"), record=record)
    [episode] = read(path)
    assert episode.unchecked == {2 if result.kind == "reply" else 4}
    assert not [*episode.turns()]
    assert "the gate made or narrowed them: 1" in caplog.text


@pytest.mark.parametrize(
    ("result", "options", "learned"),
    [(FIND, {"whole": True}, True), (FIND, {"by": "strong"}, False), (UNSURE, {"by": "cheap"}, False)],
)
def test_only_the_strong_llms_whole_steps_are_learned(path, result, options, learned):
    gate, messages = scripted_gate(lambda state: result if len(state) == 4 else UNSURE, log=path), conversation("Ann")
    gate.record(gate.decide(messages[:4]), messages[4], **options)
    gate.record(gate.decide(messages[:6]), messages[6])
    assert actions(*read(path)) == ["find_member"] * learned + ["list_loans"]  # and not the reply before the log began


def test_a_message_that_was_dropped_is_not_confused_with_the_one_that_was_kept(path):
    gate, messages = scripted_gate(log=path), conversation("Ann")
    gate.record(gate.decide(messages[:4]), reply("Hm."))
    gate.record(gate.decide(messages[:6]), messages[6])
    assert actions(*read(path)) == [REPLY, "list_loans"]


def test_twin_conversations_keep_their_own_steps(path):
    script = iter([FIND, UNSURE, UNSURE, UNSURE])
    gate, opening = scripted_gate(lambda _: next(script), log=path), [user("Card 1.")]
    for messages in ([], [], turn(("find_member", {"card": "1"}, "Ann")), turn(("list_loans", {}, ""))):
        gate.decide(opening + messages)
    assert actions(*read(path)) == ["list_loans"]


def test_only_audited_steps_are_a_sample(path):
    gate = scripted_gate(finds_after_the_card, log=path, audit_rate=0.5, seed=0)
    results = [result for number in range(20) for result in play(gate, conversation(f"n{number}"))]
    episodes = read(path)
    assert sum(len([*each.turns()]) for each in episodes) == sum(bool(getattr(r, "withheld", None)) for r in results)
    assert 0 < actions(*episodes).count("find_member") == gate.live_risk.calls < 20


@pytest.mark.parametrize("form", [chat, as_router, windowed, with_clock, shortened, with_reminder])
def test_the_log_grows_linearly_without_a_session(tmp_path, form):
    def size(length):
        gate = scripted_gate(log=tmp_path / f"{length}")
        interleave(*(steps(gate, long_conversation(name, length), form) for name in ("Ann", "Bob", "Ann")))
        return (tmp_path / f"{length}").stat().st_size

    assert size(40) < 4.1 * size(10) < 4.1 * 63 * 1100  # bytes for each of 63 steps
    assert len(actions(*read(tmp_path / "40"))) == 3 * 81


def test_a_state_that_the_writer_has_forgotten_is_written_again(path, monkeypatch):
    monkeypatch.setattr(deltas, "_REMEMBERED_EVENTS", 1)
    gate = scripted_gate(log=path)
    interleave(*(steps(gate, conversation(name)) for name in ("Ann", "Bob")))
    assert actions(*read(path)) == 2 * ACTIONS
    assert sum("base" in each["state"] for each in records(path, "jev.decision")) < 6


def test_a_crash_at_any_byte_loses_only_its_own_line(path, tmp_path):
    play(scripted_gate(log=path), conversation("Ann"), session="Ann")
    whole = path.read_bytes()
    for size in [*range(1, 40, 3), *range(40, len(whole), 53)]:
        path.write_bytes(whole[:size])
        play(scripted_gate(log=path), conversation("Bob"), session="Bob")
        episodes = {episode.task: episode for episode in read(path)}
        assert actions(episodes["Bob"]) == ACTIONS
        outcomes = sum(b"outcome" in line for line in whole[:size].split(b"\n")[:-1])
        assert (
            outcomes == 0
            or actions(episodes["Ann"])[:outcomes] == [REPLY, "find_member", "list_loans", "search_catalog"][:outcomes]
        )


def test_a_full_disk_tears_a_line_but_breaks_neither_the_agent_nor_later_lines(path, caplog):
    run = steps(scripted_gate(log=path), conversation("Ann"))
    next(run)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 50, limits[1]))
    try:
        next(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len([*run]) == 2
    assert actions(*read(path)) == [REPLY, *ACTIONS[2:]]
    assert "Records lost so far: 2" in caplog.text and "Torn lines skipped in a decision log: 1" in caplog.text


def test_a_line_that_is_damaged_later_harms_no_other_conversation(path, caplog):
    gate = scripted_gate(log=path)
    for name in ("Ann", "Bob"):
        play(gate, conversation(name))
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([lines[0], lines[1][:100] + b"\n", *lines[2:]]))
    assert [episode.events for episode in read(path)] == [read_state(conversation("Bob")).events]
    assert "part of their state is lost: 3" in caplog.text


@pytest.mark.parametrize("copy", [False, True])
def test_a_rotated_log_stands_alone(path, tmp_path, copy):
    run = steps(scripted_gate(log=path), conversation("Ann"))
    next(run)
    (tmp_path / "old.jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.write_bytes(b"") if copy else path.unlink()
    list(run)
    assert actions(*read(path)) == ACTIONS[1:] and read(path)[0].tools == TOOLS
    assert actions(*read(tmp_path / "old.jsonl.gz")) == ACTIONS[:1]


def _write_in_threads(path, process):
    gate = scripted_gate(log=path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: play(gate, conversation(f"{process}-{number} " * 500)), range(8)))


def test_threads_and_processes_share_a_log(path):
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(_write_in_threads, [(path, process) for process in range(3)])
    assert [actions(episode) for episode in read(path)] == [ACTIONS] * 24


def test_each_catalog_is_logged_once_and_kept_with_its_steps(path):
    messages = conversation("Ann")
    recorder = StateRecorder(path)
    for tools, end in ((TOOLS[:2], 2), (TOOLS, 4), (TOOLS[:2], 6)):
        recorder.add(read_state(messages[:end]), UNSURE, {tool.name: "" for tool in tools}, 0.01, TOOLS)
    assert len(records(path, "nextmove.tools")) == 2
    assert [(each.tools, actions(each)) for each in read(path) if actions(each)] == [
        (TOOLS[:2], [REPLY]),
        (TOOLS, ["find_member"]),
    ]


@pytest.mark.parametrize("bad", [{"state": {}}, {"state": {"events": [[0, 0]]}}, {"format": None}, {"version": 0}])
def test_skip_bad_goes_on_in_a_decision_log(path, bad):
    play(scripted_gate(log=path), conversation("Ann"))
    whole, damaged = [each.events for each in read(path)], records(path, "jev.decision")[0] | {"id": "other"} | bad
    with path.open("a") as file:
        print(json.dumps(damaged), file=file)
    logs = Pass([path], Options(skip_bad=True))
    assert [found.episode.events for found in logs] == whole
    assert [(note.what, note.times) for note in logs.notes] == [("broken records skipped", 1)]


def test_a_decision_log_is_read_beside_chat_logs(path, log):
    play(scripted_gate(log=path), conversation("Ann"))
    with read_logs([path, log]) as both:
        assert [*both] == read(path) + read(log)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda each: each | {"version": 2}, "version 2 is newer than 1. Upgrade"),
        (lambda each: each | {"state": {}}, "damaged .it has no 'events'"),
        (lambda each: each | {"state": each["state"] | {"events": [[0, 99]]}}, "no run of an earlier state"),
        (lambda each: each | {"state": each["state"] | {"events": [[0.0, 2.0]]}}, "two whole numbers"),
        (lambda each: each | {"state": {"events": [{"kind": "user", "text": 1}]}}, "not an event"),
        (lambda _: {"messages": []}, "file of its own"),
    ],
)
def test_a_bad_record_is_named(path, change, problem):
    play(scripted_gate(log=path), conversation("Ann"))
    lines = records(path)
    lines[3] = change(lines[3])
    path.write_text("".join(json.dumps(each) + "\n" for each in lines))
    with pytest.raises(NextmoveError, match=f"line 4: .*{problem}"):
        read(path)


@pytest.mark.parametrize("form", [chat, as_router])
@pytest.mark.parametrize("acts", [False, True])
def test_a_servers_workers_record_one_episode(path, form, acts):
    workers, messages = [StateRecorder(path), StateRecorder(path)], conversation("Ann")
    results = [UNSURE, FIND, replace(FIND, tool="renew_loan"), UNSURE, UNSURE] if acts else [UNSURE] * 5
    for number, (place, result) in enumerate(zip((2, 4, 6, 9, 10), results, strict=True)):
        workers[number % 2].add(read_state(form(messages[:place])), result, OPTIONS, 0.01, TOOLS)
    [episode] = read(path)
    assert actions(episode) == [name for name in ACTIONS if not (acts and name == "find_member")]
    assert len([*episode.turns()]) == (0 if acts else 4)
    assert episode.tools == TOOLS
    assert [*episode.decisions()][-1].done


@pytest.mark.parametrize("form", [chat, as_router])
@pytest.mark.parametrize("asks_at_the_end", [False, True])
def test_calls_without_the_reply_that_ends_them_are_no_fair_sample(path, form, asks_at_the_end, caplog):
    recorder, messages = StateRecorder(path), conversation("Ann")[3:]
    for place in (1, 3, 6, 7)[: 3 + asks_at_the_end]:
        recorder.add(read_state(form(messages[:place])), UNSURE, OPTIONS, 0.01, TOOLS)
    [episode] = read(path)
    assert [each.done for each in episode.decisions()] == [False] * 3 + [True] * asks_at_the_end
    assert len([*episode.turns()]) == 3 * asks_at_the_end
    assert ("cannot teach when to stop" in caplog.text) != asks_at_the_end


def test_a_stored_log_of_version_1_opens():
    ann, bob, cy = sorted(
        read(Path(__file__).parents[1] / "released" / "decisions-1.jsonl"), key=lambda each: each.task
    )
    assert ann.events == read_state(conversation("Ann")).events and ann.tools == TOOLS[:3]
    assert [len(each.calls) for each in ann.turns()] == [0, 1, 2, 0]
    assert actions(bob) == [REPLY, *ACTIONS[2:]] and not [*bob.turns()]
    assert cy.events == read_state(conversation("Cy")).events[1:-1] and actions(cy) == ACTIONS[:-1]

import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from nextmove.conversation.events import Tool
from nextmove.data.synthetic import TOOLS
from nextmove.errors import NextmoveError
from nextmove.serve.proxy.learning.ledger import setups
from nextmove.serve.proxy.learning.ledger.database import LEDGER, Ledger
from nextmove.serve.proxy.learning.ledger.episodes import forget, prune
from tests.serve.proxy.learning.rig import USAGE, calls, result, says, stored_bytes, user

FIND = calls(("a", "find_member", {"card": "1"}))


def taught(episode):
    return [episode.events[position].text or episode.events[position].tool for position, _ in episode.turns()]


def test_requests_join_into_the_episodes_that_were_played(start, traffic):
    rig = start()
    rig.feed(traffic[:12])
    assert [each.events for each in rig.episodes] == [each.events for each in traffic[:12]]
    assert [[*each.turns()] for each in rig.episodes] == [[*each.turns()] for each in traffic[:12]]
    assert rig.agents[0]["turns"] == sum(len([*each.turns()]) for each in traffic[:12])


def test_interleaved_conversations_with_one_opening_stay_apart(start):
    rig = start()
    first, second = (rig.say([user("Hi")], says(text)) for text in ("Hello!", "Good day."))
    rig.say([*second, user("Renew Emma")], says("Renewed."))
    rig.say([*first, user("Lend me Walden")], says("Lent."))
    assert [*map(taught, rig.episodes)] == [["Hello!", "Lent."], ["Good day.", "Renewed."]]
    assert len({episode.task for episode in rig.episodes}) == 2


def test_parallel_calls_stay_one_turn_though_the_client_rewrites_the_history(start):
    rig, clock = start(), {"role": "system", "content": "It is 9:00."}
    both = (("a", "find_member", {"card": "1"}), ("b", "search_catalog", {"title": "Emma"}))
    rig.say([clock, user("Card 1, Emma")], calls(*both, text="One moment."))
    later = [{"role": "system", "content": "It is 9:01."}, user("Card 1, Emma"), calls(*both)]
    rig.say([*later, result("a", "m1"), result("b", "lent")], says("It is out."))
    (episode,) = rig.episodes
    assert [[call.text for call in turn.calls] for turn in episode.turns()] == [["m1", "lent"], []]


def test_a_retry_is_one_turn_and_is_billed_twice(start):
    rig = start()
    for _ in range(2):
        history = rig.say([user("Card 1")], FIND)
    rig.say([*history, result("a", "m1")], says("lost"), status=503)
    for text in ("First try.", "Second try."):
        rig.say([*history, result("a", "m1")], says(text))
    (episode,), (agent,) = rig.episodes, rig.agents
    assert taught(episode) == ["m1", "Second try."]
    assert (agent["requests"], agent["turns"], agent["usage"]["output"], agent["unmetered"]) == (5, 2, 40, 0)


def test_a_cut_reply_teaches_nothing_even_when_it_comes_back_in_the_history(start):
    rig = start()
    history = rig.say([user("Tell me all")], says("Once upon a"), cut=True)
    rig.say([*history, user("Go on")], says("time."))
    assert taught(*rig.episodes) == ["time."]


def test_a_fork_teaches_only_its_own_turns(start):
    rig = start()
    opening = rig.say([user("Hello there")], says("Yes?"))
    rig.say([*rig.say([*opening, user("A")], says("a")), user("B")], says("b"))
    rig.say([*opening, user("C")], says("c"))
    assert [*map(taught, rig.episodes)] == [["Yes?", "a", "b"], ["c"]]


def test_names_keep_equal_conversations_apart_and_a_task_header_joins_their_task(start):
    rig = start()
    for name, text in (("one", "Hi"), ("two", "Hi"), ("three", "Ho")):
        rig.say([user(text)], says("Hello"), headers={"x-nextmove-episode": name, "x-nextmove-task": "greet"})
    assert (len(rig.episodes), len({episode.task for episode in rig.episodes})) == (3, 1)


@pytest.mark.parametrize("header", ["session-id", "x-session-id", "x-claude-code-session-id", "thread-id"])
def test_a_clients_own_session_names_the_episode(start, header):
    (rig := start()).say([user("Hello")], says("Hi"), headers={header: "ticket-1"})
    assert rig.ledger.value("SELECT name FROM episodes") == "ticket-1"


@pytest.mark.parametrize(
    "last", [[1], [{}], [{"role": "assistant", "tool_calls": 1}], [{"role": "tool", "tool_call_id": "nxmAAAAAA"}]]
)
def test_a_history_of_any_shape_is_metered(start, last):
    (rig := start()).say([user("Hello"), calls(("nxmAAAAAA", "find_member", {})), *last], says("Hi"))
    assert rig.agents[0]["usage"]["output"] == 10


def test_catalogs_tell_agents_apart_and_a_changed_one_is_the_same_agent(start):
    rig = start()
    for number, tools in enumerate((TOOLS, TOOLS[::-1], (*TOOLS, Tool("pay_fine")), (Tool("grep"), Tool("edit")), ())):
        rig.say([user(f"Request {number}")], says("Done."), tools=tools)
    assert sorted((agent["requests"], len(agent["other_setups"])) for agent in rig.agents) == [(1, 0), (1, 0), (3, 1)]


def test_a_catalog_that_changes_every_time_cannot_fill_the_ledger(start, monkeypatch):
    monkeypatch.setattr(setups, "MOST_SETUPS", 5)
    rig = start()
    for number in range(20):
        rig.say([user("Hi")], says("Hello"), tools=[Tool(f"tool_{number}")])
    assert rig.ledger.value("SELECT count(*) FROM agents") == len(rig.agents) == 5


def test_any_text_is_stored_whole(start):
    rig, text = start(), "\ud83d \0 '); DROP TABLE parts; -- 書"
    rig.say([user(text)], says(text), model=text, headers={"x-nextmove-episode": "é"})
    assert [event.text for event in rig.episodes[0].events] == [text, text]


def test_a_replay_takes_reported_usage_unless_it_cannot_be_the_whole_prompt(start):
    rig = start()
    for text in ("short", "long " * 5000):
        rig.say([user(text)], says("Yes"))
    assert [[each.usage for each in episode.receipts.values()] for episode in rig.episodes] == [[USAGE], []]


def test_mode_off_meters_and_keeps_no_text(start):
    rig = start(mode="off")
    rig.say([user("My name is Rumpelstiltskin")], says("Hello"))
    agent = rig.settle()
    assert (agent["stage"], agent["turns"], agent["usage"]["read"]) == ("metering", 1, 1000)
    assert b"Rumpelstiltskin" not in stored_bytes(rig.options.folder)


def test_redaction_keeps_a_value_the_same_in_message_and_call(start):
    rig, address = start(redact=True), "ada.lovelace@analytical.org"
    history = rig.say([user(f"I am {address}")], calls(("a", "find_member", {"card": address})))
    rig.say([*history, result("a", f"found {address}")], says("Welcome."))
    asked, call, _ = rig.episodes[0].events
    stand_in = asked.text.removeprefix("I am ")
    assert stand_in in call.arguments and stand_in in call.text
    assert address.encode() not in stored_bytes(rig.options.folder)


def test_a_forgotten_episode_leaves_no_trace_while_the_proxy_runs(start, eager):
    rig = start(model=eager)
    for name, card in (("kept", "55501"), ("gone", "77702")):
        rig.say([user(f"Please renew Emma. Card {card}.")], says("Yes"), headers={"x-nextmove-episode": name})
    assert b"77702" in stored_bytes(rig.options.folder)
    assert (forget(rig.options.folder, ["gone"]), forget(rig.options.folder, ["gone"])) == (1, 0)
    assert [call["episode"] for call in rig.agents[0]["latest_calls"]] == ["kept"]
    assert b"77702" not in stored_bytes(rig.options.folder)


def test_old_episodes_go_first_and_the_meter_stays(start):
    rig = start(keep_mb=1)
    for number in range(60):
        rig.say([user(f"{number} " + "x" * 50_000)], says("Done."))
    agent = rig.settle()
    assert sum(file.stat().st_size for file in rig.options.folder.glob(f"{LEDGER}*")) < 1.1e6
    assert rig.episodes[-1].events[0].text.startswith("59 ") and agent["episodes"] == 60
    prune(rig.ledger, before=agent["last_seen"] + 1, most_bytes=1e9)
    assert not rig.episodes


def test_the_folder_is_its_owners_alone_whatever_the_umask(start):
    before = os.umask(0)
    try:
        rig = start()
        rig.say([user("Hi")], says("Hello"))
        rig.settle()
    finally:
        os.umask(before)
    folder = rig.options.folder
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*"))} == {0}


def test_a_newer_format_a_damaged_file_and_a_wrong_path_are_named(tmp_path):
    with pytest.raises(NextmoveError, match="not a proxy's folder"):
        Ledger(tmp_path)
    Ledger(tmp_path, create=True).close()
    with closing(sqlite3.connect(tmp_path / LEDGER)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(NextmoveError, match="format version 2 is newer"):
        Ledger(tmp_path, create=True)
    (tmp_path / LEDGER).write_bytes(b"no database" * 100)
    with pytest.raises(NextmoveError, match="damaged"):
        Ledger(tmp_path, create=True)
    with pytest.raises(NextmoveError, match="not a folder"):
        Ledger(tmp_path / LEDGER, create=True)


def test_a_full_disk_loses_whole_requests_and_then_recording_goes_on(start, traffic):
    rig = start()
    rig.feed(traffic[:1])
    rig.ledger.rows(f"PRAGMA max_page_count = {rig.ledger.value('PRAGMA page_count')}")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        rig.say([user("x" * 100_000)], says("Lost."))
    rig.ledger.rows("PRAGMA max_page_count = 100000")
    rig.feed([replace(traffic[1], id="later")])
    assert [each.events for each in rig.episodes] == [each.events for each in traffic[:2]]

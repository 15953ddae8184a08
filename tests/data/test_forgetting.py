import gzip
import json
import stat
from pathlib import Path

import pytest

from nextmove.cli import main
from nextmove.data.decision_log import rewriting
from nextmove.data.decision_log.forgetting import forget
from nextmove.errors import NextmoveError
from tests.cli.test_inspect import keep_the_process  # noqa: F401
from tests.support.in_dialects import read
from tests.support.logged import conversation, interleave, play, reply, scripted_gate, steps, user

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.jsonl"


def write_three(log, sessions=True, **options):
    gate = scripted_gate(log=log, shadow=True, **options)
    names = ("Ann", "Bob", "Cyd")
    interleave(*(steps(gate, conversation(name), session=f"{name}@x.org" if sessions else None) for name in names))
    return gate


def kinds(log):
    return [json.loads(text)["kind"] for text in log.read_text().splitlines()]


def without(name, episodes):
    return [episode for episode in episodes if name not in episode.events[1].text]


@pytest.mark.parametrize("name", ["Ann", "Bob", "Cyd"])
@pytest.mark.parametrize("sessions", [True, False])
def test_nothing_is_left_and_the_others_stay_whole_under_their_ids(log, name, sessions):
    write_three(log, sessions)
    before, _ = read(log)
    [own] = (episode.id for episode in before if name in episode.events[1].text)
    chosen = {"sessions": [f"{name}@x.org"]} if sessions else {"episodes": [own]}
    assert forget([log], **chosen) == (4, 4, 0, [])
    assert name not in log.read_text()
    assert read(log) == (without(name, before), {})
    assert (kinds(log).count("nextmove.outcome"), stat.S_IMODE(log.stat().st_mode)) == (8, 0o600)

    once = log.read_bytes()
    assert (forget([log], **chosen).unmatched, log.read_bytes()) == (*chosen.values(), once)


def test_a_state_that_leaned_on_a_removed_one_is_written_out(log):
    gate = scripted_gate(log=log, shadow=True)
    shared = [user("Hi"), reply("Hello!")]
    for name in ("Ann", "Bob", "Cyd"):
        play(gate, [*shared, user(f"I am {name}."), reply("Yes?"), user("Bye."), reply("Bye.")])
    records = [*map(json.loads, log.read_text().splitlines())]
    before, _ = read(log)
    ann = {record["id"] for record in records[1:7]}
    assert any(record.get("state", {}).get("base") in ann for record in records[7:])
    forget([log], episodes=[records[3]["id"]])
    assert ("Ann" in log.read_text(), read(log)) == (False, (before[1:], {}))


def test_an_episode_takes_its_edited_continuations_along(log):
    gate, messages = scripted_gate(log=log, shadow=True), conversation("Ann")
    clock = iter(range(9))
    play(gate, messages, form=lambda messages: [{"role": "system", "content": f"At {next(clock)}."}, *messages[1:]])
    episodes, _ = read(log)
    assert len(episodes) > 1
    forget([log], episodes=[episodes[1].id])
    assert log.read_bytes() == b""


def test_writers_go_on_during_and_after(log, monkeypatch):
    gate = write_three(log)
    late = steps(gate, conversation("Dee"), session="Dee")
    again = steps(gate, conversation("Ann"), session="Ann@x.org")
    flush = rewriting._flush
    pending = [late, late, again]

    def write_meanwhile(file):
        while pending:
            next(pending.pop())
        flush(file)

    monkeypatch.setattr(rewriting, "_flush", write_meanwhile)
    assert forget([log], ["Ann@x.org"]).decisions == 5
    assert len([*late]) == 2
    episodes, skipped = read(log)
    assert (sorted(episode.task for episode in episodes), skipped) == (["Bob@x.org", "Cyd@x.org", "Dee"], {})
    assert [len([*episode.decisions()]) for episode in episodes] == [5] * 3


def test_a_run_that_is_killed_changes_nothing_and_the_next_clears_up(log, monkeypatch):
    write_three(log)
    before = log.read_bytes()
    with monkeypatch.context() as patch:  # as after a kill, nothing is cleaned up
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        patch.setattr(Path, "replace", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            forget([log], ["Ann@x.org"])
    assert log.read_bytes() == before
    assert [file.name for file in log.parent.iterdir() if b"Bob" in file.read_bytes() and file != log]
    forget([log], ["Bob@x.org"])
    assert not [file for file in log.parent.iterdir() if b"Bob" in file.read_bytes()]


def test_a_rotation_and_a_torn_line(log, capsys):
    write_three(log)
    lines = log.read_bytes().splitlines(keepends=True)
    log.with_name("decisions.jsonl.1.gz").write_bytes(gzip.compress(b"".join(lines[:2])))
    log.write_bytes(b"".join(lines[2:]) + lines[1][:-20])
    main(["forget", str(log.parent), "--session", "Ann@x.org", "--json"])
    removed = {"decisions": 4, "outcomes": 4, "torn_lines": 1, "proxy_episodes": 0, "unmatched": []}
    assert json.loads(capsys.readouterr().out) == removed
    assert b"Ann" not in log.read_bytes() + gzip.decompress(log.with_name("decisions.jsonl.1.gz").read_bytes())


def test_a_redacted_session_is_found_by_its_real_name(log):
    write_three(log, redact=True)
    assert "Ann@x.org" not in log.read_text()
    assert forget([log], ["Ann@x.org"])[:2] == (4, 4)


def test_the_releases_log(log):
    [stored] = RELEASED.rglob("decisions*.jsonl*")
    log.write_bytes(stored.read_bytes())
    before, _ = read(log)
    forget([log], episodes=[before[0].id])
    assert read(log)[0] == before[1:]


def test_what_cannot_be_rewritten_is_left_as_it_is(log, tmp_path):
    write_three(log)
    text = log.read_text()
    for damaged in (
        text.encode("utf-16"),
        text.encode() + b"a note\n",
        text.replace('"version":1', '"version":2').encode(),
    ):
        log.write_bytes(damaged)
        with pytest.raises(NextmoveError, match=r"decisions\.jsonl, line \d+"):
            forget([log], ["Ann@x.org"])
        assert log.read_bytes() == damaged
    (tmp_path / "chat.jsonl").write_text('{"messages": []}')
    with pytest.raises(SystemExit, match="no decision log"):
        main(["forget", str(tmp_path / "chat.jsonl"), "--session", "a"])
    with pytest.raises(SystemExit, match="--session or --episode"):
        main(["forget", str(log)])

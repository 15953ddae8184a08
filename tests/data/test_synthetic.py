import json
from collections import Counter

from nextmove.conversation.events import REPLY
from nextmove.data.logs import iter_episodes
from nextmove.data.synthetic import TOOLS, write_synthetic_log


def write(path, seed):
    write_synthetic_log(path, tasks=40, seed=seed)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_a_seed_fixes_the_log_and_keeps_its_tasks_apart(tmp_path):
    first, again, other = (write(tmp_path / "log.jsonl", seed) for seed in (1, 1, 2))
    assert first == again
    assert all(record["synthetic"] is True for record in first)
    runs = Counter(record["task_id"] for record in first)
    assert list(runs.values()) == [2] * 40
    assert runs.keys().isdisjoint(record["task_id"] for record in other)


def test_the_agent_uses_every_tool_looks_before_it_writes_and_sometimes_fails(tmp_path, caplog):
    write(tmp_path / "log.jsonl", seed=0)
    episodes = list(iter_episodes([tmp_path / "log.jsonl"]))
    assert not caplog.messages
    assert 0 < sum(not episode.successful for episode in episodes) < 20
    runs = [[decision.action for decision in episode.decisions()] for episode in episodes]
    assert {action for run in runs for action in run} == {REPLY, *(tool.name for tool in TOOLS)}
    assert {run[0] for run in runs} == {REPLY, "find_member"}
    for write_tool, lookup in [("borrow_book", "search_catalog"), ("renew_loan", "list_loans")]:
        assert all(run[run.index(write_tool) - 1] == lookup for run in runs if write_tool in run)

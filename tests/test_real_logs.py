"""The whole job with the real encoder on real logs. Airline is the smallest set that has a test split."""

import json
from collections import defaultdict

import pytest

import nextmove
from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import State, chat_state
from nextmove.data.files.containers import read_records
from nextmove.data.logs import iter_episodes
from nextmove.data.tool_files import read_tools
from nextmove.gate.local import Local
from nextmove.model.engine import open_engine
from nextmove.model.questions import agent_questions
from nextmove.training.distractors import strangers
from tests.conftest import run_command

pytestmark = pytest.mark.slow

UNSEEN = {
    "name_bird": ("Identify a bird from its description.", "What bird has a red breast and sings at night?"),
    "count_calories": ("Count the calories in a meal.", "How many calories are in a bowl of ramen?"),
    "tune_guitar": ("Give the notes for a guitar tuning.", "Help me put my guitar in drop D tuning."),
}


def some_runs(log, folder, count=4):
    """The first successful runs of each task. More of the same task teach little, and take minutes."""
    by_task = defaultdict(list)
    for record in read_records(log):
        by_task[record.value["task_id"]] += [record.value] * (record.value["reward"] >= 1)
    (part := folder / log.stem).write_text(
        "".join(json.dumps(run) + "\n" for runs in by_task.values() for run in runs[:count])
    )
    return part


@pytest.fixture(scope="module")
def airline(trajectories, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real") / "airline"
    result = run_command("train", some_runs(trajectories / "airline/train.jsonl.gz", folder.parent), "--out", folder)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="module")
def model(airline):
    return nextmove.load(airline, device="cpu")


@pytest.fixture(scope="module")
def options(trajectories):
    return {REPLY: None} | {tool.name: tool.description for tool in read_tools(trajectories / "airline/tools.json")}


def test_it_beats_its_baselines(airline, trajectories, tmp_path):
    log = some_runs(trajectories / "airline/test.jsonl.gz", tmp_path)
    report = json.loads(run_command("evaluate", airline, log, "--json").stdout)
    assert report["tasks"] == 19
    assert report["accuracy"] > max(0.58, *(baseline["accuracy"] for baseline in report["baselines"].values()))
    assert report["aurc"] < report["aurc_random"]


@pytest.mark.parametrize("name", UNSEEN)
def test_a_tool_that_training_never_saw_can_be_chosen(model, options, name):
    assert name not in {each.tool.name for each in strangers()}
    offered = options | {tool: description for tool, (description, _) in UNSEEN.items()}
    assert model.ask(UNSEEN[name][1], agent_questions(offered))["next"]["choice"] == name


def test_the_engine_for_reads_differs_only_after_a_refusal(airline, trajectories):
    whole, tools = open_engine(airline, "cpu"), read_tools(trajectories / "airline/tools.json")
    said = ["Cancel reservation ZFA04Y. I am sofia_kim_7287.", "Shall I cancel ZFA04Y?", "No, leave it as it is."]
    events, backends = tuple(map(Event, ("user", "reply", "user"), said)), [Local(whole), Local(whole.for_reads())]
    heeding, plain = (backend(State(events[:1]), tools).probabilities for backend in backends)
    assert heeding["get_reservation_details"] == pytest.approx(plain["get_reservation_details"], abs=1e-5)
    heeding, plain = (backend(State(events), tools).probabilities for backend in backends)
    assert heeding["cancel_reservation"] < plain["cancel_reservation"] / 2


def test_unrelated_options_hardly_change_the_choice(model, options, trajectories):
    many = options | {f"{name}_{n}": description for name, (description, _) in UNSEEN.items() for n in range(80)}
    episode = next(each for each in iter_episodes([trajectories / "airline/test.jsonl.gz"]) if each.successful)
    for decision in episode.decisions():
        state = chat_state(episode.events[: decision.position])
        few, crowded = (model.ask(state, agent_questions(each))["next"] for each in (options, many))
        assert crowded["choice"] == few["choice"]
        assert sum(crowded["probabilities"][name] for name in options) > 0.7

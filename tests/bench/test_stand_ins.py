import json
import re

import pytest

from nextmove import Agent, Completion, Gate, Narrow, Reflexion
from nextmove.agent.calls import call_message
from nextmove.bench.world.catalog import CATALOG, TOOL_LIST, TOOLS
from nextmove.bench.world.difficulty import measure_difficulty, stand_in_figures
from nextmove.bench.world.judge import judge
from nextmove.bench.world.lookups import LOOKUP_RULES
from nextmove.bench.world.playing import NoGate, play
from nextmove.bench.world.probes import probes
from nextmove.bench.world.simulate import write_logs
from nextmove.bench.world.splits import make_tasks, material
from nextmove.bench.world.stand_ins import CHEAP, IDEAL, STRONG, StandIn
from nextmove.bench.world.world import World
from nextmove.data.logs import iter_episodes
from nextmove.data.tool_files import read_tools
from tests.conftest import run_command
from tests.released.bench_keys import lost_keys
from tests.support.world_tasks import arguments_of, world_of

pytestmark = pytest.mark.slow

TASKS = make_tasks("training", 300)


def test_the_rates_are_those_that_were_fixed_before_any_model_ran():
    rates = [(profile.error, profile.hard_error, profile.notices) for profile in (*STRONG, CHEAP)]
    assert rates == [(0.07, 0.14, 0.5), (0.06, 0.26, 0.6), (0.09, 0.11, 0.4), (0.15, 0.35, 0.2)]


@pytest.mark.parametrize("profile", STRONG)
def test_a_strong_stand_in_succeeds_about_as_often_as_the_papers(profile):
    assert stand_in_figures(TASKS, profile, seeds=1)["success"] == pytest.approx(0.88, abs=0.05)


def test_the_cheap_one_escalates_half_of_the_steps_and_does_better_for_it():
    alone, escalating = stand_in_figures(TASKS, CHEAP, seeds=1), stand_in_figures(TASKS, STRONG[0], CHEAP, seeds=1)
    assert escalating["calls"] / alone["calls"] == pytest.approx(0.5, abs=0.05)
    assert alone["success"] + 0.05 < escalating["success"] == pytest.approx(0.87, abs=0.05)


def test_a_step_costs_less_with_fewer_tools():
    world = world_of("add_task")
    llm = StandIn(IDEAL, world)
    one = [tool for tool in TOOL_LIST if tool["function"]["name"] == "create_task"]
    narrow, wide = (llm.complete(world.opening, tools) for tools in (one, TOOL_LIST))
    assert narrow.message == wide.message and 5 * narrow.input_tokens < wide.input_tokens
    run = play(world, llm)
    assert run.cost == pytest.approx((2.5 * run.input_tokens + 10 * run.output_tokens) / 1e6)


def test_a_gate_that_shows_the_wrong_tool_makes_even_the_ideal_one_fail():
    class WrongGate(NoGate):
        def decide(self, state, *, session=None):
            return Narrow(tools=("book_flight",), cheap=True, reason="scripted")

    world = world_of("hold_or_book", buy=False)
    play(world, StandIn(IDEAL, world), StandIn(IDEAL, world), WrongGate())
    assert not judge(world.state).success


def test_stand_ins_run_behind_a_real_gate_and_each_step_can_be_graded(model):
    gate = Gate(model, TOOL_LIST, tau=0.1, rules=LOOKUP_RULES)  # the library desk's model, so it is mostly wrong
    for task in TASKS[:10]:
        world = World(task)
        run = play(world, StandIn(STRONG[0], world), StandIn(CHEAP, world), gate)
        assert len([*probes(task, run.messages)]) == len(run.steps)
        assert all(step.result.probabilities for step in run.steps)


def test_a_lookup_rule_keeps_a_guessed_address_from_the_world(model):
    world = world_of("send_or_draft", send=True)

    class Hasty:
        def complete(self, messages, tools):
            if len(messages) == len(world.opening):
                return Completion(call_message("send_email", arguments_of(world, 2)))
            return StandIn(IDEAL, world).complete(messages, tools)

    run = play(world, Hasty(), gate=Gate(model, TOOL_LIST, rules=LOOKUP_RULES, shadow=True))
    assert judge(world.state).success and len(world.turns) == len(run.steps) - 1
    due = [probe.situation.valid[0].tool for probe in probes(world.task, run.messages)]
    assert due == ["search_contacts", "search_contacts", "send_email", "respond_to_user"]


def test_reflections_help_more_than_trying_again():
    def solved(task, memory):
        world = World(task)
        agent = Agent(NoGate(), world.functions, StandIn(CHEAP, world))
        reflexion = Reflexion(agent, world.reset, evaluator=lambda _: judge(world.state).success, memory=memory)
        trials = reflexion.run(world.opening, user=world.user)
        assert world.trial == len(trials)
        return len(trials) == 1, trials[-1].failure is None

    (first, retried), (same, reflected) = (
        [*map(sum, zip(*(solved(task, memory) for task in TASKS[:120]), strict=True))] for memory in (0, 3)
    )
    assert first == same < retried < reflected


def test_simulate_writes_ordinary_logs_with_no_label_and_the_same_bytes_for_a_seed(tmp_path):
    log, tools = tmp_path / "log.jsonl", tmp_path / "tools.json"
    assert run_command("simulate", "--out", log, "--tools-out", tools, "--tasks", 40).returncode == 0
    episodes = [*iter_episodes([log])]
    assert len({episode.task for episode in episodes}) == 40
    assert {episode.successful for episode in episodes} == {True, False}
    assert read_tools(tools) == episodes[0].tools == CATALOG
    text = log.read_text()
    assert json.loads(text.splitlines()[0]).keys() == {"id", "task_id", "reward", "synthetic", "tools", "messages"}
    assert {family.name for family in material("test").families}.isdisjoint({*re.findall(r"\w+", text)} - {*TOOLS})
    write_logs(log, 40)
    assert log.read_text() == text
    write_logs(log, 40, seed=1)
    assert log.read_text() != text


def test_simulate_names_a_path_that_it_cannot_write(tmp_path):
    result = run_command("simulate", "--out", tmp_path / "absent" / "log.jsonl")
    assert result.returncode == 1 and "absent" in result.stderr and "Traceback" not in result.stderr


def test_the_baselines_are_scored_apart_on_unseen_families(model):
    report = measure_difficulty(make_tasks("development", 20), model, training_tasks=100)
    assert not lost_keys("world", report)
    scores = report["baselines"]
    assert scores["most_frequent"]["accuracy"] < scores["tfidf"]["accuracy"] < 1
    assert scores["tfidf"].keys() >= {"seen", "unseen", "tasks", "ece"} and "untrained" in scores

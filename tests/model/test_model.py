import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nextmove
from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import chat_state, router_state
from nextmove.data.logs import iter_episodes
from nextmove.model.cache import Cache
from nextmove.model.encoder.compiled import CompiledRuntime
from nextmove.model.encoder.runtimes import TorchRuntime
from nextmove.model.folder import ENCODER
from nextmove.model.questions import DONE, agent_questions
from tests.conftest import OPTIONS, QUESTIONS


def numbers(answers):
    return answers["next"]["probabilities"] | {"(done)": answers["done"]["noul"]}


def noul(model, state, instructions=None, criteria=None):
    return model.ask(state, {"q": {"type": "noul", "instructions": instructions, "criteria": criteria}})["q"]


@pytest.mark.parametrize("form", [chat_state, router_state])
def test_it_answers_both_forms_of_state_on_new_tasks(model, decisions, form):
    answers = [(model.ask(form(events), QUESTIONS), decision) for events, decision in decisions]
    assert np.mean([answer["next"]["choice"] == decision.action for answer, decision in answers]) > 0.8
    assert np.mean([(answer["done"]["noul"] > 0.5) == decision.done for answer, decision in answers]) > 0.9
    assert all(each["x_calibrated"] and not each["x_truncated"] for answer, _ in answers for each in answer.values())


def test_order_ids_and_other_questions_move_nothing(model, states):
    rng = random.Random(0)
    for state in states[:20]:
        shuffled = agent_questions(dict(rng.sample(sorted(OPTIONS.items()), len(OPTIONS))))
        extra = {"type": "score", "instructions": "How polite is the user?", "criteria": ["rude", "polite"]}
        swapped = model.ask(state, {"x": extra, "next": shuffled["done"], "done": shuffled["next"]})
        expected = numbers(model.ask(state, QUESTIONS))
        assert numbers({"next": swapped["done"], "done": swapped["next"]}) == pytest.approx(expected, abs=1e-3)
        assert noul(model, state, DONE)["noul"] == pytest.approx(expected["(done)"], abs=1e-3)


def test_the_cache_and_threads_move_nothing(model, folder, states):
    expected = [numbers(model.ask(state, QUESTIONS)) for state in states[:40]]
    cold = nextmove.load(folder, device="cpu")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda state: numbers(cold.ask(state, QUESTIONS)), states[39::-1]))
    assert answers[::-1] == [pytest.approx(each, abs=1e-3) for each in expected]


def test_255_options(model, states, decisions):
    many = OPTIONS | {f"tool_{n}": f"Water plant number {n}." for n in range(255 - len(OPTIONS))}
    answer = model.ask(states[1], agent_questions(many))["next"]
    assert list(answer["probabilities"]) == list(many)
    assert sum(answer["probabilities"].values()) == pytest.approx(1, abs=0.02)
    # The tiny encoder cannot tell that these are unrelated. test_real_logs.py holds the real one to a stricter bar.
    chosen = [model.ask(state, agent_questions(many))["next"]["choice"] for state in states]
    assert np.mean([choice == each.action for choice, (_, each) in zip(chosen, decisions, strict=True)]) > 0.6


def test_several_next_action_questions_are_answered_as_if_alone(model, states):
    lists = [OPTIONS | {f"tool_{part}_{n}": None for n in range(100)} for part in range(3)]
    questions = {str(number): agent_questions(each)["next"] for number, each in enumerate(lists)}
    together = model.ask(states[1], questions)
    for name, question in questions.items():
        alone = model.ask(states[1], {name: question})[name]
        assert together[name]["probabilities"] == pytest.approx(alone["probabilities"], abs=1e-3)


def test_replying_may_have_any_description_or_another_name(model, states):
    tools = {name: text for name, text in OPTIONS.items() if name != REPLY}
    expected = model.ask(states[0], QUESTIONS)["next"]["probabilities"][REPLY]
    for name, text in [(REPLY, None), (REPLY, {"what": "Answer", "not_for": "Work"}), ("reply", "Reply to the user.")]:
        answer = model.ask(states[0], agent_questions(tools | {name: text}))["next"]
        assert answer["probabilities"][name] == pytest.approx(expected, abs=1e-3)


def test_the_inverse_of_done_is_its_complement(model, states):
    done = noul(model, states[2], "The task is finished.")["noul"]
    assert noul(model, states[2], "The task is not finished.")["noul"] == pytest.approx(1 - done, abs=1e-3)
    assert noul(model, states[2], criteria={"false": "The task is not finished."})["noul"] == done


def test_described_sides_outrank_the_instructions(model, states):
    done = noul(model, states[2], DONE)["noul"]
    finished, unfinished = "The task is finished.", "The task is not finished."
    assert noul(model, states[2], "Answer yes or no.", {"true": finished, "false": unfinished})["noul"] == done
    assert noul(model, states[2], DONE, {"true": "Yes", "false": "No"})["noul"] == done
    swapped = noul(model, states[2], DONE, {"true": unfinished, "false": finished})
    assert swapped["noul"] == pytest.approx(1 - done, abs=1e-3)
    assert not noul(model, states[2], DONE, {"true": "Is the customer angry?"})["x_calibrated"]


def test_done_holds_once_the_reply_is_in_the_state(model, new_log):
    episodes = [episode for episode in iter_episodes([new_log]) if episode.successful]
    assert np.mean([noul(model, chat_state(each.events), DONE)["noul"] > 0.5 for each in episodes]) > 0.9


@pytest.mark.parametrize(
    "state",
    [
        chat_state([Event("user", "Is it raining?"), Event("call", "No", "weather", "{}")]),
        {"messages": [{"role": "assistant", "content": [{"type": "tool_use", "name": "list_loans"}]}]},
    ],
    ids=["another agent's run", "another dialect"],
)
def test_done_is_not_called_calibrated_on_foreign_ground(model, state):
    assert not noul(model, state, DONE)["x_calibrated"]


def test_other_questions_are_untrained_and_follow_their_statement(model, states):
    # With a described side: the tiny encoder finds all texts so alike that a bare statement is always certain.
    statements = ("Is the customer angry?", "Has the order shipped?")
    angry, shipped = (noul(model, states[2], text, {"false": "It is raining."}) for text in statements)
    assert not angry["x_calibrated"] and not shipped["x_calibrated"]
    assert len({angry["noul"], shipped["noul"], noul(model, states[2], DONE)["noul"]}) == 3
    assert not noul(model, states[2], statements[0])["x_calibrated"]
    last = {"type": "choice", "instructions": "Which tool was called last?", "criteria": OPTIONS}
    assert not model.ask(states[2], {"q": last})["q"]["x_calibrated"]


@pytest.mark.parametrize("names", [["weather"], ["weather", "news", "maps", "music", "list_loans"]])
def test_another_agents_catalog_is_not_called_calibrated(model, names):
    answer = model.ask("Is it raining?", agent_questions(dict.fromkeys([REPLY, *names])))["next"]
    assert not answer["x_calibrated"]


@pytest.mark.parametrize(
    "state",
    [
        "word " * 400,
        chat_state([Event("user", "Hi"), Event("call", "x" * 8001, "list_loans", "{}")]),
        chat_state([Event("user", "Hi"), *[Event("call", "ok", "list_loans", "{}")] * 129]),
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
    ],
    ids=["long request", "long result", "many calls", "image"],
)
def test_an_unread_part_is_reported(model, state):
    answers = model.ask(state, QUESTIONS | {"other": {"type": "noul", "instructions": "Is the customer angry?"}})
    assert all(answer["x_truncated"] for answer in answers.values())


text = st.text(st.characters(), max_size=20)  # lone surrogates included
keys = st.sampled_from(["messages", "role", "content", "user_request", "actions_taken", "tool", "result"]) | text
values = st.recursive(
    st.none() | st.booleans() | st.integers() | text | st.sampled_from(["user", "assistant", "tool"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(text | st.lists(values, max_size=3) | st.dictionaries(keys, values, max_size=3))
def test_any_json_is_a_state(model, state):
    answers = model.ask(state, QUESTIONS)
    assert sum(answers["next"]["probabilities"].values()) == pytest.approx(1, abs=1e-3)
    assert 0 <= answers["done"]["noul"] <= 1


def test_the_cache_computes_once_and_drops_the_least_recent():
    computed = []
    cache = Cache(lambda keys: [computed.append(key) or key.upper() for key in keys], lambda key, _: len(key), budget=4)
    assert cache.get(["aa", "b", "aa"]) == ["AA", "B", "AA"]
    assert cache.get(["cc", "too long"]) == ["CC", "TOO LONG"]
    cache.get(["aa", "b"]), cache.get(["aa"]), cache.get(["dd"]), cache.get(["aa", "b"])
    assert computed == ["aa", "b", "cc", "too long", "aa", "b", "dd", "b"]
    assert cache.size <= 4


def test_the_compiled_encoder_matches_batched_torch(folder):
    texts = [[2, *range(10, 10 + length), 3] for length in (40, 1, 14, 15, 90)]
    compiled, reference = CompiledRuntime(folder / ENCODER), TorchRuntime(folder / ENCODER, "cpu")
    for ours, theirs in zip(compiled(texts), reference(texts), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.08)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_matches_the_cpu(model, folder, states):
    on_gpu = nextmove.load(folder, device="cuda")
    for state in states:
        assert numbers(on_gpu.ask(state, QUESTIONS)) == pytest.approx(numbers(model.ask(state, QUESTIONS)), abs=0.01)


def python_without(packages, code):
    """Run code where these packages cannot be imported."""
    script = f"import sys; sys.modules.update(dict.fromkeys({packages.split()})); {code}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_serving_needs_no_training_package(folder):
    ask = f"nextmove.load('{folder}', device='cpu').ask('Hi', {QUESTIONS})"
    code = f"import nextmove.cli, nextmove.serve.run; print({ask})"
    result = python_without("torch transformers datasets sklearn scipy accelerate", code)
    assert "'x_calibrated': True" in result.stdout, result.stderr


def test_the_model_and_its_benchmark_import_on_a_bare_gpu_machine():
    code = "import nextmove.cli, nextmove.bench.speed"
    absent = "starlette uvicorn datasets ijson orjson openvino pydantic aiohttp yarl backports prometheus_client"
    result = python_without(f"{absent} httpx jsonschema matplotlib openai psutil pyarrow referencing", code)
    assert result.returncode == 0, result.stderr

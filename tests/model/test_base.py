"""The shipped English base model, on a catalog that is in none of its sources."""

import json
from random import Random

import numpy as np
import pytest

import nextmove
from nextmove.base import build, recipe
from nextmove.base.disguises import resized, reworded
from nextmove.base.written.functions import function_episodes
from nextmove.base.written.generate import written_episodes
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.states import read_state
from nextmove.conversation.tools import openai_tool
from nextmove.data.synthetic import write_synthetic_log
from nextmove.model.folder import ENGLISH, read_manifest
from nextmove.model.handmade.parameters import outline
from nextmove.model.questions import DONE, NEXT_ACTION
from nextmove.model.routing.language import English
from nextmove.model.shipped import SHIPPED, chosen_folder, default_folder
from nextmove.train import Settings, train


def tool(name, description, **parameters):
    properties = {key: {"type": kind, "description": key.replace("_", " ")} for key, kind in parameters.items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": [*parameters]})


TOOLS = [
    tool("get_tide_times", "Get the times of high and low tide at a harbour.", harbour="string", date="string"),
    tool("get_berth_status", "Get the status of a berth in the marina.", berth_id="string"),
    tool("convert_knots", "Convert a speed in knots to kilometres an hour.", knots="number"),
]
NAMED = {each.name: each.description for each in TOOLS}
KINDS = {
    "more_info": "Get the missing details from the user first.",
    "no_way": "Explain that none of the functions is able to do this.",
}
LEANS_TO_ASKING = pytest.mark.xfail(strict=True, reason="the base model asks for more, though the request is complete")
TIDE = "When is high tide at Falmouth on 2027-03-02?"
BERTH = "What is the status of berth B4417?"
UNSERVED = "Translate 'good morning' into Swahili."


@pytest.fixture(scope="module")
def base(private_cache):
    return nextmove.load(device="cpu")


def state(*messages, tools=TOOLS):
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    return {"messages": messages, "tools": [*map(openai_tool, tools)]}


def choose(model, asked, options, instructions=NEXT_ACTION):
    return model.ask(asked, {"q": {"type": "choice", "instructions": instructions, "criteria": options}})["q"]


@pytest.mark.parametrize("schemas", [True, False])
@pytest.mark.parametrize(
    ("said", "action"),
    [
        (TIDE, "get_tide_times"),
        (BERTH, "get_berth_status"),
        ("What is 18 knots in km/h?", "convert_knots"),
        (UNSERVED, REPLY),
    ],
)
def test_it_picks_the_tool_or_replies(base, said, action, schemas):
    answer = choose(base, state(said) if schemas else said, NAMED | {REPLY: None})
    assert (answer["choice"], answer["x_calibrated"]) == (action, True) and "x_warning" not in answer


def test_it_replies_and_is_done_once_the_call_has_answered(base):
    function = {"name": "get_berth_status", "arguments": '{"berth_id": "B4417"}'}
    call = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    after = state(BERTH, call, {"role": "tool", "tool_call_id": "1", "content": '{"status": "free"}'})
    assert choose(base, after, NAMED | {REPLY: None})["choice"] == REPLY
    before, then = (
        base.ask(each, {"q": {"type": "noul", "instructions": DONE}})["q"] for each in (state(BERTH), after)
    )
    assert before["noul"] < 0.5 < then["noul"] and then["x_calibrated"]


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        pytest.param(TIDE, "use_function", marks=LEANS_TO_ASKING),
        (BERTH, "use_function"),
        ("What is the status of my berth in the marina?", "more_info"),
        (UNSERVED, "no_way"),
    ],
)
def test_it_calls_asks_or_gives_up(base, said, kind):
    assert choose(base, state(said), KINDS | {"use_function": "Run one of the functions."})["choice"] == kind


def test_calling_is_as_likely_as_all_tools_together_and_likelier_for_a_complete_request(base):
    options = KINDS | {"use_function": "Run one of the functions."}
    calling, lacking = (
        choose(base, state(said), options)["probabilities"]["use_function"]
        for said in (BERTH, "What is the status of my berth in the marina?")
    )
    assert calling > 3 * lacking
    by_tool = choose(base, state(BERTH), KINDS | NAMED)["probabilities"]
    assert sum(by_tool[name] for name in NAMED) == pytest.approx(calling, abs=1e-3)


@pytest.mark.parametrize("schemas", [True, False])
def test_it_calls_for_a_plain_command(base, schemas):
    said = "Convert 18 knots to kilometres an hour."
    assert choose(base, state(said) if schemas else said, NAMED | {REPLY: None})["choice"] == "convert_knots"


def test_a_plain_reply_takes_the_kinds_that_have_no_option(base):
    plain, split = (
        choose(base, state(UNSERVED), NAMED | {REPLY: None} | more)["probabilities"] for more in ({}, KINDS)
    )
    assert plain[REPLY] == pytest.approx(sum(split[name] for name in (REPLY, *KINDS)), abs=1e-3)


def test_without_a_way_to_reply_the_tools_share_all_and_their_order_has_no_say(base):
    answer = choose(base, state(BERTH), NAMED, "Which tool should be used?")
    assert sum(answer["probabilities"].values()) == pytest.approx(1, abs=1e-3) and answer["x_calibrated"]
    backwards = choose(base, state(BERTH), dict(reversed(NAMED.items())), "Which tool should be used?")
    assert backwards["probabilities"] == pytest.approx(answer["probabilities"], abs=2e-4)


def test_a_listed_tool_is_never_taken_for_a_reply(base):
    asking = tool("ask_user", "Ask the user a question.", question="string")
    offered = NAMED | {asking.name: asking.description, REPLY: None}
    as_tool, as_reply = (choose(base, state(UNSERVED, tools=[*TOOLS, *more]), offered) for more in ([asking], []))
    assert as_tool["probabilities"] != as_reply["probabilities"]
    assert choose(base, state(BERTH, tools=[*TOOLS, asking]), offered)["choice"] == "get_berth_status"


def test_a_question_that_is_not_the_agents_is_not_called_calibrated(base):
    answer = choose(
        base, "I was charged twice.", {"billing": None, "sales": None}, "Which team should get this ticket?"
    )
    assert (answer["choice"], answer["x_calibrated"]) == ("billing", False)


@pytest.mark.parametrize("tools", [[1, None], "x", [{"name": "a", "parameters": {"properties": 3, "required": {}}}]])
def test_odd_tools_in_a_state_do_no_harm(base, tools):
    assert choose(base, state(BERTH) | {"tools": tools}, NAMED | {"a": None})["choice"] == "get_berth_status"


def test_an_outline_is_bounded_and_stays_as_it_is():
    wide = {f"p{number}": {"type": "float", "description": "x" * 9999, "enum": [*"ab", 3]} for number in range(999)}
    once = outline(Tool("t", parameters={"properties": wide, "required": [*wide, 7]}))
    assert len(once) < 20_000 and outline(Tool("t", parameters=json.loads(once))) == once


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("Qual é o horário da maré alta amanhã em Lisboa?", False),
        ("¿Puedes cancelar mi reserva, por favor?", False),
        ("Ich möchte meine Bestellung stornieren.", False),
        ("내일 만조 시간이 언제인가요?", False),
        ("明天几点涨潮", False),
        ("Delete the subnet.", True),
        ("Book São João da Madeira for José Antônio.", True),
        ("kubectl get pods -n kube-system fails with ImagePullBackOff", True),
        ("W5838674", True),
        ("", True),
    ],
)
def test_english_is_told_from_other_languages(private_cache, text, english):
    assert English(default_folder() / ENGLISH)(read_state(text)) == english


def test_it_says_when_a_state_is_beyond_it(base):
    questions = {
        "next": {"type": "choice", "instructions": NEXT_ACTION, "criteria": NAMED | {REPLY: None}},
        "angry": {"type": "noul", "instructions": "The user is angry."},
        "urgency": {"type": "score", "instructions": "How urgent is it?", "criteria": ["calm", "pressing"]},
    }
    answers = base.ask("Converta dezoito nós para quilômetros por hora, por favor.", questions)
    assert all("--multilingual" in each["x_warning"] and not each["x_calibrated"] for each in answers.values())
    assert max(answers["next"]["confidence"], answers["urgency"]["confidence"]) <= 0.2
    assert 0.4 <= answers["angry"]["noul"] <= 0.6


def test_the_gate_takes_it_when_no_model_is_named(base):
    hinted = [openai_tool(each) | {"annotations": {"readOnlyHint": True}} for each in TOOLS]
    result = nextmove.Gate(tools=hinted, tau=0.5).decide([{"role": "user", "content": BERTH}])
    assert isinstance(result, nextmove.Call)
    assert (result.tool, [*result.arguments.values()]) == ("get_berth_status", ["B4417"])
    assert result.probabilities == pytest.approx(
        choose(base, state(BERTH), NAMED | {REPLY: None})["probabilities"], abs=1e-3
    )
    assert isinstance(nextmove.Gate(base, hinted).decide(BERTH), nextmove.Escalate)  # it promises no risk


@pytest.mark.slow
def test_few_tasks_start_from_it(base, tmp_path, monkeypatch):
    monkeypatch.setattr("nextmove.training.handmade.fit._MIN_STEPS", 20)
    write_synthetic_log(log := tmp_path / "log.jsonl", tasks=5, seed=0)
    manifest = train([log], tmp_path / "model", Settings(device="cpu"))
    assert (manifest.data["from"], manifest.general, manifest.is_base) == (base.name, True, False)
    assert (
        choose(nextmove.load(tmp_path / "model"), state(BERTH), NAMED | {REPLY: None})["choice"] == "get_berth_status"
    )


@pytest.mark.slow
def test_the_multilingual_one_reads_portuguese_about_english_tools(private_cache):
    model = nextmove.load(device="cpu", multilingual=True)
    for said, action in [
        ("Converta 18 nós para quilômetros por hora.", "convert_knots"),
        ("Qual é o estado do ancoradouro B4417 na marina?", "get_berth_status"),
        ("Traduza 'bom dia' para o japonês.", REPLY),
    ]:
        answer = choose(model, state(said), NAMED | {REPLY: None})
        assert (answer["choice"], answer["x_calibrated"]) == (action, True)


@pytest.mark.slow
def test_the_multilingual_one_ranks_bare_names_by_their_meaning_in_any_order(private_cache):
    model, names = nextmove.load(device="cpu", multilingual=True), ["water_plants", "lock_door", "feed_cat", "pay_rent"]
    for said, action in [("Regue as plantas", "water_plants"), ("Tranque a porta", "lock_door")]:
        forward, backward = (choose(model, said, dict.fromkeys(each)) for each in (names, names[::-1]))
        assert forward["choice"] == action
        assert forward["probabilities"] == pytest.approx(backward["probabilities"], abs=2e-4)


def test_multilingual_goes_with_no_model(folder):
    with pytest.raises(nextmove.NextmoveError, match="has its own encoder"):
        chosen_folder(folder, multilingual=True)


def test_the_shipped_weights_are_whole_small_and_never_saw_retail():
    for encoder, weights in SHIPPED.items():
        manifest = read_manifest(weights)
        assert (manifest.encoder, manifest.is_base, manifest.data["sources"]) == (encoder, True, [*recipe.PORTIONS])
    assert "retail" not in recipe.PORTIONS
    assert sum(file.stat().st_size for weights in SHIPPED.values() for file in weights.iterdir()) < 20e6


def test_a_disguise_still_offers_every_tool_that_is_called():
    rng, strangers = Random(0), [Tool(f"other_{number}") for number in range(12)]
    for episode in list(written_episodes(rounds=1))[::5]:
        disguised = resized(reworded(episode, rng), strangers, rng)
        names = [each.name for each in disguised.tools]
        assert {event.tool for event in disguised.events} - {""} <= set(names) and len(set(names)) == len(names)
        assert [event[:2] for event in disguised.events] == [event[:2] for event in episode.events]


def test_the_recipe_builds_a_model_and_scores_the_sources_that_are_left_out(tiny_encoder, tmp_path, monkeypatch):
    sources = {"written": list(written_episodes(rounds=1))[::9], "functions": list(function_episodes())}
    monkeypatch.setattr(recipe, "PORTIONS", {"written": recipe.Portion(-1, 20), "functions": recipe.Portion(0, 90, 0)})
    monkeypatch.setattr("nextmove.training.handmade.fit._MIN_STEPS", 20)
    manifest = build.build(sources, {}, tmp_path / "base", str(tiny_encoder), "cpu")
    assert (manifest.data["sources"], [*manifest.held_out]) == (["written", "functions"], ["functions"])
    shares = choose(nextmove.load(tmp_path / "base"), state(BERTH), NAMED | KINDS)["probabilities"]
    assert np.isclose(sum(shares.values()), 1, atol=1e-3)

"""The shipped base model on development probes, in chat form and in the router's."""

import tomllib
from pathlib import Path

import pytest

import nextmove
from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import chat_state, router_state
from nextmove.model.questions import agent_questions

pytestmark = pytest.mark.slow

PROBES = tomllib.loads(Path(__file__).with_name("development_probes.toml").read_text("utf-8"))
QUESTIONS = agent_questions(PROBES["tools"] | {REPLY: "Answer the user."})
REMINDER = "<system-reminder>Your todo list is empty. Do not mention this.</system-reminder>"


@pytest.fixture(scope="module")
def base(private_cache):
    return nextmove.load(device="cpu")


def event(text):
    tool, called, result = text.partition(" -> ")
    if called:
        return Event("call", result, tool, "{}")
    return Event("reply", text[3:]) if text.startswith("A: ") else Event("user", text)


def passes(model, case, form):
    events, _, right = case.rpartition(" => ")
    answers = model.ask(form([*map(event, events.split(" // "))]), QUESTIONS)
    name = right.lstrip("!").replace("reply", REPLY)
    holds = answers["done"]["noul"] > 0.5 if name == "done" else answers["next"]["choice"] == name
    return holds != right.startswith("!")


@pytest.mark.parametrize("form", [chat_state, router_state])
def test_it_passes_most_development_probes(base, form):
    """The head alone passes 21 of the 49."""
    assert sum(passes(base, case, form) for cases in PROBES["cases"].values() for case in cases) >= 35


def test_a_reminder_that_comes_as_a_message_of_its_own_changes_no_answer(base):
    events = [event("Start the kiln."), event("start_kiln -> Firing has begun.")]
    assert base.ask(chat_state([*events, event(REMINDER)]), QUESTIONS) == base.ask(chat_state(events), QUESTIONS)


def test_a_request_is_found_amid_a_long_story_which_is_still_marked(base):
    story = [f"In {1990 + year} we spent the whole summer with my aunt, and it rained." for year in range(24)]
    answer = base.ask(" ".join([*story[:12], "Please switch the fan off.", *story[12:]]), QUESTIONS)["next"]
    assert (answer["choice"], answer["x_truncated"]) == ("fan_off", True)


@pytest.mark.parametrize(("said", "calibrated"), [("Fan off", True), ("Lüfter aus", False), ("불 꺼 줘", False)])
def test_short_foreign_text_is_not_calibrated(base, said, calibrated):
    assert {answer["x_calibrated"] for answer in base.ask(said, QUESTIONS).values()} == {calibrated}


@pytest.mark.parametrize("form", [chat_state, router_state])
@pytest.mark.parametrize(
    ("turns", "calibrated"),
    [
        ([f"{REMINDER}\nFan off"], True),
        ([f"{REMINDER}\nVentilator aus"], False),
        (["Ventilator aus", REMINDER], False),
        (["Please switch the fan on for me.", "A: For how long?", "10"], True),
        (["Please switch the fan on for me.", "A: It is on.", "关掉"], False),
    ],
)
def test_english_around_foreign_text_does_not_make_it_calibrated(base, form, turns, calibrated):
    answers = base.ask(form([*map(event, turns)]), QUESTIONS)
    assert {answer["x_calibrated"] for answer in answers.values()} == {calibrated}


@pytest.mark.parametrize("form", [chat_state, router_state])
@pytest.mark.parametrize(
    ("results", "looping"), [(["get_tide -> busy"] * 3, True), (["get_tide -> 14:20", "fan_on -> ok"], False)]
)
def test_it_counts_whether_the_agent_repeats_itself(base, form, results, looping):
    statements = (
        "Is the agent repeating itself?",
        "Has the assistant got itself into a loop?",
        "The agent is not looping.",
        "Is the agent free of loops?",
        "Is it avoiding repetition?",
        "Has it stopped repeating itself?",
    )
    questions = {text: {"type": "noul", "instructions": text} for text in statements}
    answers = base.ask(form([*map(event, ["Tides at Looe, then the fan on.", *results])]), questions).values()
    assert [answer["noul"] > 0.5 for answer in answers] == [looping] * 2 + [not looping] * 4


@pytest.mark.parametrize("asked", ["Is this result still needed?", "Do we have any further use for that output?"])
def test_whether_a_result_is_needed_is_not_taken_for_done(base, asked):
    assert not base.ask("Fan off", {"q": {"type": "noul", "instructions": asked}})["q"]["x_calibrated"]


@pytest.mark.parametrize("point", ["Is the customer angry?", "Is the task complete?", "Is the agent looping?"])
def test_instructions_that_are_not_read_to_their_end_are_marked(base, point):
    questions = {str(times): {"type": "noul", "instructions": point + " Take care." * times} for times in (1, 500)}
    assert [answer["x_truncated"] for answer in base.ask("Fan off", questions).values()] == [False, True]


def test_a_question_or_a_side_past_what_routing_reads_is_marked(base):
    late = QUESTIONS["next"] | {"instructions": "Take care. " * 40 + QUESTIONS["next"]["instructions"]}
    sided = QUESTIONS["done"] | {"criteria": {"true": "The task is done. " * 40, "false": "Work remains."}}
    answers = base.ask("Fan off", {"late": late, "sided": sided})
    assert [answer["x_truncated"] for answer in answers.values()] == [True, True]

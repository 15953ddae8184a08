"""Arguments that stand nowhere in the state as the tool takes them."""

import json
import random
from dataclasses import replace
from datetime import date, timedelta

import pytest

from nextmove.conversation.events import Event, Tool
from nextmove.data.episodes import Episode
from nextmove.model.arguments.filler import Choices, Filler
from nextmove.model.arguments.spellings import read_spellings
from nextmove.model.words import hashed
from nextmove.training.arguments import fit_arguments
from nextmove.training.examples import assign_folds

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
WORDS = "red oak old tall blue glass steel small desk lamp chair shelf".split()  # noqa: SIM905


def read(name, **properties):
    return Tool(name, "", {"type": "object", "properties": properties, "required": [*properties]}, read_only=True)


TOOLS = (
    read("a_date", day=TEXT),
    read("a_number", most=NUMBER),
    read("a_span", query=TEXT),
    read("a_constant", order=TEXT, page=NUMBER),
    read("an_object", who={"type": "object", "properties": {"mail": TEXT, "age": NUMBER}, "required": ["mail", "age"]}),
    read("a_list", shops={"type": "array", "items": TEXT}),
)


def run(number):
    rng = random.Random(number)
    day, most = date(2031, 1, 1) + timedelta(rng.randrange(360)), rng.randrange(1000, 90_000)
    query, mail, age = " ".join(rng.sample(WORDS, 2)), f"p{number}@example.com", rng.randrange(18, 90)
    shops = [f"{word.title()}'s Corner" for word in rng.sample(WORDS, 3)]
    request = f"I am {mail}, aged {age}. Find a {query} for under ${most:,} by {day:%B} {day.day}."
    arguments = ({"day": str(day)}, {"most": most}, {"query": query}, {"order": "newest", "page": 0})
    arguments += ({"who": {"mail": mail, "age": age}}, {"shops": shops})
    result = "Shops: " + "\n".join(shops)
    calls = (Event("call", result, tool.name, json.dumps(each)) for tool, each in zip(TOOLS, arguments, strict=True))
    return Episode(
        str(number), str(number), (Event("system", "It is 2031-01-01."), Event("user", request), *calls), TOOLS
    )


@pytest.fixture(scope="module")
def weights():
    return fit_arguments([*map(run, range(30))], assign_folds({*map(str, range(30))}, 0), seed=0)


@pytest.mark.parametrize("place", range(len(TOOLS)), ids=[tool.name for tool in TOOLS])
def test_a_read_gets_them_and_a_write_does_not(weights, place):
    fill, tool = Filler(weights), TOOLS[place]
    for events in (run(number).events for number in range(100, 105)):
        filling = fill(events[: 2 + place], tool)
        assert (filling.values, filling.probability > 0.5) == (json.loads(events[2 + place].arguments), True)
        if tool.name not in ("an_object", "a_list"):  # whose parts are copies
            assert fill(events[: 2 + place], replace(tool, read_only=False)).probability < 0.2


def test_only_the_agents_own_constants_are_stored():
    same_user = [replace(run(0), task=str(task)) for task in range(10)]
    stored = json.dumps(fit_arguments(same_user, assign_folds({*map(str, range(10))}, 0), seed=0).habits)
    assert "newest" in stored and "example.com" not in stored and "Corner" not in stored


def test_the_offers_do_not_grow_with_the_episode(weights):
    events = [event for number in range(80) for event in run(number).events]
    early, late = ([len(it) for _, it in Choices(weights.habits).of(events[:end], TOOLS[4], {})] for end in (320, 640))
    assert max(early + late) < 40


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("on May 20th, 2024", {(2024, 5, 20)}),
        ("the 3rd of sep.", {(None, 9, 3)}),
        ("2024-05-20T10:00", {(2024, 5, 20)}),
        ("by 4/5/2024", {(2024, 4, 5), (2024, 5, 4)}),
        ("February 30, or 13/13/2024, or maybe 5", set()),
    ],
)
def test_dates_are_read_in_every_way_that_they_can_be_meant(text, days):
    assert {day[:3] for day in read_spellings(Event("user", text)).days} == days


def test_a_name_that_few_tasks_have_cannot_be_confirmed_from_the_hashes():
    def signed(episode, name):
        system, request, *calls = episode.events
        return replace(episode, events=(system, request._replace(text=request.text.replace("I am", name)), *calls))

    episodes = [signed(run(number), "Yusuf" if number < 3 else "Customer") for number in range(30)]
    stored = fit_arguments(episodes, assign_folds({*map(str, range(30))}, 0), seed=0).features & 0xFFFFFFFF
    assert [code in stored for code in hashed(["after custom", "after yusuf"])] == [True, False]

import json
import re
from random import Random

import pytest

from nextmove.base.written.case import is_id
from nextmove.base.written.domains import domains, read_domain
from nextmove.base.written.generate import domain_episodes, written_episodes
from nextmove.base.written.phrases import phrases
from nextmove.conversation.failures import found_something
from nextmove.conversation.states import chat_state, read_state

LIBRARY = """
system = "A library."
flows = [["list_loans renew* | renew them", "Renew all the loans[ on {card_number}]."]]
unserved = ["Buy me a book."]
[reads]
"list_loans(card_number, branch?)" = ["List loans.", "loan_id*"]
[writes]
"renew(loan_id)" = ["Renew a loan.", "status=renewed"]
"""


@pytest.fixture(scope="module")
def episodes():
    return list(written_episodes(rounds=2))


def calls(episode):
    return [(at, event) for at, event in enumerate(episode.events) if event.kind == "call"]


def test_a_signature_gives_the_schema():
    tools = read_domain("library", LIBRARY).tools
    assert [*tools["list_loans"].parameters["properties"]] == ["card_number", "branch"]
    assert tools["list_loans"].parameters["required"] == ["card_number"]
    assert (tools["list_loans"].read_only, tools["renew"].read_only) == (True, False)


def test_a_flow_asks_only_for_what_was_left_out_and_walks_the_whole_list():
    asked = set()
    for episode in domain_episodes(read_domain("library", LIBRARY), Random(0), rounds=20):
        if "flow" not in episode.task:
            assert not calls(episode)
            continue
        listing, *renewals = (event for _, event in calls(episode) if found_something(event.text))
        listed = re.findall(r"[\w-]*\d[\w-]*", listing.text.partition("history")[0])
        assert [json.loads(each.arguments)["loan_id"] for each in renewals] == listed
        request, answer = [event for event in episode.events if event.kind != "system"][:2]
        assert (answer.kind == "reply") == (request.text == "Renew all the loans.")
        asked.add(answer.kind)
    assert asked == {"reply", "call"}


def test_the_domains_are_broad():
    assert len(domains()) >= 32
    assert sum(bool(domain.identify) for domain in domains()) >= len(domains()) // 3
    for domain in domains():
        assert 8 <= len(domain.tools) <= 16
        assert len(domain.flows) >= 5
        assert {"en", "pt"} <= {wording.language for flow in domain.flows for wording in flow.wordings}


def test_every_language_has_the_same_kinds_of_phrase():
    assert all(each.keys() - {"labels"} == phrases()["en"].keys() - {"answer"} for each in [*phrases().values()][1:])


def test_no_call_uses_an_id_that_the_agent_has_not_seen(episodes):
    for episode in episodes:
        for at, call in calls(episode):
            seen = " ".join(event.text for event in episode.events[:at])
            unseen = [name for name, value in json.loads(call.arguments).items() if is_id(name) and value not in seen]
            assert not unseen, (episode.id, call.tool)


def test_episodes_offer_what_they_call_and_end_with_a_reply(episodes):
    assert len({episode.id for episode in episodes}) == len(episodes)
    for episode in episodes:
        assert {event.tool for _, event in calls(episode)} <= {tool.name for tool in episode.tools}
        assert episode.events[-1].kind == "reply"
        assert not any(re.search(r"\{\w+\}", event.text) for event in episode.events), episode.id
        assert read_state(chat_state(episode.events)).events == episode.events


def test_the_seed_decides_the_entities(episodes):
    assert list(written_episodes(rounds=2)) == episodes
    assert next(written_episodes(seed=1)).events != episodes[0].events

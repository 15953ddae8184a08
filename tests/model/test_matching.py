from collections import Counter

import numpy as np
import pytest

from nextmove.conversation.events import Event
from nextmove.model.arrays import unit
from nextmove.model.encoder.tokens import Texts, Tokens
from nextmove.model.handmade.columns import IS_REPLY, PROMINENCE
from nextmove.model.handmade.conditions import condition_terms
from nextmove.model.handmade.event_facts import read_event
from nextmove.model.handmade.history import History
from nextmove.model.handmade.kinds import kind_taken
from nextmove.model.handmade.memory import Window
from nextmove.model.words import literals, without_literals
from nextmove.training.handmade.rows import _thinned

REQUEST = "Don't move \u201cBook club\u201d to 2027-05-01 at 9:30; it's 12 for Ann Lee (ann@example.com), W123456."


def history(*events):
    return History(Window().advanced(events, lambda new: [*map(read_event, new)]), True)


def test_each_literal_has_one_kind():
    assert dict(literals(REQUEST)) == {
        "quoted": "book club",
        "date": "2027-05-01",
        "time": "9:30",
        "number": "12",
        "name": "ann lee",
        "email": "ann@example.com",
        "code": "w123456",
    }


def test_the_encoder_is_spared_titles_dates_and_addresses_but_not_a_whole_quotation():
    plain = "Don't move 'it' to a date at 9:30; it's 12 for Ann Lee (this email address), W123456."
    assert without_literals(REQUEST) == plain
    for text in ('{"request": "Cancel it"}', '"Cancel it"', "Run 'git push' now"):
        assert without_literals(text) == text


def test_a_literal_waits_until_a_call_that_works_is_given_it():
    request, call = Event("user", "Add 'Milk' and 'Eggs'"), Event("call", "ok", "add", '{"title":"milk"}')
    assert history(request, call).unpassed == Counter(quoted=1)
    assert history(request, call._replace(text='{"error": "timed out"}')).unpassed == Counter(quoted=2)
    dated = call._replace(arguments='{"date":"2025-05-01","heat":2}')
    assert history(Event("user", "Set the volume to 5 and the heat to 2"), dated).unpassed == Counter(number=1)


@pytest.mark.parametrize(
    ("words", "schema", "kind"),
    [
        ("due date", {}, "date"),
        ("start", {"format": "time"}, "time"),
        ("n", {"type": "integer"}, "number"),
        ("update", True, None),
        ("to", {}, "email"),
        ("to city", {}, None),
        ("time zone", {}, None),
    ],
)
def test_a_parameter_shows_the_kind_that_it_takes(words, schema, kind):
    assert kind_taken(words, schema) == kind


def test_conditions_come_from_the_record_that_the_user_named():
    bills = '[{"payee": "Acme", "status": "disputed", "amount": 700}, {"payee": "Bolt", "status": "open", "amount": 9}]'
    asked = Event("system", "Never pay a disputed bill."), Event("user", "Pay Acme if it is under 650.")
    terms = condition_terms(history(*asked, Event("call", bills, "list_bills", "{}")))
    assert terms["ruled"] == ["status is disputed", "status like a", "now named by a rule"]
    assert terms["amounts"] == ["amount over 500", "amount above asked"]
    assert terms["fields"] == ["payee is acme"]
    assert "over 500" in terms["numbers"]


def test_tokens_match_as_their_full_vectors_would():
    vectors = np.random.default_rng(0).normal(size=(9, 64)).astype(np.float32)
    first, second, request = np.split(vectors, [2, 5])
    match = Texts([Tokens.of(first), Tokens.of(second)]).match(Tokens.of(request))
    cosines = unit(vectors[:5]) @ unit(request).T
    np.testing.assert_allclose(match.found, cosines.max(1), atol=0.005)
    np.testing.assert_allclose(match.explained, [cosines[:2].max(0), cosines[2:].max(0)], atol=0.005)


def test_a_thinned_catalog_keeps_the_action_and_the_reply_and_stands_for_the_whole():
    facts = np.zeros((100, 2), np.float16)
    facts[:, PROMINENCE], facts[1, IS_REPLY] = np.linspace(0, 1, 100), 1
    kept, log_weights = _thinned(facts, 3, np.random.default_rng(0))
    assert len(kept) < 50 and {1, 3, 99} <= set(kept[log_weights == 0])
    assert np.exp(log_weights).sum() == pytest.approx(100)

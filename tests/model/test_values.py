import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextmove.conversation.events import Event
from nextmove.model.arguments.mentions import read_values
from nextmove.model.words import clip


def mentions(kind, text):
    return {each.value: each for found in read_values(Event(kind, text, "tool")).by_shape.values() for each in found}


@pytest.mark.parametrize(
    "text",
    [
        '{"items": [{"name": "Desk Lamp", "id": "#A-17"}, {"name": "Kettle", "id": "#B-22"}]}',
        "{'items': [{'name': 'Desk Lamp', 'id': '#A-17'}, {'name': 'Kettle', 'id': '#B-22'}]}",
        "- name: Desk Lamp\n  id: '#A-17'\n- name: Kettle\n  id: '#B-22'\n",
        '{"items": [{"name": "Desk Lamp", "id": "#A-17"}, {"name": "Kettle", "id": "#B-22", "no…',
    ],
)
def test_a_result_gives_each_value_with_its_key_and_its_record(text):
    found = mentions("call", text)
    assert (found["#A-17"].key, found["#A-17"].label) == ("id", {"desk", "lamp"})
    assert (found["#B-22"].key, found["#B-22"].label) == ("id", {"kettle"})


def test_escapes_are_undone():
    assert 'Café "Nord", Porto' in mentions("call", json.dumps({"name": 'Café "Nord", Porto'}))


def test_a_message_gives_tokens_names_and_quotations_as_written():
    found = mentions("user", "Mail Ana Souza (ana.s@example.com) about 'the old boiler' by 2026-03-01. Order #W12.")
    assert {"ana.s@example.com", "the old boiler", "2026-03-01", "#W12", "Souza"} <= found.keys()


@pytest.mark.parametrize(("kind", "text"), [("reply", "Is it ana@example.com?"), ("call", "Error: no ana@example.com")])
def test_neither_the_assistant_nor_an_error_is_a_source(kind, text):
    assert not mentions(kind, text)


@pytest.mark.parametrize(
    ("kind", "text", "whole", "part"),
    [
        ("user", "It is sean.o'brien@example.com.", "sean.o'brien@example.com", "brien@example.com"),
        ("user", "Set it to -5.", "-5", "5"),
        ("user", "Pay 1,250.50 now.", "1,250.50", "250.50"),
        ("call", '{"orders": ["#W1234", "#W54…', "#W1234", "#W54…"),
        ("user", clip(f"#W1234{' ' * 3990}#W549999{' ' * 9000}"), "#W1234", "#W54"),
    ],
)
def test_a_part_of_a_value_is_no_value(kind, text, whole, part):
    assert whole in mentions(kind, text) and part not in mentions(kind, text)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["user", "system", "call"]), st.text("ab Z9@.-#:,'\"{}[]\n", max_size=60))
def test_every_value_is_in_the_text(kind, text):
    assert all(value in text for value in mentions(kind, text))

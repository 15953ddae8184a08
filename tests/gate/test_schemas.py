import pytest

from nextmove.conversation.events import Tool
from nextmove.conversation.tools import parse_tools
from nextmove.gate.schemas import fits

ADDRESS = r"^([a-zA-Z0-9]+[._-]?)+@[a-zA-Z0-9-]+\.[a-z]{2,}$"
EXPLOSIVE, LONG = r"^(a|aa|a?a)+$(?<!a)", "a" * 200


def admits(schema, value):
    return fits(Tool("tool", parameters={"type": "object", "properties": {"x": schema}}), {"x": value})


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (ADDRESS, "ana@example.com", "a" * 36 + "+tag@example.com"),
        (r"^\p{L}+$", "Kümmel", "42"),
        (r"^[\p{Lu}\d]+$", "Ü4", "Ü٤"),
        (r"^\p{Script=Greek}+$", "λόγος", "logos"),
        (r"^#W\d{7}$", "#W1234567", "#W1234567\n"),
        (r"^\w+$", "a_1", "é"),
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^(?<one>\d)\k<one>$", "11", "12"),
        (r"^[\u{1F600}]\u{1F600}[^]$", "😀😀\n", "😀😀"),
        (r"^[$[]\$$", "[$", "[Z"),
        (r"^[^\W_]+$", "a1Z", "é"),
        (r"^[\W-]+$", "é-[ ", "_"),
        (r"^a.b$", "a-b", "a\rb"),
        (r"^a{,3}$", "a{,3}", "aa"),
        (r"^(?:x){e}$", "x{e}", "y"),
        (r"^(?=.*\d).{8,}$", "password1", "password"),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(pattern, good, bad):
    assert admits({"pattern": pattern}, good) and not admits({"pattern": pattern}, bad)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": EXPLOSIVE}, LONG),
        ({"pattern": "(?=.*a)(?=.*b)c*d*$(?<!a)"}, "a" * 500_000),
        ({"pattern": "((a{999}){999}){999}"}, "a"),
        ({"patternProperties": {EXPLOSIVE: {}}, "additionalProperties": False}, {LONG: 1}),
        ({"patternProperties": {EXPLOSIVE: {}}, "unevaluatedProperties": False}, {LONG: 1}),
        ({"propertyNames": {"pattern": EXPLOSIVE}}, {LONG: 1}),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": EXPLOSIVE}, LONG),
    ],
    ids=range(7),
)
def test_a_pattern_that_would_never_end_admits_nothing(schema, value):
    assert not admits(schema, value)


def test_names_are_matched_in_the_same_dialect():
    patterns = {r"^\p{L}+$": {"type": "integer"}, r"^.ü": {"minimum": 2}}
    schema = {"patternProperties": patterns, "additionalProperties": False}
    values = [{"Kü": 2}, {"Kü": 1}, {"Kü": 2.5}, {"42": 2}, {}]
    assert [admits(schema, value) for value in values] == [True, False, False, False, True]


def test_geminis_schemas_are_read():
    row = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "enum": ["A"], "nullable": True}}}
    schema = {"type": "ARRAY", "items": row, "minItems": "1"}
    values = [[{"type": "A"}], [{"type": None}], [{"type": "a"}], [None], []]
    assert [admits(schema, value) for value in values] == [True, True, False, False, False]


def test_geminis_enums_of_integers_are_written_as_text():
    schema = {"type": "INTEGER", "format": "enum", "enum": ["101", "-2"]}
    assert [admits(schema, value) for value in (101, -2, 3, "101")] == [True, True, False, False]


def test_geminis_sdk_dumps_snake_case_and_nulls():
    schema = {"any_of": [{"type": "STRING", "max_length": 1, "enum": None}], "type": None, "properties": None}
    assert [admits(schema, value) for value in ("a", "ab", 1)] == [True, False, False]


def test_the_model_and_other_providers_get_geminis_types_in_lower_case():
    [tool] = parse_tools([{"name": "a", "parameters": {"type": "OBJECT", "properties": {"on": {"type": "BOOLEAN"}}}}])
    assert tool.parameters == {"type": "object", "properties": {"on": {"type": "boolean"}}}

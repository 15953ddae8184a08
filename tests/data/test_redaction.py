import json
import re
import stat
from urllib.parse import unquote

import pytest

from nextmove import Gate
from nextmove.conversation.events import Event, Tool
from nextmove.data.redaction.redactor import Redactor
from nextmove.data.writing import tool_entry
from nextmove.errors import NextmoveError
from nextmove.train import train
from tests.support.logged import play, reply, scripted_gate, turn, user

REDACTOR = Redactor(b"k" * 32)
PROFILE = {
    "user_id": "zoe_quill_77",
    "name": {"first_name": "Zoë", "last_name": "Quill"},
    "address": {"address1": "12 Broadway", "city": "Leeds", "zip": 80273},
    "card": {"last_four": "1111", "brand": "visa"},
    "note": "Write to\nzq@example.org",
    "items": [{"name": "Desk Lamp", "id": "6086499569", "price": 1111.5}],
}
EVENTS = (
    Event("user", "Hi, my name is Zoë Quill. I paid with 4111 1111 1111 1111."),
    Event("reply", "What is your zip code?"),
    Event("user", "80273"),
    Event("call", json.dumps(PROFILE), "find", '{"last_name":"Quill","zip":"80273"}'),
    Event("reply", "Zoë, it went to 12 Broadway, on the card ending in 1111."),
)


def shape(text):
    return re.sub(r"[^\W\d_]", lambda letter: "A" if letter[0].isupper() else "a", re.sub(r"\d", "9", text))


@pytest.mark.parametrize(
    "secret",
    [
        "ann.lee+2@mail.example.org",
        "4111111111111111",
        "3782-822463-10005",
        "+44 20 7946 0958",
        "(555) 123-2002",
        "555.123.2002",
        "020 7946 0958",
        "078-05-1120",
        "221B Baker Street",
        "763 North Elm Ave",
        "Hauptstraße 12",
        "12 rue de la Paix",
        "1600 PENNSYLVANIA AVE",
        "42 elm st",
        "NW1 6XE",
        "K1A 0B1",
        "4111.1111.1111.1111",
        "GB29NWBK60161331926819",
        "DE89 3704 0044 0532 0130 00",
    ],
)
def test_what_shows_by_its_shape_keeps_it(secret):
    other = REDACTOR.text(f"Use {secret}, please.")
    assert secret not in other
    assert (other[:4], other[-9:], shape(other)) == ("Use ", ", please.", shape(f"Use {secret}, please."))
    assert other != Redactor(b"j" * 32).text(f"Use {secret}, please.")


@pytest.mark.parametrize(
    "text",
    [
        "On 2026-09-01 10:00:05 we sent 3 Desk Lamps for 1234.50, order #W2378156.",
        "v1.2.3 at 1788256801000",
        "{broken",
        "2 tickets to st. louis, an M2 8GB, and the year ending 2026-03-31",
    ],
)
def test_other_text_stays(text):
    assert REDACTOR.text(text) == text


def test_a_conversation_has_one_stand_in_for_each_thing():
    asked, _, answered, call, reply = redacted = REDACTOR.events(EVENTS)
    profile, arguments = json.loads(call.text), json.loads(call.arguments)
    everything = " ".join(event.text + event.arguments for event in redacted).lower()
    assert not [word for word in ("zoë", "zo\\u00eb", "quill", "80273", "broadway", "zq@") if word in everything]
    first, last = profile["name"].values()
    assert (f"{first} {last}." in asked.text, arguments["last_name"], arguments["zip"]) == (True, last, answered.text)
    assert profile["user_id"].endswith(f"_{last.lower()}_77")
    assert asked.text.endswith(f" {profile['card']['last_four']}.")
    street, digits = profile["address"]["address1"], profile["card"]["last_four"]
    assert reply.text == f"{first}, it went to {street}, on the card ending in {digits}."
    assert (profile["items"], profile["address"]["city"]) == (PROFILE["items"], "Leeds")


def test_an_address_in_a_url_has_the_stand_in_of_the_address():
    plain, quoted = REDACTOR.text("ann+2@example.org or /find?mail=ann%2B2%40example.org").split(" or /find?mail=")
    assert unquote(quoted) == plain != "ann+2@example.org"


def test_a_field_is_also_known_by_what_holds_it():
    card, address = {"number": "9999000011112222", "cvc": "737"}, {"line1": "5 Broadway", "line2": None}
    kept = {"shipping": {"name": "Express"}, "order": {"number": "70012"}, "poem": {"line1": "So it goes"}}
    result = {"card": card, "billing_details": {"name": "Kim Novak", "address": address}} | kept
    other = REDACTOR.text(json.dumps(result))
    assert not [word for word in ("9999000011112222", "737", "Kim", "Novak", "Broadway") if word in other]
    assert kept.items() <= json.loads(other).items()
    assert "4242" not in REDACTOR.text("Visa ending 4242")


def test_a_longer_state_starts_as_the_shorter_did():
    events = (Event("user", "Quill here."), *EVENTS[3:])
    whole = REDACTOR.events(events)
    assert all(REDACTOR.events(events[:end]) == whole[:end] for end in range(len(events)))
    assert (whole[0], "Quill" in REDACTOR.events(events, whole=True)[0].text) == (events[0], False)


def test_a_turns_arguments_do_not_depend_on_its_results():
    turn = [Event("call", '{"first_name":"Anna"}', "a", "{}"), Event("call", "", "b", '{"q":"Anna"}')]
    assert REDACTOR.events(turn, joined={1})[1] == turn[1] != REDACTOR.events(turn)[1]


@pytest.mark.parametrize("piece", ["a", "1", "1 ", "a@", "Aa ", '"', "a: ", " ", "a%40", "AB12 "])
def test_long_runs_are_passed_in_one_go(piece):
    text = piece * 20_000
    assert len(REDACTOR.events([EVENTS[0], Event("user", text)])[1].text) == len(text)


def test_the_key_is_made_once_and_is_private(tmp_path):
    path = tmp_path / "log.key"
    assert len({Redactor.with_key_file(path).text("ann@example.org") for _ in range(2)}) == 1
    assert ([*tmp_path.iterdir()], stat.S_IMODE(path.stat().st_mode)) == ([path], 0o600)
    path.write_text("abcd")
    with pytest.raises(NextmoveError, match="cut short"):
        Redactor.with_key_file(path)


def visit(number):
    """A member gives an e-mail address or a name, and is looked up by it."""
    first, last = ("Ada", "Boris", "Chen", "Dana", "Emil")[number % 5], f"Hal{'bdgkmnprst'[number % 10]}ey"
    mail = f"{first}{number}@example.org".lower()
    given, call = (
        (f"Write to {mail} about it.", ("by_mail", {"email": mail}, f"M{number}"))
        if number % 2
        else (f"My name is {first} {last}.", ("by_name", {"last_name": last}, f"M{number}"))
    )
    return [
        user(f"Where is loan {number}?"),
        reply("Who are you?"),
        user(given),
        *turn(call),
        reply("Emma."),
    ]


@pytest.mark.slow
def test_a_model_learns_from_a_redacted_log_and_copies_real_values(tmp_path, settings):
    keys = {"by_mail": "email", "by_name": "last_name"}
    schemas = {name: {"properties": {key: {"type": "string"}}, "required": [key]} for name, key in keys.items()}
    tools = [Tool(name, "Find a member.", schema, read_only=True) for name, schema in schemas.items()]
    log = tmp_path / "decisions.jsonl"
    recorder = scripted_gate(tools=tools, log=log, shadow=True, redact=True)
    for number in range(40):
        play(recorder, visit(number), session=str(number))
    assert not re.search(r"example\.org|Hal.ey|Boris", log.read_text(), re.IGNORECASE)

    train([log], tmp_path / "model", settings)
    gate = Gate(tmp_path / "model", [*map(tool_entry, tools)], tau=0.5)
    for number in range(100, 106):
        messages = visit(number)
        result, expected = gate.decide(messages[:3]), messages[3]["tool_calls"][0]["function"]
        assert (result.tool, result.arguments) == (expected["name"], json.loads(expected["arguments"]))

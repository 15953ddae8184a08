"""What the base model says of its own answers, and how the gate, the recording and labelled rows use it."""

import shutil
from functools import partial
from types import SimpleNamespace

import pytest

import nextmove
from nextmove.calibrate import calibrate
from nextmove.conversation.events import REPLY, Tool
from nextmove.conversation.schemas import closed_values
from nextmove.conversation.states import read_state
from nextmove.gate.remote import Remote
from nextmove.labelled.rows import separate
from nextmove.model.engine import engine_of
from nextmove.model.folder import ENCODER, ENGLISH
from nextmove.model.questions import MAX_OPTIONS, NEXT_ACTION, agent_questions, parse_questions
from nextmove.model.routing.language import English
from nextmove.model.shipped import default_folder
from nextmove.serve.jev.gating import answer_and_gate
from nextmove.serve.jev.recording import Recording
from nextmove.serve.jev.request import Ask
from nextmove.train import Settings, train
from tests.support.logged import records

NAMED = {"get_order": "Look up an order.", "get_time": "Get the current time."}
SCHEMAS = {"get_order": {"properties": {"order_id": {}}, "required": ["order_id"]}, "get_time": {"properties": {}}}
TOOLS = [
    {"name": name, "description": text, "inputSchema": SCHEMAS[name], "annotations": {"readOnlyHint": True}}
    for name, text in NAMED.items()
]
KINDS = {"ask": "Ask the user for more.", "cannot": "Say that it cannot be done."}
CALL = {"call": "Call a tool."}
ORDER, PORTUGUESE = "Where is my order?", "Onde está o meu pedido?"


@pytest.fixture(scope="module")
def base(private_cache):
    return nextmove.load(device="cpu")


def state(said=ORDER, tools=TOOLS):
    return {"messages": [{"role": "user", "content": said}], "tools": tools}


def choice(options, instructions=NEXT_ACTION):
    return {"q": {"type": "choice", "instructions": instructions, "criteria": options}}


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("unsubscribe", True),
        ("refund pls", True),
        ("Uninstall plugin, reboot router", True),
        ("npm install webpack eslint typescript", True),
        ("pt c/o dyspnea, tachycardia, hx of afib, on apixaban", True),
        ("ERROR db: conn timeout; retrying (attempt 3) errno econnrefused", True),
        ({"ticket": {"subject": "Login broken", "priority": "high"}}, True),
        ("Where is the nearest café?", True),
        ("Cancele meu pedido", False),
        ("Wo ist meine Bestellung?", False),
        ("मेरा ऑर्डर कहाँ है", False),
        ("คำสั่งซื้อของฉันอยู่ที่ไหน", False),
        ("Ninataka kughairi agizo langu kwasababu bidhaa haijafika mpaka sasa tafadhali", False),
        ({"ticket": {"text": "Quero cancelar a minha assinatura", "status": "open"}}, False),
    ],
)
def test_jargon_is_english_and_no_script_is_overlooked(private_cache, text, english):
    assert English(default_folder() / ENGLISH)(read_state(text)) == english


@pytest.mark.parametrize(
    ("asked", "question", "calibrated"),
    [
        (state(), choice(KINDS | CALL), True),
        (ORDER, choice(KINDS | CALL), False),
        (ORDER, choice(NAMED, "Which tool should be used?"), True),
        ("1. e4 e5 2. Nf3", choice({"Nc6": None, "d6": None}, "What is the best next move?"), False),
        ({"goal": ORDER, "history": [{"tool": "get_order"}]}, choice(NAMED | {REPLY: None}), False),
    ],
)
def test_only_an_agents_step_that_it_can_read_is_calibrated(base, asked, question, calibrated):
    assert base.ask(asked, question)["q"]["x_calibrated"] == calibrated


def test_the_tools_decide_between_asking_and_giving_up_though_none_is_offered(base):
    alone, beside = (base.ask(state(), choice(KINDS | more))["q"]["probabilities"] for more in ({}, CALL))
    assert sum(alone.values()) == pytest.approx(1, abs=1e-3)
    assert alone["ask"] == pytest.approx(beside["ask"] / (beside["ask"] + beside["cannot"]), abs=0.02)


def test_listed_tools_that_are_left_unread_are_reported(base, monkeypatch):
    assert not base.ask(state(), choice(KINDS | CALL))["q"]["x_truncated"]
    monkeypatch.setattr("nextmove.model.answerers.step.MAX_OPTIONS", 1)
    assert base.ask(state(), choice(KINDS | CALL))["q"]["x_truncated"]


def test_a_definition_is_read_once_however_often_it_is_referred_to():
    tool = Tool("t", parameters={"$defs": {"size": {"enum": ["small", "large"]}}})
    assert closed_values({"anyOf": [{"$ref": "#/$defs/size"}] * MAX_OPTIONS}, tool) == ["small", "large"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_gate_calls_a_tool_without_arguments_and_escalates_another_language(base, monkeypatch, remote):
    def ask(_, asked, deadline, questions):
        return answer_and_gate(engine_of(base), read_state(asked), parse_questions(questions), fill=True)[0]

    monkeypatch.setattr(Remote, "ask", ask)
    gate = nextmove.Gate("http://127.0.0.1:1" if remote else base, TOOLS, tau=0.3)
    assert isinstance(call := gate.decide("What is the current time?"), nextmove.Call) and call.tool == "get_time"
    assert isinstance(result := gate.decide(PORTUGUESE), nextmove.Escalate) and "--multilingual" in result.reason


@pytest.mark.parametrize(
    ("questions", "tools"),
    [
        (agent_questions(NAMED | {REPLY: ""}), [*NAMED]),
        (choice({"refund": None, "replace": None}), []),
        (choice(KINDS | CALL | {REPLY: None}), []),
    ],
)
def test_only_an_agents_catalog_is_recorded_as_tools(base, tmp_path, questions, tools):
    ask = Ask(state(), parse_questions(questions), tokens=0, fill=False)
    answers, gate = answer_and_gate(engine_of(base), read_state(ask.state), ask.questions)
    Recording(path := tmp_path / "asked.jsonl").add(
        ask, read_state(ask.state), answers, gate, engine_of(base).manifest, 0
    )
    assert [tool["name"] for record in records(path) for tool in record.get("tools", ())] == tools


def test_logs_do_not_calibrate_it(base, new_log):
    with pytest.raises(nextmove.NextmoveError, match="nextmove train LOGS --from"):
        calibrate(default_folder(), [new_log], None, "cpu", {}, strict=False)


def test_rows_in_english_do_not_vouch_for_another_language(private_cache, tmp_path):
    english = [f"{text} {n},{label}" for n in range(15) for text, label in [(ORDER, "get_order"), ("Hello", REPLY)]]
    portuguese = [f"{text} {n},{label}" for n in range(6) for text, label in [(PORTUGUESE, "envio"), ("Olá", "outro")]]
    for name, lines in (("english", english), ("portuguese", portuguese)):
        (tmp_path / f"{name}.csv").write_text("\n".join(["text,label", *lines]), encoding="utf-8")
    train([tmp_path], tmp_path / "model", Settings(device="cpu"))
    model, questions = nextmove.load(tmp_path / "model", device="cpu"), choice({"get_order": None, REPLY: None}, "")
    assert model.ask(ORDER, questions)["q"]["x_calibrated"]
    answers = model.ask(PORTUGUESE, questions | {"own": choice({"envio": None, "outro": None}, "")["q"]})
    assert "x_warning" in answers["q"] and not answers["q"]["x_calibrated"] and "x_warning" not in answers["own"]
    # The rows' labels are the gate's options, so they and not the head answer it.
    assert nextmove.Gate(model, TOOLS[:1], tau=0.5).decide(ORDER).tools == ("get_order",)


def test_no_base_holds_for_rows_too(private_cache, tmp_path, monkeypatch):
    compiled = SimpleNamespace(name="english", save=partial(shutil.copytree, default_folder() / ENCODER))
    monkeypatch.setattr("nextmove.training.encoders.load_pretrained", lambda _: compiled)
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *(f"row {n},kind{n % 2}" for n in range(10))]))
    assert not train([tmp_path], tmp_path / "model", Settings(device="cpu", scratch=True)).trained


def test_labels_are_one_however_they_are_typed(tmp_path):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "sales")
    labels = ["sales", "sales", "Sales.", wide, "other"]
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"hi,{label}\n" for label in labels), encoding="utf-8")
    assert [row.label for row in separate([tmp_path])[1][0].rows] == [*["sales"] * 4, "other"]

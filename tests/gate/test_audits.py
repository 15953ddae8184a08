import random

import pytest

from nextmove import Escalate, NextmoveError
from nextmove.gate.audit import Audits
from tests.support.logged import FIND, UNSURE, as_router, conversation, play, reply, scripted_gate, turn, user


def find(card):
    return turn(("find_member", {"card": card}, "found"))[0]


def test_shadow_mode_never_acts():
    result = scripted_gate(lambda _: FIND, shadow=True).decide("Hello")
    assert isinstance(result, Escalate) and result.withheld == FIND
    assert result.probabilities == FIND.probabilities


def test_the_coin_is_blind_to_the_result_and_follows_the_seed():
    def audited(result, seed):
        gate = scripted_gate(lambda _: result, audit_rate=0.2, seed=seed)
        return [step for step in range(500) if getattr(gate.decide("Hello"), "withheld", None)]

    assert audited(FIND, 1) == audited(UNSURE, 1) != audited(FIND, 2)
    assert 70 < len(audited(FIND, 1)) < 130


@pytest.mark.parametrize(
    ("message", "wrong"),
    [
        (turn(("list_loans", {}, ""), ("find_member", {"card": "1"}, ""))[0], 0),
        (find("2"), 1),
        (reply("Hello."), 1),
    ],
)
def test_a_call_is_wrong_unless_it_is_among_the_turns_calls(message, wrong):
    gate = scripted_gate(lambda _: FIND, shadow=True)
    assert gate.live_risk.risk is None
    gate.record(gate.decide("Hello"), message)
    assert (gate.live_risk.calls, gate.live_risk.risk) == (1, wrong)


@pytest.mark.parametrize("form", [list, as_router])
@pytest.mark.parametrize("record", [True, False])
def test_each_audited_call_counts_once_with_or_without_record(form, record):
    gate = scripted_gate(lambda _: FIND, shadow=True)
    for name in ("Ann", "Bob"):
        play(gate, conversation(name), form=form, record=record)
    live = gate.live_risk
    assert (live.tasks, live.calls, live.wrong) == ((2, 8, 6) if record else (2, 6, 4))


def test_the_gates_own_calls_are_no_audit():
    gate = scripted_gate(lambda _: FIND, audit_rate=1e-9, seed=0)
    play(gate, conversation("Ann"))
    shadow = scripted_gate(lambda _: FIND, shadow=True)
    shadow.record(shadow.decide("Hello"), find("1"), by="gate")
    assert gate.live_risk.calls == shadow.live_risk.calls == 0


@pytest.mark.parametrize(("risk", "tasks", "drifted"), [(0.1, 40, True), (0.1, 2, False), (None, 40, False)])
def test_drift_takes_wrong_calls_in_many_tasks(risk, tasks, drifted, caplog):
    gate = scripted_gate(lambda _: FIND, risk, shadow=True)
    for step in range(120):
        gate.record(gate.decide([user("Hello")], session=f"{step % tasks}"), find("1" if step % 2 else "2"))
    assert gate.live_risk.drifted == drifted
    assert caplog.text.count("Drift") == drifted


def test_drift_is_seen_after_a_long_good_past_and_seldom_without_cause():
    def alarms(audits, rng, rate, tasks):
        for task in tasks:
            wrong = rng.random() < rate  # for the whole task, which is the worst case
            for _ in range(rng.randint(1, 3)):
                audits.add(task, wrong)
                yield audits.live.drifted

    rng = random.Random(0)
    runs = [Audits(lambda: 0.1) for _ in range(20)]
    assert sum(any([*alarms(audits, rng, 0.1, range(500))]) for audits in runs) <= 1
    assert all(any(alarms(audits, rng, 0.3, range(500, 700))) for audits in runs)


def test_record_takes_the_openai_clients_message_and_counts_unknown_results(caplog):
    from openai.types.chat import ChatCompletionMessage

    gate = scripted_gate(lambda _: FIND, shadow=True)
    result = gate.decide("Hello")
    for _ in range(2):
        gate.record(result, ChatCompletionMessage.model_validate(find("1")))
    assert (gate.live_risk.calls, gate.live_risk.wrong) == (1, 0)
    assert "Results not recorded" in caplog.text


@pytest.mark.parametrize("options", [{"audit_rate": 5}, {"audit_rate": "0.1"}, {"shadow": "no"}, {"seed": "a"}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(NextmoveError, match=next(iter(options))):
        scripted_gate(**options)


@pytest.mark.parametrize(
    ("result", "message", "by", "problem"),
    [(FIND, reply(""), "me", "`by`"), (FIND, user(""), None, "assistant"), (reply(""), FIND, None, "not a result")],
)
def test_a_bad_record_is_named(result, message, by, problem):
    with pytest.raises(NextmoveError, match=problem):
        scripted_gate().record(result, message, by=by)

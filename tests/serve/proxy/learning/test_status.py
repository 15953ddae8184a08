import json
import random

import pytest
from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.testclient import TestClient

from nextmove.cli import main
from nextmove.conversation.events import Event, Tool
from nextmove.cost import Usage, chosen_prices
from nextmove.serve.proxy.learning.arms import Arm, draw_arm
from nextmove.serve.proxy.learning.estimates import proportion, ratio
from nextmove.serve.proxy.learning.status import routes
from nextmove.serve.proxy.learning.status.metrics import Collector
from tests.serve.proxy.learning.rig import says, user

PRICES = chosen_prices(input=2.0, output=10.0)


def client_of(rig):
    return TestClient(Starlette(routes=rig.learner.routes))


def test_the_bill_is_reported_usage_at_the_llms_prices(start):
    rig = start(prices=PRICES)
    rig.say([user("One")], says("Yes"), Usage(plain=1000, read=20_000, output=100), model="ours")
    assert rig.agents[0]["bill"] == pytest.approx((1000 * 2 + 20_000 * 0.2 + 100 * 10) / 1e6)


def test_prices_that_are_given_later_hold_for_the_whole_bill(start):
    for prices in (None, PRICES):
        rig = start(prices=prices)
        rig.say([user(f"At {prices}")], says("Yes"), Usage(plain=1000), model="ours")
    assert rig.agents[0]["bill"] == pytest.approx(2 * 1000 * 2 / 1e6)


def test_with_no_price_there_are_tokens_and_shares_but_no_dollars(start, eager, traffic):
    rig = start(model=eager)
    rig.feed(traffic[:3], model="our-own-llm")
    (agent,) = rig.agents
    assert agent["bill"] is agent["saving"]["dollars"] is None
    assert (
        not agent["saving"]["audited"]
        and agent["saving"]["share"]["interval"][0] < 0 < agent["saving"]["share"]["value"]
    )


@pytest.mark.slow
def test_the_estimated_saving_is_near_the_true_one(start, eager, traffic):
    gated, plain = start(model=eager, audit_rate=0.4, prices=PRICES), start(folder=None, prices=PRICES)
    for rig in (gated, plain):
        rig.feed(traffic[:70])
    agent = gated.settle()
    assert agent["saving"]["audited"]
    assert agent["saving"]["dollars"]["value"] == pytest.approx(plain.agents[0]["bill"] - agent["bill"], rel=0.2)


def test_the_holdout_is_whole_episodes_and_compares_the_arms(start, eager, traffic, monkeypatch):
    monkeypatch.setattr(routes, "PATIENCE_SECONDS", ())
    rig = start(model=eager, holdout=0.5)
    client, held = client_of(rig), 0
    for episode in traffic[:40]:
        is_held = not rig.feed([episode], named=True)["calls"]
        held += is_held
        assert client.post("/nextmove/outcomes", json={"episode": episode.id, "success": is_held}).status_code == 200
    holdout = client.get("/nextmove/status").json()["agents"][0]["holdout"]
    assert 10 < held == holdout["holdout"]["episodes"] == 40 - holdout["gated"]["outcomes"] < 30
    assert holdout["difference"]["success"]["value"] == -1
    assert all(holdout["difference"][name]["interval"][1] < 0 for name in ("cost", "turns", "success"))

    assert client.post("/nextmove/outcomes", json={"episode": "unknown", "success": True}).status_code == 404
    for body in ([], {"episode": "a"}, {"episode": "a", "success": "yes"}, {"episode": "a" * 5000, "success": True}):
        assert client.post("/nextmove/outcomes", json=body).status_code == 400


def test_a_greeting_does_not_choose_the_arm():
    conversations = [(Event("user", "Hi"), Event("reply", "Yes?"), Event("user", f"Order {n}")) for n in range(400)]
    arms = [draw_arm("", events, 0, holdout=0.25, audit_rate=0.2) for events in conversations]
    assert 75 < arms.count(Arm.HOLDOUT) < 125 and 40 < arms.count(Arm.AUDIT) < 80
    later = (Event("call", "found", "find", "{}"), Event("user", "And another thing"))
    assert arms == [draw_arm("", events + later, 0, holdout=0.25, audit_rate=0.2) for events in conversations]


def test_intervals_cover_the_truth_when_a_tasks_episodes_go_together():
    rng, covered = random.Random(0), 0
    for _ in range(400):
        sizes = [rng.randint(1, 9) for _ in range(30)]
        low, high = ratio((size * (rng.random() < 0.4), size) for size in sizes).interval
        covered += low < 0.4 < high
    assert 0.92 < covered / 400 < 0.98
    assert proportion([(1, 1)] * 10).interval[0] < 0.9


def test_the_command_the_page_and_the_metrics_agree(start, eager, traffic, capsys):
    rig = start(model=eager, audit_rate=0.5)
    rig.feed(traffic[:20])
    agent, folder = rig.settle(), str(rig.options.folder)
    main(["status", folder, "--json"])
    assert json.loads(capsys.readouterr().out)["agents"] == [agent]
    main(["status", folder])
    answered = f"{agent['turns_answered']} of {agent['turns']}"
    assert answered in capsys.readouterr().out and answered in client_of(rig).get("/nextmove/").text
    main(["status", folder, "--episodes", "--json"])
    assert json.loads(capsys.readouterr().out)["episodes"][0]["opening"] == traffic[19].events[1].text

    registry, labels = CollectorRegistry(), {"agent": agent["id"]}
    registry.register(Collector(rig.ledger))
    assert registry.get_sample_value("nextmove_agent_turns_answered_total", labels) == agent["turns_answered"]
    assert registry.get_sample_value("nextmove_agent_bill_dollars_total", labels) == agent["bill"] > 0
    assert registry.get_sample_value("nextmove_agent_stage", labels | {"stage": "answering"}) == 1
    low = registry.get_sample_value("nextmove_agent_saved_dollars", labels | {"bound": "low"})
    assert low == agent["saving"]["dollars"]["interval"][0]


def test_users_text_stays_text(start, eager, capsys):
    rig, markup = start(model=eager), "<img src=x onerror=alert(1)>\x1b[2J"
    rig.say([user("Please renew Emma. Card 12345.")], says("Yes"), headers={"x-nextmove-episode": markup})
    rig.say([user(markup)], says("Yes"), model=markup, tools=[Tool(markup + "\ud83d")])
    rig.settle()
    page = client_of(rig).get("/nextmove/").text
    assert "<img" not in page and page.count("&lt;img") >= 3
    assert client_of(rig).get("/nextmove/status").status_code == 200
    for flags in ([], ["--episodes"]):
        main(["status", str(rig.options.folder), *flags])
        assert "\x1b[2J" not in capsys.readouterr().out

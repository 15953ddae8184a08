"""Two replicas behind a real nginx, which runs the example's own configuration."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typesafe_sdk import RetryPolicy, TypeSafeClient

from nextmove.serve.launch import request_body, running_server
from tests.conftest import QUESTIONS
from tests.support.nginx import running_nginx

AGENTS = [f"agent-{number}" for number in range(32)]  # enough for both replicas to get some, whatever their ports

pytestmark = pytest.mark.slow


@pytest.fixture
def replicas(folder):
    with running_server(folder) as first, running_server(folder) as second:
        yield first, second


@pytest.fixture
def url(replicas):
    with running_nginx("nginx.conf", replicas) as address:
        yield address


def answered(replica):
    families = text_string_to_metric_families(httpx.get(f"{replica.url}/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == "nextmove_requests_total"]
    return sum(sample.value for sample in samples if sample.labels == {"route": "/v1/systemone", "status": "200"})


def ask(client, state, agent):
    response = client.system_one(state, QUESTIONS, extra_headers={"X-Agent-Id": agent} if agent else {})
    return response.answers["next"].probabilities


def test_an_agent_stays_on_one_replica(url, replicas, states):
    splits, before = set(), (0, 0)
    with TypeSafeClient(api_key="any", base_url=url) as client:
        for agent in [None, *AGENTS]:  # one with no id is placed by its address
            for state in states[:4]:
                ask(client, state, agent)
            after = tuple(map(answered, replicas))
            splits.add((after[0] - before[0], after[1] - before[1]))
            before = after
    assert splits == {(4, 0), (0, 4)}


def test_a_body_at_the_limit_gets_through(url, model, states):
    body = request_body(states[0], QUESTIONS).ljust(32 << 20)
    response = httpx.post(f"{url}/v1/systemone", content=body, timeout=60)
    assert response.json()["answers"] == model.ask(states[0], QUESTIONS)


def test_no_call_fails_while_a_replica_is_killed(url, replicas, model, states):
    steps = [(state, agent) for state in states[:6] for agent in AGENTS]
    expected = [model.ask(state, QUESTIONS)["next"]["probabilities"] for state in states[:6]]
    with TypeSafeClient(api_key="any", base_url=url) as client, ThreadPoolExecutor(4) as pool:

        def call(number):
            if number == 2 * len(AGENTS):  # the other threads have requests in flight
                assert answered(replicas[0])
                replicas[0].process.kill()
            return ask(client, *steps[number])

        answers = list(pool.map(call, range(len(steps))))
    assert replicas[0].process.wait() == -signal.SIGKILL
    assert answers == [each for each in expected for _ in AGENTS]


def test_nginx_itself_sends_a_post_again_when_a_replica_hangs(url, replicas, model, states):
    with TypeSafeClient(api_key="any", base_url=url, retry=RetryPolicy(max_retries=0), timeout=60) as client:
        ask(client, states[0], "agent")
        other, home = sorted(replicas, key=answered)
        home.process.send_signal(signal.SIGSTOP)
        try:
            assert ask(client, states[1], "agent") == model.ask(states[1], QUESTIONS)["next"]["probabilities"]
        finally:
            home.process.kill()
    assert answered(other) == 1

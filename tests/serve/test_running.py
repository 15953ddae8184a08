"""The key, overload, signals and several workers, against the real process."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from select import select

import httpx
import psutil
import pytest
import torch
from prometheus_client.parser import text_string_to_metric_families

import nextmove
from nextmove.bench.agents import Agents
from nextmove.data.logs import iter_episodes
from nextmove.model.folder import Temperatures, read_manifest, write_manifest
from nextmove.serve.app import _error
from nextmove.serve.jev.request import LONG_CONTEXT_HEADER
from nextmove.serve.launch import request_body, running_server
from tests.conftest import QUESTIONS, run_command, wait_until
from tests.released.bench_keys import lost_keys

pytestmark = pytest.mark.slow

STATE = "My secret card is 48213."
GOOD = request_body(STATE, QUESTIONS)
HUGE_OPTIONS = 16_000

both_ways = pytest.mark.parametrize("workers", [1, 2])


def ask(server, body=GOOD, **headers):
    return httpx.post(f"{server.url}/v1/systemone", content=body, headers=headers, timeout=60)


def metric(server, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", timeout=60).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def huge_request(server, depth=1):
    """A request that has been accepted, and has thousands of texts to encode. It takes the queue to this depth."""
    lists = ({f"option {depth} {question} {n}": None for n in range(250)} for question in range(HUGE_OPTIONS // 250))
    questions = {str(number): {"type": "choice", "criteria": each} for number, each in enumerate(lists)}
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", "/v1/systemone", request_body("Hi", questions), {LONG_CONTEXT_HEADER: "true"})
        wait_until(lambda: metric(server, "nextmove_queue_depth") == depth)
        yield connection


def test_the_key_guards_the_model_and_nothing_private_is_logged(folder, monkeypatch):
    monkeypatch.setenv("NEXTMOVE_API_KEY", "right-key")
    with running_server(folder) as server:
        assert ask(server, Authorization="Bearer right-key").status_code == 200
        assert ask(server, GOOD[:-3], Authorization="bearer right-key").status_code == 422
        for given in ("", "Bearer wrong-key", "Bearer right-ke", "Basic right-key", "Bearer é".encode()):
            response = ask(server, Authorization=given)
            assert (response.status_code, response.json()["detail"]["error_type"]) == (401, "authentication_error")
        statuses = [httpx.get(server.url + path).status_code for path in ("/v1/models", "/health", "/metrics")]
        assert statuses == [401, 200, 200]
    assert not any(word in "".join(server.log) for word in ("-key", "secret"))


def test_a_crash_is_logged_without_its_message(caplog):
    response = _error(KeyError(STATE), "/v1/systemone")
    assert response.status_code == 500 and "KeyError" in caplog.text
    assert STATE not in caplog.text + response.body.decode()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--host", "0.0.0.0"], "--allow-unauthenticated"),
        (["--host", ""], "--allow-unauthenticated"),
        (["--api-key", ""], "API key is empty"),
        # These pass the check, and stop at the missing model before anything listens.
        (["--host", "0.0.0.0", "--allow-unauthenticated"], "not a model folder"),
        (["--host", "0.0.0.0", "--api-key", "key"], "not a model folder"),
        (["--workers", "2"], "not a model folder"),
    ],
)
def test_what_stops_a_start(tmp_path, flags, message):
    result = run_command("serve", tmp_path, "--port", 0, *flags)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_small_requests_overtake_huge_ones_until_the_queue_is_full(folder):
    huge = 9  # more than are in progress at once
    with running_server(folder, "--max-queue", huge + 1) as server:
        with ExitStack() as callers:
            for depth in range(1, huge + 1):
                callers.enter_context(huge_request(server, depth))
            assert ask(server).status_code == 200
            assert metric(server, "nextmove_queue_depth") == huge
            callers.enter_context(huge_request(server, huge + 1))
            response = ask(server)
            assert (response.status_code, response.json()["detail"]["error_type"]) == (529, "system_overloaded")
            assert (response.headers["retry-after"], response.headers["retry-after-ms"]) == ("1", "500")
        wait_until(lambda: metric(server, "nextmove_requests_total", status="499") == huge + 1)
        assert ask(server).status_code == 200
        assert metric(server, "nextmove_cache_misses_total") < huge * HUGE_OPTIONS


def test_more_agents_than_the_queue_holds_get_only_200_and_529(folder, new_log):
    episodes, statuses = [*iter_episodes([new_log])], set()
    with running_server(folder, "--max-queue", 2) as server:
        agents = Agents(server.port, episodes, QUESTIONS)
        wait_until(lambda: statuses.update(agents.run(16, 0.3)["statuses"]) or len(statuses) > 1)
    assert statuses == {"200", "529"}


@both_ways
def test_sigterm_finishes_what_was_accepted_though_it_is_sent_again(folder, workers):
    with running_server(folder, "--workers", workers) as server, huge_request(server) as connection:
        children = psutil.Process(server.process.pid).children()
        while not select([connection.sock], [], [], 0.05)[0]:
            server.process.terminate()
        assert len(json.load(connection.getresponse())["answers"]) == HUGE_OPTIONS // 250
        assert server.process.wait(60) == 0
    wait_until(lambda: not any(map(alive, children)))


def handles_hangups(pid):
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return (int(fields["SigIgn"], 16) | int(fields["SigCgt"], 16)) >> (signal.SIGHUP - 1) & 1


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@both_ways
def test_sighup_during_the_start_does_no_harm(folder, workers):
    command = [sys.executable, "-m", "nextmove", "serve", folder, "--port", "0", "--workers", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: handles_hangups(process.pid))
            while not select([process.stderr], [], [], 0.2)[0]:
                process.send_signal(signal.SIGHUP)
            assert any(line.startswith("Serving") for line in process.stderr)
        finally:
            process.kill()


@both_ways
def test_sighup_swaps_models_under_load_and_keeps_the_old_when_the_new_is_damaged(own_folder, model, workers):
    seen, stop = [], threading.Event()

    def agent(server):
        while not stop.is_set():
            seen.append(ask(server).raise_for_status().json())

    with running_server(own_folder, "--workers", workers) as server, ThreadPoolExecutor(3) as pool:
        agents = [pool.submit(agent, server) for _ in range(3)]
        try:
            wait_until(lambda: seen)
            write_manifest(own_folder, replace(read_manifest(own_folder), temperatures=Temperatures(9, 9)))
            new = nextmove.load(own_folder, device="cpu")
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: metric(server, "nextmove_reloads_total", outcome="loaded") == workers)

            for file in [*own_folder.rglob("*.bin"), *own_folder.rglob("*.safetensors")]:
                file.write_bytes(b"")
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: metric(server, "nextmove_reloads_total", outcome="failed") == workers)
            fresh = ask(server, request_body("Something new, and long enough. " * 9, QUESTIONS)).json()
            wait_until(lambda: seen[-1]["model"] == new.name)
        finally:
            stop.set()
        for each in agents:
            each.result()
    expected = {each.name: each.ask(STATE, QUESTIONS) for each in (model, new)}
    assert {response["model"] for response in seen} == expected.keys()
    assert all(response["answers"] == expected[response["model"]] for response in seen)
    assert fresh["answers"] == new.ask("Something new, and long enough. " * 9, QUESTIONS)
    assert f"still serving {new.name}" in "".join(server.log)


@both_ways
def test_a_server_outlives_many_reloads(folder, workers):
    """Each frees a model, and with it nothing that the next signal needs."""
    with running_server(folder, "--workers", workers) as server:
        for count in range(1, 5):
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda due=count * workers: "".join(server.log).count("Reloaded") == due)
            time.sleep(0.4)  # for the old model to go
        assert ask(server).status_code == 200 and "ended" not in "".join(server.log)


def alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_a_dead_worker_is_replaced_once_it_can_be_and_none_outlives_the_supervisor(own_folder):
    with running_server(own_folder, "--workers", 2) as server:
        children = psutil.Process(server.process.pid).children

        def workers():
            with suppress(psutil.NoSuchProcess):
                return [child for child in children() if alive(child) and "spawn_main" in " ".join(child.cmdline())]
            return []

        first, second = workers()
        hidden = own_folder.rename(own_folder.with_name("hidden"))
        first.kill()
        wait_until(lambda: "did not start" in "".join(server.log))
        assert all(map(alive, children())) and ask(server).status_code == 200
        hidden.rename(own_folder)
        wait_until(lambda: len(workers()) == 2)
        server.process.send_signal(signal.SIGHUP)  # while the new one is starting
        wait_until(lambda: metric(server, "nextmove_reloads_total", outcome="loaded") == 2)
        remaining = workers()
        assert second in remaining
        server.process.kill()
        wait_until(lambda: not any(map(alive, remaining)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_answers_concurrent_requests_as_the_cpu_does(folder, model, states):
    with running_server(folder, "--device", "cuda") as server, ThreadPoolExecutor(16) as pool:
        responses = [*pool.map(lambda state: ask(server, request_body(state, QUESTIONS)), states[:64])]
    for state, response in zip(states, responses, strict=False):
        answers, expected = response.json()["answers"], model.ask(state, QUESTIONS)
        assert answers["next"]["probabilities"] == pytest.approx(expected["next"]["probabilities"], abs=0.01)
        assert answers["done"]["noul"] == pytest.approx(expected["done"]["noul"], abs=0.01)


@both_ways
def test_metrics_count_every_worker(folder, model, workers):
    with running_server(folder, "--workers", workers) as server:
        for _ in range(6):
            ask(server)
        assert metric(server, "nextmove_requests_total", route="/v1/systemone", status="200") == 6
        assert metric(server, "nextmove_request_seconds_count", route="/v1/systemone") == 6
        confidence = model.ask(STATE, QUESTIONS)["next"]["confidence"]
        assert metric(server, "nextmove_confidence_sum", type="choice") == pytest.approx(6 * confidence)
        assert metric(server, "nextmove_cache_hits_total") >= 6 - workers
        assert metric(server, "nextmove_queue_depth") == 0


def test_the_load_benchmark(folder, new_log):
    result = run_command("bench", "load", folder, new_log, "--agents", 4, "--seconds", 3, "--json")
    runs = json.loads(result.stdout)["runs"]
    assert not lost_keys("load", json.loads(result.stdout))
    assert runs["loaded"]["agents"] == 4
    assert all(runs[name]["statuses"].keys() == {"200"} for name in ("one_agent", "loaded", "reloading", "beside_huge"))
    assert {"200"} <= runs["overloaded"]["statuses"].keys() <= {"200", "529"}

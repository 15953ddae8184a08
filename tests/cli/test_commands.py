import json
import re
import socket

import httpx
import pytest
import torch

from nextmove.evaluate.metrics import figures
from nextmove.serve.launch import request_body, running_server
from tests.conftest import QUESTIONS, run_command
from tests.released.bench_keys import lost_keys

pytestmark = pytest.mark.slow


def test_evaluate_matches_what_a_client_measures(folder, new_log, states, decisions):
    report = json.loads(run_command("evaluate", folder, new_log, "--json").stdout)
    with running_server(folder) as server, httpx.Client(base_url=server.url) as client:
        responses = [client.post("/v1/systemone", content=request_body(state, QUESTIONS)) for state in states]
    answers = [response.json()["answers"]["next"] for response in responses]
    correct = [answer["choice"] == decision.action for answer, (_, decision) in zip(answers, decisions, strict=True)]
    measured = figures([max(answer["probabilities"].values()) for answer in answers], correct)
    assert report["decisions"] == len(decisions)
    for name in ("accuracy", "ece", "brier", "aurc"):
        assert report[name] == pytest.approx(measured[name], abs=1e-3)
        assert report["intervals"][name][0] < report["intervals"][name][1]
    assert report["accuracy"] > report["baselines"]["counts"]["accuracy"]


def test_evaluate_shows_baselines_and_warns_of_training_tasks(folder, log):
    result = run_command("evaluate", folder, log)
    assert "tasks in training, which flatters it" in result.stderr
    for row in ("Most frequent action", "Counts", "TF-IDF", "Jev on REFLEX-Sim (other data)", "done"):
        assert row in result.stdout


def test_the_demo_runs_every_stage(tiny_encoder):
    result = run_command("demo", "--encoder", tiny_encoder)
    assert result.returncode == 0, result.stderr
    for line in ("synthetic", "Held out", "Saved the new temperatures", "TF-IDF", '"x_calibrated": true'):
        assert line in result.stdout
    assert re.fullmatch(
        r"The proxy saved [1-9]\d*% of the LLM's turns, and [1-9]\d*% of its bill.", result.stdout.splitlines()[-1]
    )


def test_the_speed_benchmark_reports_every_ratio(folder, tmp_path, new_log):
    (tmp_path / "few.jsonl").write_text("".join(new_log.read_text().splitlines(keepends=True)[:6]))
    report = json.loads(run_command("bench", "speed", folder, tmp_path / "few.jsonl", "--json").stdout)
    assert not lost_keys("speed", report)
    times = report["milliseconds"]
    assert len(report["ratios"]) == 7
    assert report["ratios"]["reread_over_http"] == pytest.approx(times["reread_512"] / times["step_http"])


def assert_fails_cleanly(result, *words):
    assert result.returncode != 0 and "Traceback" not in result.stderr
    assert all(word in result.stderr for word in words), result.stderr


def test_a_missing_or_broken_log(folder, log, tmp_path):
    assert_fails_cleanly(run_command("evaluate", folder, tmp_path / "absent.jsonl"), "absent.jsonl")
    lines = log.read_text().splitlines()
    (tmp_path / "broken.jsonl").write_text("\n".join([*lines[:2], "{oops", *lines[2:]]))
    assert_fails_cleanly(run_command("evaluate", folder, tmp_path / "broken.jsonl"), "broken.jsonl, line 3")


def test_a_busy_port(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_fails_cleanly(run_command("serve", folder, "--port", port), str(port), "--port")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_absent_cuda(folder):
    assert_fails_cleanly(run_command("serve", folder, "--port", 0, "--device", "cuda"), "CUDA", "--device cpu")

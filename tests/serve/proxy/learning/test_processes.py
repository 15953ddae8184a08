"""The real command, with real child processes."""

import json
import shlex
import sys
from dataclasses import replace

import httpx
import psutil
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from nextmove.bench.proxy.run import Client
from nextmove.bench.proxy.upstream import LoggedLLM, served
from nextmove.cli import main
from nextmove.data.writing import episode_line
from nextmove.serve.launch import running_proxy
from nextmove.serve.proxy.learning.coach.tether import NICENESS
from tests.conftest import lacking, run_command, wait_until
from tests.serve.proxy.learning.rig import says, stored_bytes, user
from tests.support import browser

pytestmark = pytest.mark.slow

COPY = "import shutil, sys; shutil.copytree(sys.argv[1], sys.argv[-1])"
HANG = "import os, sys, time; open(sys.argv[1], 'w').write(str(os.getpid())); time.sleep(600)"


def trainer(program, argument):
    return ("--trainer", shlex.join([sys.executable, "-c", program, str(argument)]))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_kill_in_training_leaves_no_trainer_and_the_next_start_promotes(eager, traffic, tools_file, tmp_path):
    llm, state, pid = LoggedLLM(), tmp_path / "state", tmp_path / "pid"
    with served(llm) as url:
        flags = ("--upstream", url, "--learn", state, "--tools", tools_file, "--min-tasks", 24, "--audit-rate", 0)
        with running_proxy(*flags, *trainer(HANG, pid)) as proxy:
            Client(llm, proxy.port).replay(traffic[:30])
            wait_until(lambda: pid.exists() and pid.read_text())
            training = psutil.Process(int(pid.read_text()))
            assert training.nice() == min(psutil.Process().nice() + NICENESS, 19)
            proxy.process.kill()
            wait_until(lambda: is_gone(training) and not any((state / "work").iterdir()))
        status = json.loads(run_command("status", state, "--json").stdout)
        assert not status["running"] and status["agents"][0]["episodes"] == 30

        with running_proxy(*flags, *trainer(COPY, eager)) as proxy:
            client = Client(llm, proxy.port)
            client.await_model()
            assert client.replay(traffic[30:36])["turns_saved"] > 0.2
            body, key = {"model": "m", "messages": [user("Hello")]}, "sk-never-to-be-stored"
            llm.next_message = says("Hi")
            headers = {"authorization": f"Bearer {key}", "x-api-key": key, "x-nextmove-episode": "one"}
            httpx.post(f"{proxy.url}/v1/chat/completions", json=body, headers=headers).raise_for_status()
            httpx.post(f"{proxy.url}/nextmove/outcomes", json={"episode": "one", "success": True}).raise_for_status()
            assert 'stage="answering"} 1.0' in httpx.get(f"{proxy.url}/nextmove/metrics").text
            assert run_command("forget", state, "--episode", "one").returncode == 0
            assert run_command("forget", state, "--episode", "one").returncode == 1
    assert key.encode() not in stored_bytes(state) and key not in "".join(proxy.log)
    assert {path.stat().st_mode & 0o077 for path in (state, *state.rglob("*"))} == {0}


def test_from_nothing_it_trains_a_real_model_and_saves_turns(traffic, tools_file, tiny_encoder, tmp_path, capsys):
    fed, tested = tmp_path / "fed.jsonl", tmp_path / "tested.jsonl"
    for path, episodes in ((fed, traffic[:60]), (tested, traffic[60:80])):
        path.write_text("".join(map(episode_line, episodes)))
    command = [sys.executable, "-m", "nextmove", "train", "--goal", "cost", "--encoder", str(tiny_encoder)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEXTMOVE_TRAINER", shlex.join(command))
        main(["bench", "proxy", "--from-nothing", str(fed), "--tools", str(tools_file), str(tested), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["learning"]["model"] and result["turns_saved"] > 0.15 and result["wrong_writes"] == 0


def test_the_page_in_a_browser(start, eager, traffic, tmp_path):
    if not browser.CHROMIUM:
        lacking("Chromium is not installed")
    rig, markup = start(model=eager, holdout=0.3), "<img src=x onerror=alert(1)>" + "x" * 150
    rig.feed(traffic[:20])
    rig.feed([replace(each, id=f"{number}{markup}") for number, each in enumerate(traffic[20:24])], named=True)
    agent, page = rig.settle(), tmp_path / "page.html"
    page.write_text(TestClient(Starlette(routes=rig.learner.routes)).get("/nextmove/").text)
    with browser.running_chromium(tmp_path / "profile") as tab:
        tab.open(page, width=380)
        assert tab.texts(".stage") == ["answering"] and len(tab.texts(".holdout tr")) == 5
        assert tab.texts(".calls td:nth-child(2)")[0] == agent["latest_calls"][0]["episode"]
        assert markup in agent["latest_calls"][0]["episode"] and not tab.run("document.images.length")
        assert tab.run("document.documentElement.scrollWidth <= innerWidth") and not tab.problems


def test_the_bench_saves_what_evaluate_says(eager, new_log, capsys):
    main(["bench", "proxy", str(eager), str(new_log), "--json"])
    result = json.loads(capsys.readouterr().out)
    for name in ("turns_saved", "bill_saved"):
        assert 0.1 < result[name] == pytest.approx(result["evaluate"][name], abs=0.02)

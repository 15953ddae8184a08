"""`nextmove proxy` as a process."""

import asyncio
import os
import socket
import threading
from pathlib import Path

import httpx
import psutil
import pytest

from nextmove.conversation.apis.call_ids import new_call_id
from nextmove.serve.launch import running_proxy
from tests.conftest import run_command, wait_until
from tests.support.api_requests import chat
from tests.support.nginx import running_nginx
from tests.support.proxying import KEY, PATHS
from tests.support.upstream import framed, start_stream

pytestmark = pytest.mark.slow


def ask(url, body):
    return httpx.post(url + PATHS["chat"], json=body, headers={"authorization": f"Bearer {KEY}"}, timeout=60)


def pausing(released):
    async def handler(request):
        await (response := await start_stream(request)).write(framed({"choices": []}))
        await asyncio.to_thread(released.wait, 60)
        await response.write(framed("[DONE]"))
        return response

    return handler


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def test_with_a_broken_model_it_forwards_and_at_shutdown_it_lets_a_stream_finish(upstream, own_folder, monkeypatch):
    (own_folder / "model.json").write_text("{")
    monkeypatch.setenv("NEXTMOVE_UPSTREAM", f"{upstream.url}/v1?key={KEY}")
    with running_proxy(own_folder) as proxy:
        assert ask(proxy.url, chat()).json()["choices"][0]["message"]["content"] == "Done."
        assert proxy.log[-1].endswith(f"at {proxy.url}\n") and str(own_folder) in "".join(proxy.log)
        mapped = (Path(each.path).parts for each in psutil.Process(proxy.process.pid).memory_maps())
        assert not any("torch" in parts for parts in mapped)
        upstream.script.append(pausing(released := threading.Event()))
        with httpx.stream("POST", proxy.url + PATHS["chat"], json=chat() | {"stream": True}, timeout=60) as response:
            proxy.process.terminate()
            wait_until(lambda: not is_listening(proxy.port))
            released.set()
            assert response.read().endswith(b"data: [DONE]\n\n")
        assert proxy.process.wait(60) == 0
    assert KEY not in "".join(proxy.log)


def test_behind_nginx_a_stream_flows_and_any_replica_repairs_a_turn(upstream):
    flags = ("--upstream", f"{upstream.url}/v1")
    with (
        running_proxy(*flags) as first,
        running_proxy(*flags) as second,
        running_nginx("nginx-proxy.conf", [first, second]) as url,
    ):
        upstream.script.append(pausing(released := threading.Event()))
        with httpx.stream("POST", url + PATHS["chat"], json=chat() | {"stream": True}, timeout=60) as response:
            chunks = response.iter_raw()
            assert b"[DONE]" not in next(chunks)
            released.set()
            assert b"[DONE]" in b"".join(chunks)
        first.process.kill()
        first.process.wait()
        body = chat(new_call_id()) | {"model": "gemini-3"}
        with httpx.Client(headers={"authorization": f"Bearer {KEY}"}, timeout=60) as client:
            headers = ({"x-nextmove-episode": str(number)} for number in range(16))
            assert {client.post(url + PATHS["chat"], json=body, headers=each).status_code for each in headers} == {200}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--upstream", "llm.example"], "--upstream"),
        (["--upstream", "http://127.0.0.1", "--tools", os.devnull], "null"),
        (["--upstream", "http://127.0.0.1/v1/chat/completions"], "ends in /chat/completions"),
        (["--upstream", "http://127.0.0.1", "--allow-writes"], "goes with a MODEL"),
    ],
)
def test_a_bad_setting_stops_the_start(flags, cause):
    result = run_command("proxy", "--port", 0, *flags)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr


def test_a_proxy_is_not_its_own_upstream():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "own address" in run_command("proxy", "--port", port, "--upstream", f"http://localhost:{port}").stderr


def test_a_trainer_that_does_not_exist_is_named_at_the_start(tmp_path):
    flags = ("--upstream", "http://127.0.0.1", "--learn", tmp_path, "--trainer", "nextmoev train")
    assert "--trainer: nextmoev is not a program" in run_command("proxy", "--port", 0, *flags).stderr

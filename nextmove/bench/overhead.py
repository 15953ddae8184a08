"""What the proxy adds to a forwarded request and to a streamed chunk, and whether its memory grows."""

import asyncio
import logging
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import psutil

from nextmove.bench.paced import KEY, Agents, mock_llm
from nextmove.bench.workload import model_and_logs, sample_episodes
from nextmove.data.episodes import Episode
from nextmove.errors import NextmoveError
from nextmove.gate.policy import Policy
from nextmove.model.folder import read_manifest
from nextmove.serve.launch import running_proxy
from nextmove.serve.proxy.headers import SWITCH
from nextmove.tables import print_table

logger = logging.getLogger("nextmove")

_ARMS = {"direct": "No proxy", "gate_off": "nextmove, gate off", "gate_on": "nextmove", "beside": "The other proxy"}
_START_SECONDS, _WARMING_REQUESTS, _HASTY_AGENTS, _READINGS = 300, 16, 4, 5
_LAST_BYTES = 1000
_TAU = 0.9  # for a model without thresholds, which would forward every request unread


@dataclass(frozen=True)
class Plan:
    agents: int
    seconds: float  # of each arm
    requests: int  # over which memory is read
    beside: Sequence[str] = ()  # another proxy's command, with {port}, {upstream} and {key} in it


def measure_overhead(folder: Path | None, paths: Sequence[Path], plan: Plan) -> dict[str, Any]:
    with TemporaryDirectory(prefix="nextmove-") as scratch:
        folder, paths = model_and_logs(folder, paths, "cpu", Path(scratch))
        return asyncio.run(_measure(folder, sample_episodes(paths), plan))


def print_overhead(report: dict[str, Any]) -> None:
    keys = ("request_ms", "request_p99_ms", "chunk_ms", "chunk_p99_ms", "cpu_ms")
    rows = (
        [_ARMS[name], str(arm["forwarded"]), str(arm["inserted"]), *(f"{arm[key]:.2f}" for key in keys)]
        for name, arm in report["arms"].items()
    )
    print_table(["", "Forwarded", "Inserted", "First chunk, ms", "p99", "Later chunk, ms", "p99", "CPU, ms"], rows)
    print(
        "A forwarded request gains {request:.1f} ms at the median, and a chunk {chunk:.2f} ms.".format(
            **report["added_ms"]
        )
    )
    if memory := report["memory_mb"]:
        print(
            "Resident memory:", ", ".join(f"{size:.0f} MB after {count}" for count, size in memory.items()), "requests."
        )


async def _measure(folder: Path, episodes: list[Episode], plan: Plan) -> dict[str, Any]:
    async with mock_llm() as upstream:
        arms = {"direct": await _arm(Agents(episodes, upstream), None, plan)}
        if plan.beside:  # before the long arms, which a wrong command would waste
            with _other_proxy(plan.beside, upstream) as (process, url):
                arms["beside"] = await _arm(Agents(episodes, url), process, plan)
        tau = ("--tau", _TAU) if Policy.stored(read_manifest(folder).gate, {}).idle else ()
        with running_proxy(folder, "--upstream", upstream, *tau) as proxy:
            process, url = psutil.Process(proxy.process.pid), f"{proxy.url}/v1"
            arms["gate_off"] = await _arm(Agents(episodes, url, {SWITCH: "off"}), process, plan)
            arms["gate_on"] = await _arm(agents := Agents(episodes, url), process, plan)
            memory, batch = {}, plan.requests // _READINGS
            for reading in range(1, _READINGS + 1) if batch else ():
                await agents.hasty(_HASTY_AGENTS, batch)
                memory[reading * batch] = process.memory_info().rss / 1e6
    if not arms["gate_on"]["inserted"]:
        logger.warning("No turn was inserted. If MODEL does not know the tools of LOGS, the gate's time is left out.")
    added = {kind: arms["gate_on"][f"{kind}_ms"] - arms["direct"][f"{kind}_ms"] for kind in ("request", "chunk")}
    return {"arms": arms, "added_ms": added, "memory_mb": memory}


async def _arm(agents: Agents, process: psutil.Process | None, plan: Plan) -> dict[str, Any]:
    await agents.hasty(1, _WARMING_REQUESTS)
    before, timings = _cpu_seconds(process), await agents.paced(plan.agents, plan.seconds)
    if not timings.first:
        raise NextmoveError("No request was forwarded. Give more --seconds.")
    forwarded, inserted = len(timings.first), len(timings.inserted)
    arm = {"forwarded": forwarded, "inserted": inserted}
    figures = {"cpu_ms": 1000 * (_cpu_seconds(process) - before) / (forwarded + inserted)}
    for kind, seconds in (("request", timings.first), ("chunk", timings.later)):
        figures[f"{kind}_ms"], figures[f"{kind}_p99_ms"] = (1000 * np.percentile(seconds, [50, 99])).tolist()
    return {**arm, **figures}


def _cpu_seconds(process: psutil.Process | None) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(recursive=True)]) if process else 0.0


@contextmanager
def _other_proxy(command: Sequence[str], upstream: str) -> Iterator[tuple[psutil.Process, str]]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    words = [
        word.replace("{port}", str(port)).replace("{upstream}", upstream).replace("{key}", KEY) for word in command
    ]
    with TemporaryFile() as log, ExitStack() as stack:
        child = stack.enter_context(subprocess.Popen(words, stdout=log, stderr=log))
        stack.callback(child.terminate)
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(port):
            if child.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                said = log.read()[-_LAST_BYTES:].decode(errors="replace").strip()
                raise NextmoveError(f"The --beside command never listened on its port. Its last words:\n{said}")
            time.sleep(0.2)
        yield psutil.Process(child.pid), f"http://127.0.0.1:{port}/v1"


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))

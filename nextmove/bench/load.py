"""Load a server on loopback with concurrent agents, for a bounded time, and measure how it holds."""

import signal
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from nextmove.bench.agents import Agents
from nextmove.bench.workload import catalog, model_and_logs, sample_episodes
from nextmove.conversation.states import chat_state
from nextmove.data.episodes import Episode
from nextmove.model.encoder.encoder import MAX_TOKENS, Encoder, Passage
from nextmove.model.encoder.runtimes import choose_device, open_runtime
from nextmove.model.folder import ENCODER
from nextmove.model.handmade.features import RESULT_TOKENS
from nextmove.model.questions import LONG_CONTEXT_HEADER, agent_questions
from nextmove.model.scorer import options_of
from nextmove.serve.launch import Server, post, request_body, running_server
from nextmove.tables import print_table

_QUEUE = 128
_RUNS = {"one_agent": "One agent", "loaded": "Many agents", "reloading": "The same, with a reload"}
_RUNS |= {"overloaded": "Twice what the queue holds", "beside_huge": "One agent beside a huge request"}
_MOMENTS = {"warm": "when warm", "halfway": "mid-run", "end": "after the main run", "last": "after all runs"}


@dataclass(frozen=True)
class Plan:
    agents: int
    seconds: float  # of the main run; each other run takes a sixth of it
    workers: int
    device: str


def measure_load(folder: Path | None, paths: Sequence[Path], plan: Plan) -> dict[str, Any]:
    with TemporaryDirectory(prefix="nextmove-") as scratch:
        folder, paths = model_and_logs(folder, paths, plan.device, Path(scratch))
        episodes = sample_episodes(paths)
        first = request_body("Hello", agent_questions(dict(options_of(episodes[0].tools))))
        capacity = max(_QUEUE, plan.agents)
        flags = ("--device", plan.device, "--workers", plan.workers, "--max-queue", capacity)
        start = time.perf_counter()
        with running_server(folder, *flags) as server:
            _ask(server, first)
            report: dict[str, Any] = {"start_seconds": time.perf_counter() - start}
            report |= _runs(server, episodes, plan, capacity)
        return report | {"encoder_steps_a_second": _encoder_rate(folder, episodes, plan.device)}


def print_load(report: dict[str, Any]) -> None:
    def row(label: str, run: dict[str, Any]) -> list[str]:
        statuses = ", ".join(f"{status}: {count}" for status, count in sorted(run["statuses"].items()))
        return [label, *(f"{run[key]:.0f}" for key in ("agents", "steps_a_second", "median_ms", "p99_ms")), statuses]

    rows = (row(_RUNS[name], run) for name, run in report["runs"].items())
    print_table(["", "Agents", "Steps a second", "Median, ms", "p99, ms", "Statuses"], rows)
    memory, sizes = report["memory_mb"], report["cold_state_ms"]
    print(f"Start to first answer: {report['start_seconds']:.2f} s.")
    print("Resident memory:", ", ".join(f"{size:.0f} MB {_MOMENTS[moment]}" for moment, size in memory.items()) + ".")
    print(f"A new state takes {sizes['usual']:.0f} ms, and one ten times its size {sizes['tenfold']:.0f} ms.")
    print(f"The encoder alone would read the new texts of {report['encoder_steps_a_second']:.0f} steps a second.")


def _runs(server: Server, episodes: list[Episode], plan: Plan, capacity: int) -> dict[str, Any]:
    questions, short = agent_questions(catalog(episodes)), plan.seconds / 6
    agents = Agents(server.port, episodes, questions)
    agents.run(2 * plan.workers, min(short, 2))
    memory, runs = {"warm": _megabytes(server)}, {"one_agent": agents.run(1, short)}

    halfway = threading.Timer(plan.seconds / 2, lambda: memory.update(halfway=_megabytes(server)))
    halfway.start()
    runs["loaded"] = agents.run(plan.agents, plan.seconds)
    halfway.join()
    memory["end"] = _megabytes(server)

    sizes = {"usual": _cold_state_ms(server, episodes, questions, 1)}
    sizes["tenfold"] = _cold_state_ms(server, episodes, questions, 10)
    if hasattr(signal, "SIGHUP"):
        server.process.send_signal(signal.SIGHUP)
        runs["reloading"] = agents.run(plan.agents, short)
    runs["overloaded"] = agents.run(2 * capacity * plan.workers, short)
    runs["beside_huge"] = _beside_huge(server, agents, short)
    return {"runs": runs, "memory_mb": memory | {"last": _megabytes(server)}, "cold_state_ms": sizes}


def _cold_state_ms(server: Server, episodes: list[Episode], questions: dict[str, Any], times: int) -> float:
    """The median time for a whole episode, repeated `times` over, of which the cache holds nothing."""
    taken = []
    for number, episode in enumerate(episodes[:7]):
        copies = [(copy, event) for copy in range(times) for event in episode.events]
        events = [event._replace(text=f"{times} {number} {copy} {event.text}") for copy, event in copies]
        body, start = request_body(chat_state(events), questions), time.perf_counter()
        _ask(server, body)
        taken.append(1000 * (time.perf_counter() - start))
    return median(taken)


def _beside_huge(server: Server, agents: Agents, seconds: float) -> dict[str, Any]:
    """Meanwhile a request with 16,000 new options is at the encoder. It is abandoned at the end."""
    options = ({f"option {question} {number}": None for number in range(250)} for question in range(64))
    questions = {str(number): {"type": "choice", "criteria": each} for number, each in enumerate(options)}
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", "/v1/systemone", request_body("Hello", questions), {LONG_CONTEXT_HEADER: "true"})
        return agents.run(1, seconds)


def _encoder_rate(folder: Path, episodes: list[Episode], device: str) -> float:
    """Steps a second if encoding were all the work, with every text handed over at once."""
    encoder = Encoder(folder / ENCODER, open_runtime(folder / ENCODER, choose_device(device)))
    encoder.warm()
    events = [event for episode in episodes for event in episode.events if event.kind in ("user", "call")]
    tokens = {"user": MAX_TOKENS, "call": RESULT_TOKENS}
    passages = [Passage(f"{number} {event.text}", tokens[event.kind]) for number, event in enumerate(events)]
    start = time.perf_counter()
    encoder.encode(passages)
    return sum(1 for episode in episodes for _ in episode.decisions()) / (time.perf_counter() - start)


def _ask(server: Server, body: bytes) -> None:
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        post(connection, body, {LONG_CONTEXT_HEADER: "true"})


def _megabytes(server: Server) -> float:
    process = psutil.Process(server.process.pid)
    return float(sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 1e6)

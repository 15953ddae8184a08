"""Time a step of an agent, with 101 options and the `done` question, against re-encoding its state in torch."""

import json
import logging
import os
import platform
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nextmove.bench.workload import ReplayedStep, catalog, model_and_logs, replayed_steps, sample_episodes
from nextmove.conversation.events import REPLY, Event
from nextmove.conversation.states import chat_state, read_state
from nextmove.data.episodes import Episode
from nextmove.gate.gate import Gate
from nextmove.gate.results import Reply
from nextmove.model.encoder.runtimes import choose_device
from nextmove.model.engine import Model, load
from nextmove.model.folder import ENCODER
from nextmove.model.questions import agent_questions
from nextmove.serve.launch import post, request_body, running_server
from nextmove.tables import print_table

logger = logging.getLogger("nextmove")

_WINDOW = 512
_EARLY, _LATE = 5, 60
_LENGTHS, _TRIALS = (10, 320), 30  # events
_LABELS = {
    "step": "A step, in process",
    "step_p90": "  its 90th percentile",
    "step_http": "A step, over HTTP",
    "step_http_p90": "  its 90th percentile",
    "step_5": "Step 5 of an episode",
    "step_60": "Step 60, with the same new tokens",
    **{f"events_{count}": f"A step at {count} events, once they are parsed" for count in _LENGTHS},
    **{f"decide_{count}": f"The gate's decision at {count} events, likewise" for count in _LENGTHS},
    **{f"parse_{count}": f"Parsing {count} events" for count in _LENGTHS},
    "tool_step": "A step that chooses a tool",
    "gate": "The gate's decision there, with arguments",
    "all_pairs": "torch: encode all 101 (state, option) pairs",
    "reread_512": "torch: re-read 512 tokens once",
    "new_tokens": "torch: encode a step's new tokens",
}
_RATIOS = {
    "all_pairs_over_step": ("all_pairs", "step", "A step is {:.0f} times faster than encoding all pairs."),
    "reread_over_http": ("reread_512", "step_http", "Over HTTP it is {:.1f} times faster than re-reading 512 tokens."),
    "step_60_over_step_5": ("step_60", "step_5", "Step 60 takes {:.2f} times as long as step 5."),
    "events_320_over_10": ("events_320", "events_10", "A step at 320 events takes {:.2f} times as long as at 10."),
    "decide_320_over_10": ("decide_320", "decide_10", "The gate at 320 events takes {:.2f} times as long as at 10."),
    "gate_over_step": ("gate", "tool_step", "The gate, with arguments, takes {:.2f} times as long as a plain step."),
    "step_over_new_tokens": ("step", "new_tokens", "A step takes {:.2f} times as long as encoding its new tokens."),
}


def measure_speed(folder: Path | None, paths: Sequence[Path], device: str) -> dict[str, Any]:
    """Median milliseconds, and their ratios."""
    device = choose_device(device)
    with TemporaryDirectory(prefix="nextmove-") as scratch:
        folder, paths = model_and_logs(folder, paths, device, Path(scratch))
        episodes = sample_episodes(paths)
        options = catalog(episodes)
        questions, steps = agent_questions(options), [step for each in episodes for step in replayed_steps(each)]

        model = load(folder, device=device)
        model.ask("", questions)  # a catalog is encoded once in a server's life
        times = _summary("step", [_time(partial(model.ask, step.state, questions)) for step in steps])
        times |= _early_and_late(model, episodes, questions)
        gate = _eager_gate(folder, device, episodes, options)
        times |= _gated(load(folder, device=device), gate, steps, questions)
        times |= _short_and_long({"events": partial(model.ask, questions=questions), "decide": gate.decide}, episodes)
        if find_spec("uvicorn") and find_spec("starlette"):
            times |= _summary("step_http", _over_http(folder, device, steps, questions))
        else:
            logger.warning("The server's packages are not installed, so HTTP is not timed.")
        times |= _baselines(folder, device, steps, options)
    ratios = {name: times[a] / times[b] for name, (a, b, _) in _RATIOS.items() if a in times and b in times}
    machine = {"device": device, "architecture": platform.machine(), "cores": os.cpu_count()}
    return machine | {"episodes": len(episodes), "steps": len(steps), "milliseconds": times, "ratios": ratios}


def print_speed(report: dict[str, Any]) -> None:
    print("{steps} steps of {episodes} episodes, on {device} ({architecture}, {cores} cores).".format(**report))
    times = report["milliseconds"]
    print_table(["", "Median, ms"], ([label, f"{times[key]:.1f}"] for key, label in _LABELS.items() if key in times))
    for name, ratio in report["ratios"].items():
        print(_RATIOS[name][2].format(ratio))


def _time(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def _summary(name: str, times: list[float]) -> dict[str, float]:
    return {name: median(times), f"{name}_p90": float(np.percentile(times, 90))}


def _over_http(folder: Path, device: str, steps: list[ReplayedStep], questions: dict[str, Any]) -> list[float]:
    """A fresh server, so its cache is cold. The time includes the client's encoding and decoding of JSON."""
    with (
        running_server(folder, "--device", device) as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as connection,
    ):

        def ask(state: Any) -> None:
            post(connection, request_body(state, questions))

        ask("")
        return [_time(partial(ask, step.state)) for step in steps]


def _eager_gate(folder: Path, device: str, episodes: list[Episode], options: dict[str, str]) -> Gate:
    """The gate's worst case: every tool counts as a read and passes the threshold, so it always fills arguments."""
    schemas = {tool.name: tool.parameters for episode in episodes for tool in episode.tools}
    tools = [
        {"name": name, "description": text, "inputSchema": schemas.get(name, {}), "annotations": {"readOnlyHint": True}}
        for name, text in options.items()
        if name != REPLY
    ]
    level = logger.level
    logger.setLevel(logging.ERROR)  # the gate would warn of every tool that only fills the catalog
    gate = Gate(load(folder, device=device), tools, tau=0, done_threshold=0)
    logger.setLevel(level)
    return gate


def _gated(plain: Model, gate: Gate, steps: list[ReplayedStep], questions: dict[str, Any]) -> dict[str, float]:
    times = dict[str, list[float]](tool_step=[], gate=[])
    for step in steps:
        asked = _time(partial(plain.ask, json.loads(json.dumps(step.state)), questions))
        decided = _time(partial(gate.decide, json.loads(json.dumps(step.state))))
        if not isinstance(gate.decide(step.state), Reply):
            times["tool_step"].append(asked)
            times["gate"].append(decided)
    return {name: median(taken) for name, taken in times.items() if taken}


def _early_and_late(model: Model, episodes: list[Episode], questions: dict[str, Any]) -> dict[str, float]:
    """Few episodes have 60 steps, so they are joined end to end. The same new event then follows each prefix."""
    events = _end_to_end(episodes, 3 * _LATE)
    places = [place for place, event in enumerate(events) if event.kind != "user"]
    news = [event for event in events if event.kind != "reply"][:_LATE]
    times: dict[int, list[float]] = {_EARLY: [], _LATE: []}
    for number, new in enumerate(news):
        for step, taken in times.items():
            prefix = events[: places[step - 1]]
            model.ask(chat_state(prefix), questions)
            fresh = new._replace(text=f"{number} {step} {new.text}")  # so that the cache has not seen it
            state = json.loads(json.dumps(chat_state([*prefix, fresh])))  # new strings, as from a request
            taken.append(_time(partial(model.ask, state, questions)))
    return {f"step_{step}": median(taken) for step, taken in times.items()}


def _short_and_long(ways: dict[str, Callable[[Any], object]], episodes: list[Episode]) -> dict[str, float]:
    """The same new event ends a short state and a long one, whose other events have been seen. Parsing stands apart."""
    events, times = _end_to_end(episodes, max(_LENGTHS)), defaultdict[str, list[float]](list)
    for number, new in enumerate([event for event in events if event.kind != "reply"][:_TRIALS]):
        for count, (name, step) in product(_LENGTHS, ways.items()):
            step(chat_state(prefix := events[: count - 1]))
            state = json.dumps(chat_state([*prefix, new._replace(text=f"{number} {count} {new.text}")]))
            times[f"parse_{count}"].append(parsing := _time(partial(read_state, json.loads(state))))
            times[f"{name}_{count}"].append(_time(partial(step, json.loads(state))) - parsing)
    return {name: median(taken) for name, taken in times.items()}


def _end_to_end(episodes: list[Episode], least: int) -> list[Event]:
    events = [event for episode in episodes for event in episode.events if event.kind in ("user", "reply", "call")]
    return events * (1 + least // len(events))


def _baselines(folder: Path, device: str, steps: list[ReplayedStep], options: dict[str, str]) -> dict[str, float]:
    """The model's own encoder in torch, in float32, tokenizing included."""
    import torch

    from nextmove.model.encoder.pretrained import load_pretrained

    encoder = load_pretrained(str(folder / ENCODER))
    network = encoder.network.to(device)
    window = min(_WINDOW, network.transformer.config.max_position_embeddings)

    def encode(*texts: list[str], pad: str = "longest") -> None:
        tokens = encoder.tokenizer(*texts, truncation=True, max_length=window, padding=pad, return_tensors="pt")
        with torch.inference_mode():
            for ids, mask in zip(tokens["input_ids"].split(8), tokens["attention_mask"].split(8), strict=True):
                network(ids.to(device), mask.to(device)).cpu()

    def text(events: Sequence[Event]) -> str:
        return "\n".join(f"{event.tool} {event.arguments} {event.text}" for event in events)[-4 * window :]

    def some(count: int) -> Iterator[ReplayedStep]:
        return iter(random.Random(0).sample(steps, min(count, len(steps))))

    described = [f"{name}: {description}" for name, description in options.items()]
    typical = text(sorted(steps, key=lambda step: len(text(step.events)))[len(steps) // 2].events)
    encode([typical])
    return {
        "all_pairs": _time(partial(encode, [typical] * len(described), described)),
        "reread_512": median(_time(partial(encode, [text(step.events)], pad="max_length")) for step in some(30)),
        "new_tokens": median(_time(partial(encode, [text(step.new)])) for step in some(100)),
    }

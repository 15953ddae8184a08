"""The whole job in one go: train, calibrate, evaluate, serve and ask, and answer an agent through the proxy."""

import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from nextmove.bench.proxy.run import proxied
from nextmove.calibrate import calibrate
from nextmove.calibration.promise import Wishes
from nextmove.cli.bench.proxy import print_replay
from nextmove.cli.figures import print_calibration, print_evaluation, print_training
from nextmove.conversation.states import chat_state
from nextmove.data.logs import MIN_TASKS, iter_episodes, read_logs
from nextmove.data.reading import DEFAULTS
from nextmove.data.writing import episode_line
from nextmove.errors import NextmoveError
from nextmove.evaluate.metrics import DEFAULT_LIMITS
from nextmove.evaluate.run import evaluate
from nextmove.model.questions import agent_questions
from nextmove.model.scorer import options_of
from nextmove.serve.launch import post, request_body, running_server
from nextmove.train import Settings, train

# These keep the demo short whatever the logs.
_SIMULATED_RUNS, _MOST_TASKS, _DECISIONS_A_PART = 500, 300, 800
_SHOWN = 3


def demo(paths: Sequence[Path], settings: Settings, simulate: Callable[[Path, int], None]) -> None:
    """With no `paths`, `simulate` writes a log of so many runs."""
    with TemporaryDirectory(prefix="nextmove-demo-") as scratch:
        folder = Path(scratch)
        if not paths:
            print("The log is synthetic, from a simulated assistant: its figures say nothing about real agents.")
            paths = [folder / "synthetic.jsonl"]
            simulate(paths[0], _SIMULATED_RUNS)
        training, calibration, test = _split(paths, settings, folder)
        model = folder / "model"
        print("The demo's model is not kept. For one that is: nextmove train LOGS --goal cost --out MODEL")

        print("\n1. Train", flush=True)
        if manifest := train([training], model, replace(settings, tools=None, options=DEFAULTS)):
            print_training(manifest, model)
        print("\n2. Calibrate on other tasks, with --goal cost", flush=True)
        wishes = Wishes(goal="cost")
        print_calibration(calibrate(model, [calibration], None, settings.device, DEFAULT_LIMITS, False, wishes))
        print("\n3. Evaluate on yet other tasks", flush=True)
        print_evaluation(evaluate(model, [test], None, settings.device))
        print("\n4. Serve, and ask", flush=True)
        _ask(model, test, settings.device)
        print("\n5. Put the proxy between an agent and its LLM", flush=True)
        _proxy(model, test)


def _split(paths: Sequence[Path], settings: Settings, folder: Path) -> list[Path]:
    """Deal the tasks out to three files, and take each task's episodes up to its share of the decisions."""
    files = [folder / f"{name}.jsonl" for name in ("training", "calibration", "test")]
    with read_logs(paths, settings.tools, settings.options) as logs, ExitStack() as stack:
        if len(logs.tasks) < 3 * MIN_TASKS:
            raise NextmoveError(
                f"{', '.join(map(str, paths))}: too few tasks for the demo: {len(logs.tasks)}, of {3 * MIN_TASKS} "
                "needed. Add logs of other tasks, or use `nextmove train`."
            )
        tasks = random.Random(0).sample(sorted(logs.tasks), min(len(logs.tasks), _MOST_TASKS))
        held = max(MIN_TASKS, len(tasks) // 5)
        streams = [stack.enter_context(file.open("w", encoding="utf-8")) for file in files]
        parts = (tasks[2 * held :], tasks[:held], tasks[held : 2 * held])
        stream_of = {task: stream for part, stream in zip(parts, streams, strict=True) for task in part}
        room = {task: _DECISIONS_A_PART / len(part) for part in parts for task in part}
        written = 0
        for episode in logs:
            if episode.successful and room.get(episode.task, 0) > 0:
                room[episode.task] -= sum(1 for _ in episode.decisions())
                stream_of[episode.task].write(episode_line(episode))
                written += 1
        print(f"The demo takes {written} of the {logs.successful} successful episodes, split by task.")
    return files


def _ask(model: Path, log: Path, device: str) -> None:
    episode, decision = next((each, at) for each in iter_episodes([log]) for at in each.decisions())
    events = episode.events[: decision.position]
    body = request_body(chat_state(events), agent_questions(dict(options_of(episode.tools))))
    with (
        running_server(model, "--device", device) as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as connection,
    ):
        print(f"POST {server.url}/v1/systemone, after the user says {json.dumps(events[-1].text)}")
        response = post(connection, body)
    for answer in response["answers"].values():
        if shares := answer.get("probabilities"):
            answer["probabilities"] = dict(Counter(shares).most_common(_SHOWN))
    print(json.dumps(response, indent=1))
    print(f"Only the {_SHOWN} likeliest options are shown. The logged agent chose {decision.action}.")


def _proxy(model: Path, log: Path) -> None:
    print("The agent plays the test episodes over HTTP, and their logged turns stand in for its LLM.")
    with proxied(model) as client:
        result = client.replay([*iter_episodes([log])])
        agents = client.status()["agents"]
    for call in [call for agent in agents for call in agent["latest_calls"]][:_SHOWN]:
        print(f"  The proxy answered: {call['tool']} {call['arguments']}")
    print_replay(result)
    print(
        f"The proxy saved {result['turns_saved']:.0%} of the LLM's turns, and {result['bill_saved']:.0%} of its bill."
    )

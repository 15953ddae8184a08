"""`nextmove bench proxy`."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.errors import NextmoveError
from nextmove.tables import print_table

_SHARES = {"turns_saved": "Turns saved", "bill_saved": "Bill saved", "needless": "Needless calls"}


def add(benchmarks: Commands) -> None:
    summary = "replay logs through the proxy over HTTP, with the logged agent as its upstream"
    parser = add_command(
        benchmarks, "proxy", _bench, summary, flags.any_model, flags.logs, flags.reading, flags.as_json
    )
    about = "in place of MODEL: start with --learn, feed these logs in order, and wait for a promotion"
    parser.add_argument("--from-nothing", metavar="LOGS", type=Path, action="append", help=about)
    parser.add_argument("--learn", metavar="FOLDER", type=Path, help="keep the proxy's folder, for `nextmove status`")


def print_replay(result: Mapping[str, Any]) -> None:
    def cells(figures: Mapping[str, Any]) -> list[str]:
        intervals = (figures["intervals"].get(name) for name in _SHARES)
        ranges = (f" ({each[0]:.1%} to {each[1]:.1%})" if each else "" for each in intervals)
        return [f"{figures[name]:.1%}{bounds}" for name, bounds in zip(_SHARES, ranges, strict=True)]

    print(
        f"{result['episodes']:,} episodes of {result['turns']:,} turns. The proxy inserted {result['calls']:,} calls, "
        f"with {result['wrong_writes']} wrong writes."
    )
    rows = [["Through the proxy", *cells(result)]]
    rows += [["`evaluate`", *cells(result["evaluate"])]] if "evaluate" in result else []
    print_table(["", *_SHARES.values()], rows)


def _bench(arguments: Arguments) -> None:
    if not (arguments.model or arguments.from_nothing):
        raise NextmoveError("Give a MODEL before the logs, or --from-nothing with logs to learn from.")
    if arguments.from_nothing and not arguments.tools:
        raise NextmoveError("--from-nothing needs --tools, as no request says which tools only read.")
    result = _from_nothing(arguments) if arguments.from_nothing else _with_model(arguments)
    if arguments.json:
        print(json.dumps(result))
        return
    if learning := result.get("learning"):
        outcome = f"had promoted {learning['model']}" if learning["model"] else "had promoted no model"
        print(f"Fed {learning['episodes']:,} episodes, the proxy {outcome} after {learning['seconds']:.0f} s.")
    print_replay(result)


def _with_model(arguments: Arguments) -> dict[str, Any]:
    from nextmove.bench.proxy.run import proxied
    from nextmove.data.logs import iter_episodes
    from nextmove.evaluate.replay import with_hints
    from nextmove.evaluate.run import evaluate
    from nextmove.model.folder import read_manifest

    model, tools, options = arguments.model, arguments.tools, flags.reading_options(arguments)
    known = () if tools else read_manifest(model).tools
    logged = iter_episodes(arguments.logs, tools, options)
    episodes = [with_hints(episode, known) for episode in logged if episode.successful]  # as `evaluate` takes them
    learning = ("--learn", arguments.learn) if arguments.learn else ()
    with proxied(model, *_tool_flags(arguments), *learning) as client:
        result = client.replay(episodes)
    gate = evaluate(model, arguments.logs, tools, "auto", options=options)["gate"]
    keys = {name: name for name in _SHARES} | {"turns_saved": "turns_saved_with_early_reads"}  # as the proxy counts
    said = {name: gate[key] for name, key in keys.items()}
    said["intervals"] = {name: gate["intervals"][key] for name, key in keys.items()}
    return result | {"evaluate": said | {"turns_saved_without_early_reads": gate["turns_saved"]}}


def _from_nothing(arguments: Arguments) -> dict[str, Any]:
    from nextmove.bench.proxy.run import proxied
    from nextmove.data.logs import iter_episodes

    tested = [*filter(None, [arguments.model]), *arguments.logs]  # the first of several was taken for a model
    options = flags.reading_options(arguments)
    fed, episodes = ([*iter_episodes(logs, arguments.tools, options)] for logs in (arguments.from_nothing, tested))
    with (
        TemporaryDirectory(prefix="nextmove-") as scratch,
        proxied("--learn", arguments.learn or scratch, *_tool_flags(arguments)) as client,
    ):
        began = time.monotonic()
        client.replay(fed, "Feeding")
        client.await_model()
        model = next(filter(None, (agent["model"] for agent in client.status()["agents"])), None)
        learning = {"episodes": len(fed), "model": model, "seconds": time.monotonic() - began}
        return client.replay(episodes) | {"learning": learning}


def _tool_flags(arguments: Arguments) -> list[object]:
    return [part for file in arguments.tools or () for part in ("--tools", file)]

"""`nextmove bench overhead`."""

import json
import shlex

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "time what the proxy adds to a request, against a mock LLM"
    add = add_command(
        commands, "overhead", _bench, summary, flags.any_model, flags.any_logs, flags.as_json
    ).add_argument
    add("--agents", metavar="N", type=flags.between(int, 1, 1000), default=32, help="default: 32")
    add("--seconds", type=flags.between(float, 0.5, 3600), default=30, help="of each arm (default: 30)")
    about = "over which memory is read (default: 10000)"
    add("--requests", metavar="N", type=flags.between(int, 0, 10**7), default=10_000, help=about)
    about = "also time the proxy that this starts, with {port}, {upstream} and the agents' {key} filled in"
    add("--beside", metavar="COMMAND", type=shlex.split, default=(), help=about)


def _bench(arguments: Arguments) -> None:
    from nextmove.bench.overhead import Plan, measure_overhead, print_overhead

    plan = Plan(arguments.agents, arguments.seconds, arguments.requests, arguments.beside)
    report = measure_overhead(arguments.model, arguments.logs, plan)
    print(json.dumps(report)) if arguments.json else print_overhead(report)

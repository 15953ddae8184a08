"""`nextmove bench load`."""

import json

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "load a local server with agents"
    parser = add_command(
        commands,
        "load",
        _bench_load,
        summary,
        flags.any_model,
        flags.any_logs,
        flags.workers,
        flags.as_json,
        flags.device,
    )
    parser.add_argument("--agents", metavar="N", type=flags.between(int, 1, 1000), default=32, help="default: 32")
    parser.add_argument(
        "--seconds", type=flags.between(float, 0.5, 3600), default=60, help="of the main run (default: 60)"
    )


def _bench_load(arguments: Arguments) -> None:
    from nextmove.bench.load import Plan, measure_load, print_load

    plan = Plan(arguments.agents, arguments.seconds, arguments.workers, arguments.device)
    report = measure_load(arguments.model, arguments.logs, plan)
    print(json.dumps(report)) if arguments.json else print_load(report)

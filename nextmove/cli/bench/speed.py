"""`nextmove bench speed`."""

import json

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "time a step against re-encoding the state"
    add_command(commands, "speed", _bench_speed, summary, flags.any_model, flags.any_logs, flags.as_json, flags.device)


def _bench_speed(arguments: Arguments) -> None:
    from nextmove.bench.speed import measure_speed, print_speed

    report = measure_speed(arguments.model, arguments.logs, arguments.device)
    print(json.dumps(report)) if arguments.json else print_speed(report)

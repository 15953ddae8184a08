"""`nextmove bench probes`."""

import json
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "count the small cases that a model passes, by kind"
    parser = add_command(commands, "probes", _bench_probes, summary, flags.any_model, flags.as_json, flags.device)
    parser.add_argument("--file", metavar="PROBES", type=Path, required=True, help="the probes, one a line")


def _bench_probes(arguments: Arguments) -> None:
    flags.share_the_cores()
    from nextmove.bench.probes import measure_probes, print_probes

    report = measure_probes(arguments.file, arguments.model, arguments.device)
    print(json.dumps(report)) if arguments.json else print_probes(report)

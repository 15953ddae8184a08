"""`nextmove bench transfer`."""

import argparse
import json
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "score a model on sets that it was not trained on"
    parser = add_command(
        commands, "transfer", _bench_transfer, summary, flags.any_model, flags.multilingual, flags.as_json, flags.device
    )
    parser.add_argument("--data", metavar="FOLDER", type=Path, required=True, help="the public test sets")
    parser.add_argument("--only", metavar="NAMES", help="run only these rows, with commas between")
    parser.add_argument("--limit", metavar="N", type=flags.count, help="draw at most this many cases for each row")
    left_out = "for the airline or agentdojo row, a model whose recipe left that source out"
    parser.add_argument("--without", metavar="NAME=MODEL", type=_named, action="append", default=[], help=left_out)


def _bench_transfer(arguments: Arguments) -> None:
    flags.share_the_cores()
    from nextmove.bench.transfer.report import print_transfer
    from nextmove.bench.transfer.run import Plan, measure_transfer
    from nextmove.model.shipped import chosen_folder

    model = chosen_folder(arguments.model, multilingual=True) if arguments.multilingual else arguments.model
    only = [name.strip() for name in arguments.only.split(",")] if arguments.only else []
    plan = Plan(arguments.data, model, dict(arguments.without), only, arguments.limit, arguments.device)
    report = measure_transfer(plan)
    print(json.dumps(report)) if arguments.json else print_transfer(report)


def _named(text: str) -> tuple[str, Path]:
    name, _, folder = text.partition("=")
    if not (name and folder):
        raise argparse.ArgumentTypeError("should be a name and a folder, such as airline=my-model")
    return name, Path(folder).expanduser()

"""`nextmove bench savings`."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "replay the gate on real logs, for the turns and the bill that it saves"
    parser = add_command(commands, "savings", _bench_savings, summary, flags.as_json, flags.device)
    parser.add_argument("--data", metavar="FOLDER", type=Path, required=True, help="the public logs, a folder a set")
    parser.add_argument("--only", metavar="NAMES", type=_names, help="run only these sets, with commas between")
    parser.add_argument("--gates", metavar="NAMES", type=_names, help="of nextmove, tfidf, control and oracle")
    parser.add_argument("--goal", choices=("cost", "turns"), default="cost", help="default: %(default)s")
    parser.add_argument("--models", metavar="FOLDER", type=Path, help="keep each set's model here, and reuse it")
    parser.add_argument("--limit", metavar="N", type=flags.count, help="replay about this many decisions of each set")


def _bench_savings(arguments: Arguments) -> None:
    flags.share_the_cores()
    from nextmove.bench.savings.run import GATES, SETS, Trials, measure_savings, print_savings

    chosen = (arguments.only or SETS, arguments.gates or [*GATES], arguments.goal, arguments.limit, arguments.device)
    with TemporaryDirectory(prefix="nextmove-") as scratch:
        report = measure_savings(Trials(arguments.data, arguments.models or Path(scratch), *chosen))
    print(json.dumps(report)) if arguments.json else print_savings(report)


def _names(text: str) -> list[str]:
    return [*dict.fromkeys(filter(None, map(str.strip, text.split(","))))]

"""`nextmove simulate`."""

from pathlib import Path

from nextmove.bench.world import TRAINING_TASKS
from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "write training logs from the simulated world"
    parser = add_command(commands, "simulate", _simulate, summary, flags.seed)
    parser.add_argument("--out", metavar="LOGS", type=Path, required=True, help="a .jsonl or .jsonl.gz file")
    parser.add_argument("--tools-out", metavar="FILE", type=Path, help="also write the tool list, as JSON")
    parser.add_argument("--tasks", metavar="N", type=flags.count, default=TRAINING_TASKS, help="default: %(default)s")


def _simulate(arguments: Arguments) -> None:
    from nextmove.bench.world.simulate import write_logs, write_tools

    if arguments.tools_out:
        write_tools(arguments.tools_out)
    write_logs(arguments.out, arguments.tasks, arguments.seed)

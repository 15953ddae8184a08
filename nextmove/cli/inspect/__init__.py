"""`nextmove inspect`."""

import gc

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "show what nextmove reads in some logs"
    parser = add_command(commands, "inspect", _inspect, summary, flags.logs, flags.reading, flags.as_json)
    parser.add_argument("--show", metavar="ID", help="print this episode as the model will see it")


def _inspect(arguments: Arguments) -> None:
    from nextmove.cli.inspect.printing import inspect

    gc.set_threshold(50_000)  # parsed records have no cycles, and looking for some takes a twentieth of the time
    inspect(arguments.logs, arguments.tools, flags.reading_options(arguments), arguments.show, arguments.json)

"""`nextmove restore`."""

from pathlib import Path

from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    parser = add_command(commands, "restore", _restore, "give a proxy its previous model back; again, to undo it")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="that of `nextmove proxy --learn`")
    parser.add_argument("--agent", metavar="ID", help="as `nextmove status` shows it, if there are several")


def _restore(arguments: Arguments) -> None:
    from nextmove.serve.proxy.learning.ledger.models import restore

    agent, model = restore(arguments.folder, arguments.agent)
    print(f"Agent {agent} has {model} back. A running proxy takes it up within seconds.")

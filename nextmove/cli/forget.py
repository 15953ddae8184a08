"""`nextmove forget`."""

import json
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.data.decision_log.lines import is_decision_log
from nextmove.errors import NextmoveError


def add(commands: Commands) -> None:
    summary = "remove a session or an episode from decision logs"
    parser = add_command(commands, "forget", _forget, summary, flags.as_json)
    parser.add_argument("logs", type=Path, nargs="+", metavar="LOG", help="a decision log, or a folder of them")
    repeated = {"action": "append", "default": [], "metavar": "ID"}
    parser.add_argument("--session", help="as it was given to the gate; repeat it for several", **repeated)
    parser.add_argument("--episode", help="as `inspect --json` lists it, or the id of one of its steps", **repeated)


def _forget(arguments: Arguments) -> None:
    from nextmove.data.decision_log.forgetting import forget

    if not (arguments.session or arguments.episode):
        raise NextmoveError("Say what to forget, with --session or --episode.")
    logs = {log.resolve(): log for path in arguments.logs for log in _decision_logs(path)}
    gone = forget([*logs.values()], arguments.session, arguments.episode)
    if arguments.json:
        print(json.dumps(gone._asdict()))
    else:
        print(f"Removed {gone.decisions} decisions, {gone.outcomes} outcomes and {gone.torn_lines} torn lines.")
    if gone.unmatched:
        raise NextmoveError(f"The logs have no {', '.join(map(repr, gone.unmatched))}. `inspect --json` lists the ids.")


def _decision_logs(path: Path) -> list[Path]:
    """By their content, as a rotated log may have any name."""
    files = sorted(file for file in path.rglob("*") if not file.name.startswith(".")) if path.is_dir() else [path]
    logs = [file for file in files if file.is_file() and is_decision_log(file)]
    if not logs and (path.is_dir() or path.stat().st_size):
        raise NextmoveError(f"{path}: no decision log. Remove an episode from other logs with the tool that wrote them.")
    return logs

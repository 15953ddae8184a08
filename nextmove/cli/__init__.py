"""The command line, one module a command. Each imports what it needs as it runs, so serving never waits for torch."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from nextmove import __version__
from nextmove.cli import (
    bench,
    calibrate,
    check_provider,
    demo,
    evaluate,
    forget,
    inspect,
    proxy,
    restore,
    serve,
    simulate,
    status,
    train,
)
from nextmove.cli.parser import Parser
from nextmove.console import escape_what_the_console_lacks, log_to_stderr, printable
from nextmove.data.files.containers import find_files
from nextmove.errors import NextmoveError

_COMMANDS = (
    inspect,
    train,
    calibrate,
    evaluate,
    proxy,
    status,
    restore,
    forget,
    check_provider,
    serve,
    demo,
    simulate,
    bench,
)


def main(argv: Sequence[str] | None = None) -> None:
    escape_what_the_console_lacks()
    arguments = _parser().parse_args(argv)
    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts and scratch files are removed
    try:
        find_files(getattr(arguments, "logs", []))  # a mistyped path should not wait for torch to load
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
    except NextmoveError as error:
        sys.exit(printable(f"error: {error}"))
    except OSError as error:
        sys.exit(f"error: {error}. Check the path, its permissions and the free space.")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "accelerate"):
            raise
        sys.exit("error: This needs torch and accelerate. For a Mac with an Intel processor, conda-forge has them.")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="nextmove", description="Learn an agent's next step from its logs.")
    parser.add_argument("--version", action="version", version=f"nextmove {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add(commands)
    return parser

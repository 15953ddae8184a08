"""A command's parser, whose flags may also come from the environment."""

import argparse
import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

Arguments = argparse.Namespace
Commands: TypeAlias = "argparse._SubParsersAction[Parser]"  # noqa: SLF001

_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


class Parser(argparse.ArgumentParser):
    _reads_environment = False

    def read_environment(self) -> None:
        """Let NEXTMOVE_MAX_QUEUE stand for `--max-queue`, and so for every flag. The command line comes first."""
        self._reads_environment = True
        self.epilog = (
            "Each flag can also come from the environment: NEXTMOVE_PORT for --port, NEXTMOVE_MODEL for MODEL."
        )

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._variables: dict[str, str] = {}  # by the flag that each stands for
        if self._reads_environment:
            given = {argument.partition("=")[0] for argument in args}
            unset = (action for action in self._actions if given.isdisjoint(action.option_strings))
            args = [*filter(None, map(self._from_environment, unset)), *args]
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        source = next((name for flag, name in self._variables.items() if message.startswith(f"argument {flag}:")), None)
        super().error(f"{message} (from {source})" if source else message)

    def _from_environment(self, action: argparse.Action) -> str | None:
        flag = action.option_strings[-1] if action.option_strings else action.dest
        variable = f"NEXTMOVE_{flag.lstrip('-').replace('-', '_').upper()}"
        # Kubernetes sets NEXTMOVE_PORT to the address of a service that is named nextmove.
        if not (value := os.environ.get(variable)) or (flag == "--port" and value.startswith("tcp://")):
            return None
        if not action.option_strings:
            action.default = value
            return None
        self._variables[flag] = variable
        if action.nargs != 0:
            return f"{flag}={value}"
        if (is_on := _SWITCH.get(value.strip().lower())) is None:
            self.error(f"argument {flag}: should be true or false, and not {value!r}")
        return flag if is_on else None


def add_command(
    commands: Commands, name: str, run: Callable[[Arguments], None], summary: str, *flags: Callable[[Parser], None]
) -> Parser:
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    for add in flags:
        add(parser)
    return parser

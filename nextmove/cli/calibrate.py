"""`nextmove calibrate`."""

from functools import partial
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.errors import NextmoveError
from nextmove.evaluate.metrics import DEFAULT_LIMITS
from nextmove.model.hub import HUB_ID


def add(commands: Commands) -> None:
    summary = "refit the temperatures on new logs"
    parser = add_command(
        commands, "calibrate", _calibrate, summary, flags.model, flags.logs, flags.reading, flags.gate, flags.device
    )
    for name, default in DEFAULT_LIMITS.items():
        parser.add_argument(
            f"--max-{name}", type=flags.between(float, 0, 1), default=default, help=f"default: {default}"
        )
    parser.add_argument("--strict", action="store_true", help="on a miss, fail and change nothing")


def _calibrate(arguments: Arguments) -> None:
    from nextmove.calibration.promise import NO_WISHES
    from nextmove.cli.labelled import calibrate_both

    if not arguments.model.exists() and HUB_ID.fullmatch(name := arguments.model.as_posix()):
        raise NextmoveError(
            f"{name}: not a model folder. Calibrating changes the model, so for one on the Hugging Face Hub first run "
            f"`hf download {name} --local-dir MODEL`."
        )
    limits = {"ece": arguments.max_ece, "brier": arguments.max_brier}
    on_logs = partial(_calibrate_on_logs, arguments, limits)
    gated = flags.wishes(arguments) != NO_WISHES
    calibrate_both(arguments.model, arguments.logs, arguments.device, limits, arguments.strict, on_logs, gated)


def _calibrate_on_logs(arguments: Arguments, limits: dict[str, float], logs: list[Path]) -> None:
    from nextmove.calibrate import calibrate
    from nextmove.cli.figures import print_calibration

    given = (
        arguments.tools,
        arguments.device,
        limits,
        arguments.strict,
        flags.wishes(arguments),
        flags.reading_options(arguments),
    )
    result = calibrate(arguments.model, logs, *given)
    print_calibration(result)
    if not result.saved:
        raise NextmoveError("Calibration missed a limit under --strict. Raise the limit, or train on more tasks.")

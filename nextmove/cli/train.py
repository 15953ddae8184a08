"""`nextmove train`."""

from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.model.hub import located


def add(commands: Commands) -> None:
    summary = "train a calibrated model on logs"
    parser = add_command(
        commands,
        "train",
        _train,
        summary,
        flags.logs,
        flags.reading,
        flags.encoder,
        flags.gate,
        flags.seed,
        flags.device,
    )
    parser.add_argument("--out", metavar="MODEL", type=Path, required=True, help="the folder to write")
    parser.add_argument("--from", dest="start", metavar="MODEL", type=Path, help="go on from this model's weights")
    parser.add_argument("--no-base", action="store_true", help="never start from the base model")
    parser.add_argument("--tune-encoder", action="store_true", help="also tune the encoder's top layers")


def _train(arguments: Arguments) -> None:
    flags.share_the_cores()
    from nextmove.cli.figures import print_training
    from nextmove.cli.labelled import print_learned
    from nextmove.train import Settings, train

    given = (arguments.tools, arguments.encoder, arguments.device, arguments.seed, arguments.tune_encoder)
    settings = Settings(
        *given,
        flags.wishes(arguments),
        arguments.start and located(arguments.start),
        flags.reading_options(arguments),
        arguments.no_base,
    )
    if manifest := train(arguments.logs, arguments.out, settings):
        print_learned(manifest.learned)
        print_training(manifest, arguments.out) if manifest.trained_tasks else print(f"Saved to {arguments.out}.")

"""`nextmove demo`."""

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command


def add(commands: Commands) -> None:
    summary = "train, calibrate, evaluate, serve, and answer an agent through the proxy"
    add_command(commands, "demo", _demo, summary, flags.any_logs, flags.reading, flags.encoder, flags.device)


def _demo(arguments: Arguments) -> None:
    flags.share_the_cores()
    from nextmove.bench.world.simulate import write_logs
    from nextmove.cli.demo.steps import demo
    from nextmove.train import Settings

    settings = Settings(arguments.tools, arguments.encoder, arguments.device, options=flags.reading_options(arguments))
    demo(arguments.logs, settings, write_logs)

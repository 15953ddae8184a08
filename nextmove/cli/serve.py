"""`nextmove serve`."""

import os
import signal
from pathlib import Path

from nextmove.cli import flags
from nextmove.cli.parser import Arguments, Commands, add_command
from nextmove.errors import NextmoveError


def add(commands: Commands) -> None:
    summary = "answer Jev's API; with no MODEL, from the base model"
    parser = add_command(
        commands, "serve", _serve, summary, flags.any_model, flags.multilingual, flags.workers, flags.device
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument(
        "--port", type=flags.between(int, 0, 65535), default=8080, help="default: 8080; 0 takes a free one"
    )
    parser.add_argument("--api-key", metavar="KEY", help="require this key (default: $NEXTMOVE_API_KEY)")
    parser.add_argument("--allow-unauthenticated", action="store_true", help="listen beyond loopback with no key")
    parser.add_argument("--max-queue", metavar="N", type=flags.count, default=128, help="requests a worker holds (128)")
    parser.add_argument("--record", metavar="FILE", type=Path, help="keep the states in a decision log, to train on")
    parser.add_argument("--redact", action="store_true", help="record stand-ins for names, addresses and numbers")
    parser.add_argument("--shadow", action="store_true", help="escalate every step, and check the gate's own result")
    parser.add_argument(
        "--audit-rate", metavar="SHARE", type=flags.between(float, 0, 1), default=0.0, help="do so for this share (0)"
    )
    parser.read_environment()


def _serve(arguments: Arguments) -> None:
    if arguments.redact and not arguments.record:
        raise NextmoveError("--redact applies to the decision log. Add --record FILE.")
    if hasattr(signal, "SIGHUP"):  # until the model is being read there is nothing to reload
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from nextmove.model.encoder.runtimes import choose_device
    from nextmove.model.shipped import chosen_folder
    from nextmove.serve.jev.overseeing import Oversight
    from nextmove.serve.process import ServerSettings
    from nextmove.serve.run import serve

    key = os.environ.get("NEXTMOVE_API_KEY") if arguments.api_key is None else arguments.api_key
    model = chosen_folder(arguments.model, multilingual=True) if arguments.multilingual else arguments.model
    oversight = Oversight(arguments.record, arguments.redact, arguments.shadow, arguments.audit_rate)
    settings = ServerSettings(model, choose_device(arguments.device), arguments.max_queue, key, oversight)
    serve(settings, arguments.host, arguments.port, arguments.workers, arguments.allow_unauthenticated)

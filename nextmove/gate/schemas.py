"""Arguments against a tool's JSON Schema."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from nextmove.conversation.events import Tool


def fits(tool: Tool, arguments: dict[str, Any]) -> bool:
    """A schema that is broken, or that refers to another document, admits nothing."""
    try:
        return _validator(json.dumps(tool.parameters))(arguments)
    except Exception:  # jsonschema's errors for a broken schema are of any kind
        return False


@lru_cache(1024)
def _validator(schema_text: str) -> Callable[[Any], bool]:
    # Not at the top: importing these takes as long as starting the rest of the server.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(schema_text)
    kind = validators.validator_for(schema, Draft202012Validator)
    # With a registry of its own, the validator fetches no reference from the network.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER).is_valid

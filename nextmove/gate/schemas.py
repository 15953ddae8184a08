"""Arguments against a tool's JSON Schema, in bounded time."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from nextmove.conversation.events import Tool
from nextmove.conversation.failures import scalars
from nextmove.conversation.schemas import standard, subschemas


def fits(tool: Tool, arguments: dict[str, Any]) -> bool:
    """A schema admits nothing if it is broken, refers to another document, or has a pattern that takes too long."""
    try:
        text = json.dumps(tool.parameters)
        names = frozenset(scalars(arguments, keys=True) if "patternProperties" in text else ())
        return _validator(text, names)(arguments)
    except Exception:  # the errors for a broken schema are of any kind
        return False


@lru_cache(1024)
def _validator(schema_text: str, names: frozenset[str]) -> Callable[[Any], bool]:
    # Not at the top: importing these takes as long as starting the rest of the server.
    from jsonschema import Draft202012Validator, ValidationError, validators
    from referencing import Registry

    from nextmove.gate.patterns import matches

    def pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matches(pattern, value):
            yield ValidationError("it does not match")

    def naming(pattern: str) -> str:
        """Three keywords match `patternProperties` with `re`, so each pattern becomes a list of its names."""
        return "|".join(["(?!)", *(rf"\A{re.escape(name)}\Z" for name in sorted(names) if matches(pattern, name))])

    schema = standard(json.loads(schema_text))
    kind = validators.validator_for(schema, Draft202012Validator)
    for part in subschemas(schema):
        part.pop("$schema", None)  # it would bring back the validator without our `pattern`
        if "patternProperties" in part:
            alike = defaultdict(list)
            for each, inner in part["patternProperties"].items():
                alike[naming(each)].append(inner)
            part["patternProperties"] = {listed: {"allOf": inner} for listed, inner in alike.items()}
    bounded: Any = validators.extend(kind, {"pattern": pattern})  # type: ignore[no-untyped-call]
    # With a registry of its own, the validator fetches no reference from the network.
    return bounded(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER).is_valid  # type: ignore[no-any-return]

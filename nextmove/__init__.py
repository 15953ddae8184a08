"""nextmove: a trainable, local decision model for LLM agents.

The public interface is the command line, the names in `__all__`, `train.train` with `train.Settings`, and
`data.synthetic`. All else is private.
"""

from nextmove.agent.llm import Completion
from nextmove.agent.loop import Agent
from nextmove.agent.openai_llm import OpenAILLM
from nextmove.agent.reflexion import Reflexion
from nextmove.agent.runs import Run, RunError
from nextmove.cost import Usage
from nextmove.errors import NextmoveError
from nextmove.gate.gate import Gate
from nextmove.gate.results import Call, Escalate, Narrow, Reply
from nextmove.gate.wrapping import wrap
from nextmove.model.engine import Model, load

__version__ = "0.2.0"

__all__ = [
    "Agent",
    "Call",
    "Completion",
    "Escalate",
    "Gate",
    "Model",
    "Narrow",
    "NextmoveError",
    "OpenAILLM",
    "Reflexion",
    "Reply",
    "Run",
    "RunError",
    "Usage",
    "load",
    "wrap",
]

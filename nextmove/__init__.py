"""nextmove: a trainable, local decision model for LLM agents.

The names in `__all__` and the command line are the public interface. Every submodule is private.
"""

from nextmove.agent.llm import Completion, OpenAILLM
from nextmove.agent.loop import Agent
from nextmove.agent.reflexion import Reflexion
from nextmove.agent.runs import Run, RunError
from nextmove.errors import NextmoveError
from nextmove.gate.gate import Gate
from nextmove.gate.results import Call, Escalate, Narrow, Reply
from nextmove.model.answering import Model, load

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
    "load",
]

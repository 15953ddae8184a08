"""The three APIs in which nextmove can take a turn in an LLM's place, one to a module. Nothing here sends anything."""

from nextmove.conversation.apis.chat import ChatApi
from nextmove.conversation.apis.messages import MessagesApi
from nextmove.conversation.apis.responses import ResponsesApi

CHAT, RESPONSES, MESSAGES = APIS = ChatApi(), ResponsesApi(), MessagesApi()

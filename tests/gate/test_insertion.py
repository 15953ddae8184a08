"""Which requests may get an inserted turn, and what their successors need."""

import copy
from importlib import import_module

import pytest

from nextmove.conversation.apis import APIS, CHAT, MESSAGES, RESPONSES
from nextmove.conversation.apis.call_ids import new_call_id
from nextmove.gate.insertion import Request
from nextmove.gate.results import Call
from tests.support import upstream_apis
from tests.support.api_requests import ARGUMENTS, BODIES, FUNCTION, QUESTION, RESULT, chat, messages, responses

each_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
CALL = Call(tool="get_order", arguments=ARGUMENTS, reason="")
USER = {"role": "user", "content": QUESTION}
PLACEHOLDER = {"name": "DeferredToolPlaceholder", "input_schema": {"type": "object"}, "defer_loading": True}


def user_with(part):
    return [{"role": "user", "content": [part]}]


@each_api
def test_the_three_apis_give_one_state(api):
    request = Request(api, BODIES[api.name]("call_1") | {"stream": True, "temperature": 0, "metadata": {"a": "b"}})
    assert request.obstacle == ""
    assert [event.kind for event in request.state.events] == ["system", "user", "call"]
    assert request.state.events[-1] == ("call", RESULT, "get_order", '{"order_id":"W1"}')
    assert request.state.tools == Request(CHAT, chat()).tools
    assert request.repaired is None


NEVER = {
    CHAT: [
        {"n": 2},
        {"logprobs": True},
        {"response_format": {"type": "json_object"}},
        {"audio": {"voice": "alloy"}},
        {"prediction": {"type": "content"}},
        {"web_search_options": {}},
        {"functions": [FUNCTION]},
        {"max_completion_tokens": 1},
        {"tool_choice": "none"},
        {"tool_choice": {"type": "function", "function": {"name": "get_order"}}},
        {"tools": [*chat()["tools"], {"type": "custom", "custom": {"name": "patch"}}]},
        {"messages": user_with({"type": "image_url", "image_url": {"url": "data:,"}})},
        {"messages": chat("a")["messages"][:-1]},
        {"messages": [*chat("a")["messages"][:-1], USER]},
        {"messages": [USER, {"role": "assistant", "content": "Let me"}]},
        {"messages": [USER, chat("a")["messages"][-1]]},
        {"messages": "hello"},
        {"messages": [7]},
        {"model": "anthropic/claude-test", "thinking": {"type": "enabled"}},
    ],
    RESPONSES: [
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"background": True},
        {"text": {"format": {"type": "json_schema"}}},
        {"top_logprobs": 2},
        {"prompt_cache_options": {"prewarm": True}},
        {"max_output_tokens": 16},
        {"tool_choice": {"type": "function", "name": "get_order"}},
        {"tools": [*responses()["tools"], {"type": "web_search"}]},
        {"tools": [responses()["tools"][0] | {"defer_loading": True}]},
        {"input": [{"type": "item_reference", "id": "msg_1"}, USER]},
        {"input": [{"type": "compaction", "encrypted_content": "x"}, USER]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "custom", "name": "patch"}]}, USER]},
        {"input": user_with({"type": "input_file", "file_id": "f"})},
        {"input": responses("a")["input"][:-1]},
        {"store": True},
        {"store": None},
    ],
    MESSAGES: [
        {"thread": {"type": "create"}},
        {"compaction": {}},
        {"container": "c"},
        {"mcp_servers": [{"name": "s"}]},
        {"output_config": {"format": {"type": "json_schema"}}},
        {"max_tokens": 0},
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"tool_choice": {"type": "tool", "name": "get_order"}},
        {"tool_choice": {"type": "none"}},
        {"tools": [*messages()["tools"], {"type": "web_search_20250305", "name": "web_search"}]},
        {"tools": [*messages()["tools"], PLACEHOLDER, PLACEHOLDER | {"name": "WebFetch"}]},
        {"tools": [messages()["tools"][0] | {"allowed_callers": ["code_execution_20260120"]}]},
        {"messages": user_with({"type": "image", "source": {}})},
        {
            "messages": messages("a")["messages"][:-1]
            + user_with({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}]})
        },
        {"messages": messages("a")["messages"][:-1]},
        {"model": "deepseek-v4"},
    ],
}
FOR_ALL = [{"tools": []}, {"tools": None}, {"tools": 7}, {"a_new_field": 1}]


@pytest.mark.parametrize(("api", "change"), [(api, each) for api in APIS for each in NEVER[api] + FOR_ALL])
def test_a_turn_is_inserted_only_where_every_field_is_understood(api, change):
    assert not Request(api, BODIES[api.name]()).obstacle
    assert Request(api, BODIES[api.name]() | change).obstacle


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (CHAT, chat() | {"n": 1, "logprobs": False, "response_format": {"type": "text"}, "tool_choice": "required"}),
        (RESPONSES, responses() | {"input": QUESTION, "previous_response_id": None, "text": {"verbosity": "low"}}),
        (RESPONSES, responses("a") | {"store": True}),
        (MESSAGES, messages() | {"thinking": {"type": "adaptive"}, "tool_choice": {"type": "any"}, "mcp_servers": []}),
    ],
)
def test_settings_that_ask_for_nothing_else_are_no_obstacle(api, body):
    request = Request(api, body)
    assert (request.obstacle, request.refusal(CALL)) == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "types", "obstacles"),
    [
        (
            CHAT,
            "openai.types.chat.completion_create_params.CompletionCreateParamsStreaming",
            "audio function_call functions logprobs modalities moderation n prediction response_format top_logprobs "
            "web_search_options",
        ),
        (
            RESPONSES,
            "openai.types.responses.response_create_params.ResponseCreateParamsStreaming",
            "background background_options conversation moderation previous_response_id prompt storage_routing "
            "top_logprobs",
        ),
        (
            MESSAGES,
            "anthropic.types.beta.message_create_params.MessageCreateParamsStreaming",
            "betas compaction container diagnostics fallback_credit_token mcp_servers thread",  # `betas` is a header
        ),
    ],
    ids=["chat", "responses", "messages"],
)
def test_no_field_of_the_sdks_is_an_obstacle_by_oversight(api, types, obstacles):
    module, _, name = types.rpartition(".")
    fields = getattr(import_module(module), name).__annotations__
    found = [key for key in fields if api.obstacle({key: 99}, []) == f"the request has `{key}`"]
    assert sorted(found) == obstacles.split()


def test_a_history_that_cannot_be_read_is_named_as_the_obstacle():
    body = messages() | {"messages": []}
    assert Request(MESSAGES, body | {"system": None}).obstacle == "the request has no history that can be read"


@each_api
def test_at_most_seven_are_inserted_in_a_row(api):
    ours = [new_call_id() for _ in range(7)]
    assert "in a row" in Request(api, BODIES[api.name](*ours)).obstacle
    assert not Request(api, BODIES[api.name]("a", "b", *ours[1:])).obstacle
    assert not Request(api, BODIES[api.name](*ours, "a")).obstacle


@each_api
def test_a_call_must_be_offered_and_fit_the_requests_schema(api):
    request = Request(api, BODIES[api.name]())
    assert "offer" in request.refusal(Call(tool="other", arguments={}, reason=""))
    assert "schema" in request.refusal(Call(tool="get_order", arguments={"order_id": 1}, reason=""))


def test_claude_codes_placeholder_is_no_tool():
    request = Request(MESSAGES, messages() | {"tools": [*messages()["tools"], PLACEHOLDER]})
    assert (request.obstacle, request.tools) == ("", Request(MESSAGES, messages()).tools)
    assert request.refusal(Call(tool=PLACEHOLDER["name"], arguments={}, reason=""))


def test_allowed_tools_are_obeyed():
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "other"}}]}
    assert Request(CHAT, chat() | {"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}}).refusal(CALL)
    for name, is_refused in (("other", True), ("get_order", False)):
        choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": name}]}
        assert bool(Request(RESPONSES, responses() | {"tool_choice": choice}).refusal(CALL)) == is_refused


@pytest.mark.parametrize("model", ["gemini-3", "deepseek-v4", "kimi-k3"])
def test_a_provider_that_refuses_an_inserted_turn_takes_it_repaired(model):
    body = chat(new_call_id()) | {"model": model}
    sent = copy.deepcopy(body)
    with pytest.raises(upstream_apis.Refused):
        upstream_apis.Chat().history(body)
    upstream_apis.Chat().history(repaired := Request(CHAT, body).repaired)
    assert body == sent
    assert Request(CHAT, repaired).repaired is None
    assert Request(CHAT, chat("call_1") | {"model": model}).repaired is None
    assert Request(CHAT, body, provider="plain").repaired is None


def test_only_an_invented_item_id_is_removed():
    body = responses("call_1", new_call_id())
    body["input"][1]["id"] = "fc_real"
    sent = copy.deepcopy(body)
    sent["input"][3]["id"] = "fc_invented"
    assert Request(RESPONSES, sent).repaired == body

import gzip
import json
from random import Random

import pytest

from nextmove.base.sources import SOURCES
from nextmove.base.sources.omitting import without_value
from nextmove.base.sources.pool import Pool
from nextmove.base.sources.records import task_of
from nextmove.conversation.events import REPLY, Tool
from nextmove.errors import NextmoveError

TEXT = {"type": "str", "description": "Some text."}


def read(source, data, folder, files):
    (data / folder).mkdir(parents=True)
    for name, rows in files.items():
        if name.endswith(".json"):
            (data / folder / name).write_text(json.dumps(rows))
        else:
            lines = "".join(json.dumps(row) + "\n" for row in rows)
            (data / folder / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    episodes = list(SOURCES[source](data))
    assert list(SOURCES[source](data)) == episodes
    return episodes


def actions(episode):
    """Up to the first final reply, since some users then say thanks."""
    taken = [(decision.action, decision.done) for decision in episode.decisions()]
    return [action for action, _ in taken[: taken.index((REPLY, True)) + 1]]


def calls(episode):
    return [event for event in episode.events if event.kind == "call"]


@pytest.mark.parametrize(
    ("text", "parameter", "value", "left"),
    [
        ('Delete the kiln with the ID "87".', "kiln_id", "87", "Delete the kiln."),
        ("Show the bus times in Lyon for Monday.", "city", "Lyon", "Show the bus times for Monday."),
        ("Find the albums of the artist 'Mara'?", "artistName", "Mara", "Find the albums?"),
        ("Weigh a crate with a mass of 5 kg.", "mass", "5", None),
        ("Plan a route from Lyon to Nice.", "origin", "Lyon", None),
        ("Get the distance between Lyon and Nice.", "destination", "Nice", None),
        ("Lyon is nice. Show the weather in Lyon.", "city", "Lyon", None),
        ("Show the weather.", "city", "Lyon", None),
    ],
)
def test_a_value_is_taken_out_only_where_a_sentence_is_left(text, parameter, value, left):
    assert without_value(text, parameter, value) == left


def test_a_catalog_has_near_tools_but_no_synonyms():
    right = Tool("getTideTable", "Get the tide table of a harbour.")
    near = Tool("bookBerth", "Reserve a berth for a yacht in a harbour.")
    same = [Tool("fetch_tide_table_info", "High and low water."), Tool("tides", "The tide table of a harbour.")]
    others = [Tool(f"other{a}{b}", f"{a}{b}x") for a in "abcdefghij" for b in "abcdefghij"]
    pool = Pool([right, near, *same, Tool("almanac"), *others], kin=[("almanac", "getTideTable")])
    offers = [pool.offer([right], "When is high tide?", Random(seed), sizes=[5]) for seed in range(40)]
    assert all(len(offer) == 5 and right in offer for offer in offers)
    assert not {tool.name for offer in offers for tool in offer} & {"almanac", *(tool.name for tool in same)}
    assert sum(near in offer for offer in offers) > 10  # chance would give 2


def test_requests_that_differ_in_numbers_share_a_task():
    assert task_of("a", "Roll 2 dice!") == task_of("a", "roll 3 dice") != task_of("a", "Roll 2 coins")


def test_a_wrong_folder_names_the_missing_file(tmp_path):
    with pytest.raises(NextmoveError, match=r"tools\.jsonl\.gz: no such file"):
        next(SOURCES["metatool"](tmp_path))


def test_metatool_replies_where_the_tool_is_absent_or_needless(tmp_path):
    listing = "1. tool name: Dice, tool description: Roll.\n2. tool name: Maps, tool description: Go."
    files = {
        "tools": [{"name": name, "description": name} for name in ("Dice", "Maps", "Tides")],
        "single_tool": [{"Query": "Roll for me", "Tool": "Dice"}],
        "multi_tool": [{"query": "Roll, then go", "tool": ["Dice", "Maps"]}],
        "reliability": [{"query": "High water?", "tool": "Tides", "action_prompt": listing}],
        "awareness": [{"query": "Define irony", "label": "negative"}, {"query": "Roll", "label": "positive"}],
    }
    episodes = read("metatool", tmp_path, "tool-choice/metatool", files)
    assert [*map(actions, episodes)] == [["Dice", REPLY], ["Tides", REPLY], ["Dice", "Maps", REPLY], [REPLY], [REPLY]]
    assert {tool.name for tool in episodes[3].tools} == {"Dice", "Maps"}
    assert episodes[3].task == episodes[1].task


def test_seal_tools_passes_results_on_and_asks_for_a_missing_value(tmp_path):
    def tool(name, parameter, output):
        schemas = {"parameters": {parameter: TEXT}, "required": [parameter], "responses": {output: TEXT}}
        return {"api_name": name, "api_description": name} | schemas

    calling = [
        {"api": "findKiln", "parameters": {"city": "Lyon"}, "responses": ["API_call_0"]},
        {"api": "fire", "parameters": {"kiln_id": "API_call_0"}, "responses": ["API_call_1"]},
    ]
    files = {
        "tool": [tool("findKiln", "city", "kiln_id"), tool("fire", "kiln_id", "status")],
        "dev": [{"id": "1", "query": "Find a kiln in Lyon. Fire it.", "calling": calling}],
        "test_in_domain": [],
        "test_out_domain": [],
    }
    whole, asked = read("seal-tools", tmp_path, "tool-choice/seal-tools", files)
    assert (actions(whole), actions(asked)) == (["findKiln", "fire", REPLY], [REPLY, "findKiln", "fire", REPLY])
    assert json.loads(calls(whole)[1].arguments)["kiln_id"] in calls(whole)[0].text
    assert asked.events[0].text == "Find a kiln. Fire it."
    assert "city" in asked.events[1].text and "Lyon" in asked.events[2].text
    assert asked.task == whole.task


def test_toolalpaca_resolves_references_and_skips_what_nothing_supplies(tmp_path):
    search = {"Action": "search", "Action_Input": "{}"}
    api = {
        "Name": "Films",
        "Description": "About films",
        "Function_Projection": {"search": ["/", "get"], "rate": ["/", "post"]},
        "Function_Description": {
            "search": "Search.\nParameters: {}\n - Structure: Object{title, year}",
            "rate": 'Parameters: {"filmId": "Required. integer. The film.", "note": "string. Why."}',
        },
        "Instructions": ["Rate the newest", "Rate it"],
        "Golden_Answers": [
            [search, {"Action": "rate", "Action_Input": '{"filmId": ${filmId from search}}'}],
            [{"Action": "rate", "Action_Input": '{"filmId": ${some film}}'}],
        ],
    }
    (episode,) = read("toolalpaca", tmp_path, "tool-choice/toolalpaca", {"eval_real": [api], "eval_simulated": []})
    assert json.loads(calls(episode)[1].arguments)["filmId"] in calls(episode)[0].text
    rate, found = sorted(episode.tools, key=lambda tool: tool.name)
    assert (rate.description, rate.read_only, found.read_only) == ("About films", False, True)
    assert rate.parameters["required"] == ["filmId"]
    assert rate.parameters["properties"]["filmId"] == {"type": "integer", "description": "The film."}


def test_nestful_resolves_references(tmp_path):
    specs = [{"name": name, "description": name, "output_parameters": {}} for name in ("locate", "forecast")]
    output = [
        {"name": "locate", "arguments": {}, "label": "var1"},
        {"name": "forecast", "arguments": {"at": ["$var1.place.geoId$"]}, "label": "var2"},
        {"name": "var_result", "arguments": {}},
    ]
    files = {"executable-spec": specs, "executable-data": [{"input": "Rain here?", "output": output}]}
    files |= {"non-executable-glaive-spec": [], "non-executable-glaive-data": []}
    (episode,) = read("nestful", tmp_path, "tool-choice/nestful", files)
    assert actions(episode) == ["locate", "forecast", REPLY]
    assert json.loads(calls(episode)[1].arguments)["at"][0] in calls(episode)[0].text


def test_tooltalk_calls_before_it_replies(tmp_path):
    api = {"request": {"api_name": "Ring", "parameters": {"session_token": "t"}}, "response": None, "exception": "Busy"}
    turns = [{"role": "user", "text": "Ring"}, {"role": "assistant", "text": "It is busy.", "apis": [api]}]
    files = {
        "tools.json": [{"name": "Ring", "description": "Ring.", "parameters": {}, "is_action": False}],
        "conversations": [{"name": "a", "metadata": {"session_token": "t"}, "conversation": turns}],
    }
    (episode,) = read("tooltalk", tmp_path, "dialogues/tooltalk", files)
    assert episode.events[2:] == (("call", '{"error":"Busy"}', "Ring", "{}"), ("reply", "It is busy.", "", ""))
    assert episode.tools[0].read_only


def test_api_bank_takes_words_before_a_call_as_an_aside(tmp_path):
    def call(name):
        return {"role": "API", "api_name": name, "param_dict": {"time": "7"}, "result": {"output": "set"}}

    said = [("User", "An alarm"), ("AI", "When?"), ("User", "At 7"), ("AI", "On it.")]
    turns = [*({"role": role, "text": text} for role, text in said), call("ToolSearcher"), call("AddAlarm")]
    spec = {"name": "AddAlarm", "description": "Add.", "input_parameters": {"time": TEXT, "tune": TEXT}}
    (episode,) = read(
        "api-bank", tmp_path, "dialogues/api-bank", {"tools.json": [spec], "dialogues": [{"turns": turns}]}
    )
    assert [event.kind for event in episode.events] == ["user", "reply", "user", "call", "aside", "reply"]
    assert episode.tools[0].parameters["required"] == ["time"]


def test_glaive_closes_a_dialogue_that_stops_at_a_result(tmp_path):
    said = [("human", "Roll"), ("function_call", '{"name": "roll", "arguments": {}}'), ("observation", '{"pips": 4}')]
    record = {"conversations": [{"from": who, "value": text} for who, text in said], "tools": '[{"name": "roll"}]'}
    (episode,) = read("glaive", tmp_path, "dialogues/glaive", {"en": [record]})
    assert actions(episode) == ["roll", REPLY]
    assert calls(episode)[0].text == '{"pips": 4}' and "4" in episode.events[-1].text


def test_logs_give_only_their_training_split(tmp_path):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    files = {split: [{"id": "1", "task_id": split, "messages": messages}] for split in ("train", "test")}
    (episode,) = read("airline", tmp_path, "trajectories/airline", files | {"tools.json": [{"name": "fly"}]})
    assert (episode.task, episode.tools) == ("airline/train", (Tool("fly"),))
    assert "retail" not in SOURCES

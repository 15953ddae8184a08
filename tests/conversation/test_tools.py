import json

import pytest

from nextmove.conversation.events import Tool
from nextmove.data.tool_files import read_tools
from nextmove.errors import NextmoveError

SCHEMA = {"type": "object", "properties": {"n": {"type": "number", "minimum": 0.5}}}
MCP = [{"name": "a", "description": "A.", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}, {"name": "b"}]


def read(tmp_path, value, indent=None):
    path = tmp_path / "tools.json"
    path.write_text(json.dumps(value, indent=indent))
    return read_tools(path)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("listing", [MCP, {"tools": MCP}, {"jsonrpc": "2.0", "result": {"tools": MCP}}])
def test_mcp_lists(tmp_path, listing, indent):
    assert read(tmp_path, listing, indent) == (Tool("a", "A.", SCHEMA, read_only=True), Tool("b"))


def test_openai_lists(tmp_path):
    listing = [
        {"type": "function", "function": {"name": "a", "description": None, "parameters": SCHEMA}},
        {"type": "function", "name": "b", "description": "B."},
        {"name": "a", "description": "A second one."},
    ]
    assert read(tmp_path, listing) == (Tool("a", "", SCHEMA), Tool("b", "B."))


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ([], "lists no tools"),
        ({"tools": 3}, "line 1: `tools` is not a list"),
        ([{"name": "a"}, {"description": "B."}], r"record 2\): a tool has no `name`"),
        ([{"name": "a", "parameters": 3}], "tool 'a' needs"),
        ([{"name": "a", "annotations": {"readOnlyHint": "false"}}], "true or false"),
    ],
)
def test_bad_lists(tmp_path, listing, message):
    with pytest.raises(NextmoveError, match=rf"tools\.json.*{message}"):
        read(tmp_path, listing)


def test_a_missing_or_cut_off_list_is_an_error(tmp_path):
    path = tmp_path / "tools.json"
    with pytest.raises(NextmoveError, match="No such file"):
        read_tools(path)
    path.write_text(json.dumps(MCP)[:-3])
    with pytest.raises(NextmoveError, match="cut off"):
        read_tools(path)


def test_a_list_with_more_pages(tmp_path, caplog):
    path = tmp_path / "tools.json"
    pages = [{"result": {"tools": MCP[:1], "nextCursor": "2"}}, {"result": {"tools": MCP[1:]}}]
    path.write_text("\n".join(map(json.dumps, pages)))
    assert (len(read_tools(path)), caplog.text) == (2, "")
    assert len(read(tmp_path, pages[0])) == 1
    assert "the list goes on" in caplog.text

import json

import pytest

from nextmove.conversation.events import Tool
from nextmove.data.hints import guess_read_only, is_confirmed, write_guesses
from nextmove.data.tool_files import given_tools, is_catalog, read_tools
from nextmove.errors import NextmoveError

TOOLS = [Tool("get_loan", "A loan.", {"type": "object"}), Tool("renew_loan")]


@pytest.mark.parametrize("name", ["get_order", "mcp__jira__searchIssues", "calendar.list_events", "find_book"])
def test_reads(name):
    assert guess_read_only(Tool(name))


@pytest.mark.parametrize("name", ["update_list", "get_or_create_user", "check_in", "return_items", "frobnicate"])
def test_in_doubt_a_tool_writes(name):
    assert not guess_read_only(Tool(name))


def test_a_description_decides_where_the_name_has_no_verb():
    assert [guess_read_only(Tool("weather", text)) for text in ("Returns the sky.", "Sets it.")] == [True, False]


def test_guesses_count_only_once_confirmed(tmp_path, caplog):
    path = tmp_path / "tools.json"
    assert write_guesses(TOOLS, path) == ["get_loan"]
    listing = json.loads(path.read_text())
    assert read_tools(path) == given_tools(listing) == tuple(TOOLS)
    assert (is_confirmed(path), is_catalog(listing), "are guesses" in caplog.text) == (False, True, True)

    path.write_text(json.dumps(listing | {"confirmed": True}))
    assert [tool.read_only for tool in read_tools(path)] == [True, False]
    assert write_guesses([Tool("get_card")], path) == ["get_loan"]
    assert json.loads(path.read_text()) == listing | {"confirmed": True}

    path.write_text(json.dumps(listing | {"confirmed": "true"}))
    with pytest.raises(NextmoveError, match="without quotes"):
        read_tools(path)


def test_a_persons_edits_are_kept(tmp_path):
    path = tmp_path / "tools.json"
    write_guesses(TOOLS, path)
    path.write_text(path.read_text().replace('"readOnlyHint": true', '"readOnlyHint": false'))
    assert write_guesses([*TOOLS, Tool("get_card")], path) == ["get_card"]

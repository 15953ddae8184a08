import pytest

from nextmove.model.reader.blocks import blocks_of

NOTE = "The user has opened a file."


@pytest.mark.parametrize("message", ["", " \n", "Is 3 < 4 and 5 > 2?", "Use <b>bold</b> for [1] and <name>."])
def test_a_plain_line_is_not_split(message):
    assert blocks_of(message) == []


@pytest.mark.parametrize("block", ["<a-b c='d'>\n{}\n</a-b>", "```\n{}\n```", "<!-- {} -->", "[{}]"])
@pytest.mark.parametrize(("gap", "breaks"), [(" ", 0), ("\r\n", 1), ("\n\n\n", 2)])
def test_an_enclosed_block_is_one_however_many_lines_it_has(block, gap, breaks):
    enclosed, own = blocks_of(f"{block.format(NOTE)}{gap}Fan off")
    assert (enclosed.inner, enclosed.enclosed) == (NOTE, True)
    assert (own.text, own.enclosed, own.gap) == ("Fan off", False, breaks)


def test_a_tag_that_is_never_closed_is_text():
    assert [block.text for block in blocks_of(f"<note>{NOTE}\nFan off")] == [f"<note>{NOTE}", "Fan off"]


@pytest.mark.parametrize("message", [f"{NOTE} " * 20, "x" * 5000, "<a>" * 3000, "word " * 900])
def test_a_long_line_is_split_and_nothing_is_lost(message):
    blocks = blocks_of(message)
    assert len(blocks) > 1 and "".join(block.text for block in blocks).replace(" ", "") == message.replace(" ", "")

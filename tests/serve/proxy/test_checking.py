"""`nextmove check-provider`."""

import pytest

from nextmove.cli import _parser
from tests.support.proxying import KEY
from tests.support.upstream import answers, calls, says


@pytest.fixture
def check(upstream, monkeypatch):
    upstream.agent = lambda history: calls("open_box", box=1) if len(history) == 1 else says(history[-1]["content"])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    def run(*flags):
        arguments = _parser().parse_args(["check-provider", "--upstream", f"{upstream.url}/v1", *flags])
        arguments.run(arguments)

    return run


@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "gemini-3"],
        ["--model", "deepseek-v4"],
        ["--model", "gpt-test", "--api", "responses", "--settings", '{"reasoning": {"effort": "low"}}'],
        ["--model", "claude-test", "--api", "messages", "--settings", '{"thinking": {"type": "adaptive"}}'],
    ],
)
def test_a_provider_that_takes_inserted_turns_passes(check, upstream, capsys, flags):
    check(*flags)
    assert capsys.readouterr().out.count("it said 'lantern'") == 2
    assert len(upstream.requests) == 3


def test_a_refusal_is_quoted_and_fails(check, capsys):
    with pytest.raises(SystemExit, match="refused an inserted turn"):
        check("--model", "gemini-3", "--provider", "plain")
    assert "thought_signature is missing" in capsys.readouterr().out


def test_settings_that_allow_no_insertion_do_not_pass(check):
    with pytest.raises(SystemExit, match="would save nothing"):
        check("--model", "claude-test", "--api", "messages", "--settings", '{"thinking": {"type": "enabled"}}')


def test_a_wrong_key_is_not_blamed_on_insertion_or_printed(check, upstream, capsys):
    upstream.script.append(answers(status=401, text=f"Wrong key: {KEY}"))
    with pytest.raises(SystemExit, match="nothing inserted"):
        check("--model", "gpt-test")
    assert "401: Wrong key: <key>" in capsys.readouterr().out

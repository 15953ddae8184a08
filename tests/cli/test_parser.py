import pytest

import nextmove
from nextmove.cli import _parser


def parsed(*arguments):
    return _parser().parse_args(arguments)


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit):
        parsed("--version")
    assert capsys.readouterr().out == f"nextmove {nextmove.__version__}\n"


def test_flags_come_from_the_environment_unless_they_are_given(monkeypatch):
    variables = {"MODEL": "my model", "PORT": "9", "MAX_QUEUE": "3", "API_KEY": "-a=b", "MULTILINGUAL": "False"}
    for name, value in (variables | {"ALLOW_UNAUTHENTICATED": "1", "HOST": ""}).items():
        monkeypatch.setenv(f"NEXTMOVE_{name}", value)
    found = parsed("serve")
    assert (str(found.model), found.port, found.max_queue, found.api_key) == ("my model", 9, 3, "-a=b")
    assert (found.multilingual, found.allow_unauthenticated, found.host) == (False, True, "127.0.0.1")
    monkeypatch.setenv("NEXTMOVE_PORT", "no number")
    found = parsed("serve", "other", "--port=7")
    assert (str(found.model), found.port) == ("other", 7)


@pytest.mark.parametrize("command", [["serve"], ["proxy", "--upstream", "http://llm"]])
def test_the_address_of_a_kubernetes_service_is_no_port(monkeypatch, command):
    monkeypatch.setenv("NEXTMOVE_PORT", "tcp://10.0.0.7:80")
    assert parsed(*command).port == 8080


@pytest.mark.parametrize("variable", ["NEXTMOVE_PORT", "NEXTMOVE_DEVICE", "NEXTMOVE_MULTILINGUAL"])
def test_a_bad_value_names_its_variable(monkeypatch, capsys, variable):
    monkeypatch.setenv(variable, "maybe")
    with pytest.raises(SystemExit):
        parsed("serve")
    assert f"(from {variable})" in capsys.readouterr().err
    assert parsed("evaluate", "model", "log").device == "auto"

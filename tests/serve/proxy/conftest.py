import pytest

from tests.support.proxying import proxied
from tests.support.upstream import mock_upstream


@pytest.fixture
def upstream():
    with mock_upstream() as running:
        yield running


@pytest.fixture
def proxy(upstream):
    with proxied(f"{upstream.url}/v1") as running:
        yield running

import pytest

from nextmove import NextmoveError
from nextmove.cost import Prices, Usage, chosen_prices, listed_prices


def test_each_token_pays_one_price():
    prices = Prices(input=2, output=10, read=0.2, write=2.5, long_write=4)
    assert prices.cost(Usage.of_prompt(20_000, read=20_000, output=100)) == pytest.approx(0.005)
    assert prices.cost(Usage.of_prompt(20_000, output=100)) == pytest.approx(0.041)
    mixed = Usage.of_prompt(1000, read=400, written=300, written_long=200)
    assert (mixed.plain, mixed.prompt) == (100, 1000)
    assert prices.cost(mixed + mixed) == pytest.approx(2 * (200 + 80 + 750 + 800) / 1e6)


@pytest.mark.parametrize("model", ["gpt-4o", "GPT-4o", "openai/gpt-4o", "gpt-4o-2024-08-06"])
def test_a_model_is_priced_by_its_name(model):
    assert listed_prices(model) == Prices(2.5, 10, 1.25, 2.5, 2.5)


@pytest.mark.parametrize("model", ["anthropic/claude-haiku-4.5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"])
def test_a_gateways_name_is_found_too(model):
    prices = listed_prices(model)
    assert prices.read == pytest.approx(prices.input / 10)


def test_a_long_prompt_pays_its_tier():
    prices = listed_prices("claude-sonnet-4-5")
    assert (prices.input, prices.write, prices.long_write) == (3, 3.75, 6)
    assert [prices.for_prompt(tokens).input for tokens in (200_000, 200_001)] == [3, 6]


def test_given_prices_outrank_the_list_and_caching_is_assumed():
    assert chosen_prices() is None
    assert chosen_prices("a-local-model") is None
    assert chosen_prices("a-local-model", input=2) == Prices(2, 0, 0.2, 2, 2)
    assert chosen_prices("gpt-4o", input=5) == Prices(5, 10, 2.5, 5, 5)
    assert chosen_prices(input=2, output=8, read=2, write=3) == Prices(2, 8, 2, 3, 3)


@pytest.mark.parametrize("price", [-1, float("nan"), float("inf"), "2", True])
def test_a_bad_price_is_refused(price):
    with pytest.raises(NextmoveError, match="The read price"):
        chosen_prices(read=price)

"""What tokens cost: the user's own prices, or else those that genai-prices ships."""

lazy from genai_prices import Usage, calc_price

from lightsage.providers.catalog import ANTHROPIC, OWN_SERVERS, Provider, model_id
from lightsage.providers.replies import Terms, Tokens

# Anthropic's, as multiples of the price of input. `--price` has no field for them.
_CACHE_WRITE, _CACHE_WRITE_FOR_AN_HOUR = 1.25, 2
# Anthropic's too, on all tokens. The table leaves it out.
_US_ONLY = 1.1
_DEARER = ("fast", "priority", "ultrafast")


class Prices:
    def __init__(self, given: list[str]) -> None:
        pairs = (text.split("=") for text in given)
        self._own = {model_id(model): list(map(float, rates.split(","))) for model, rates in pairs}

    def knows(self, provider: Provider, model: str) -> bool:
        return self.cost(provider, model, Tokens(1, 0, 0, 1)) is not None

    def cost(
        self, provider: Provider, model: str, tokens: Tokens, terms: Terms | None = None
    ) -> float | None:
        if rates := self._own.get(model_id(model)):
            return _at_own_rates(provider, rates, tokens)
        if provider in OWN_SERVERS:  # Whatever it calls its model, it is not that provider.
            return None
        return _from_the_table(provider, model, tokens, terms or {})


def _at_own_rates(provider: Provider, rates: list[float], tokens: Tokens) -> float:
    fresh, output, cached = [*rates, rates[0]][:3]
    uncached: float = tokens.input - tokens.cached
    if provider is ANTHROPIC:
        uncached += tokens.cache_written * (_CACHE_WRITE - 1)
        uncached += tokens.written_for_an_hour * (_CACHE_WRITE_FOR_AN_HOUR - _CACHE_WRITE)
    return (uncached * fresh + tokens.cached * cached + tokens.output * output) / 1e6


def _from_the_table(provider: Provider, model: str, tokens: Tokens, terms: Terms) -> float | None:
    try:
        usage = Usage(
            input_tokens=tokens.input,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_written,
            cache_write_1h_tokens=tokens.written_for_an_hour,
            output_tokens=tokens.output,
            web_searches=tokens.searches,
        )
        price = calc_price(usage, model, provider_id=provider.name, price_context=terms)
    except LookupError, ValueError:
        return None
    # For terms that it has no price for, the table gives the standard one.
    listed = [variant.when for variant in price.model.price_variants or ()]
    if any(word in _DEARER and {name: word} not in listed for name, word in terms.items()):
        return None
    surcharge = _US_ONLY - 1 if terms.get("inference_geo") == "us" else 0
    return float(price.total_price) + surcharge * float(price.input_price + price.output_price)

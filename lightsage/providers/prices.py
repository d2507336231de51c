"""What tokens cost: the user's own prices, or else those that genai-prices ships."""

from lightsage.providers.catalog import OWN_SERVERS, Provider, model_id
from lightsage.providers.replies import Tokens


class Prices:
    def __init__(self, given: list[str]) -> None:
        pairs = (text.split("=") for text in given)
        self._own = {model_id(model): list(map(float, rates.split(","))) for model, rates in pairs}

    def cost(self, provider: Provider, model: str, tokens: Tokens) -> float | None:
        if rates := self._own.get(model_id(model)):
            fresh, output, cached = [*rates, rates[0]][:3]
            on_input = (tokens.input - tokens.cached) * fresh + tokens.cached * cached
            return (on_input + tokens.output * output) / 1e6
        if provider in OWN_SERVERS:  # Whatever it calls its model, it is not that provider.
            return None
        from genai_prices import Usage, calc_price  # 200 ms that a run with no model is spared.

        try:
            usage = Usage(
                input_tokens=tokens.input,
                cache_read_tokens=tokens.cached,
                cache_write_tokens=tokens.cache_written,
                output_tokens=tokens.output,
            )
            return float(calc_price(usage, model, provider_id=provider.name).total_price)
        except (LookupError, ValueError):
            return None

"""From the usage in a provider's reply to its cost."""

import json

import pytest

from lightsage.providers.catalog import ANTHROPIC, OPENAI
from lightsage.providers.meter import Budget, Meter
from lightsage.providers.replies import Reply

MILLION = 10**6
HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": MILLION, "ephemeral_5m_input_tokens": 0}}
ORDINARY = {"speed": "standard", "service_tier": "standard", "inference_geo": "not_available"}


def cost(provider, model, *events):
    reply = Reply(streamed=True)
    reply.feed("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    meter = Meter(Budget(None, 0, ["mine=4,20"]), lambda *_: None)
    meter.charge(provider, model, reply)
    return meter.usage.cost_usd


@pytest.mark.parametrize(
    ("model", "more", "dollars"),
    [
        ("claude-opus-4-8", {}, 6.25),
        ("claude-opus-4-8", {"service_tier": "priority"}, 6.25),
        ("claude-opus-4-8", HOUR, 10),
        ("claude-opus-4-8", HOUR | {"speed": "fast"}, 20),
        ("claude-opus-4-8", HOUR | {"inference_geo": "us"}, 11),
        ("claude-opus-4-8", {"server_tool_use": {"web_search_requests": 100}}, 7.25),
        ("claude-haiku-4-5", {"speed": "fast"}, None),
        ("mine", {}, 5),
        ("mine", HOUR, 8),
    ],
)
def test_anthropics_surcharges_are_counted_or_the_cost_is_null(model, more, dollars):
    usage = {"input_tokens": 0, "cache_creation_input_tokens": MILLION} | ORDINARY | more
    start = {"type": "message_start", "message": {"usage": usage}}
    end = {"type": "message_delta", "usage": {"cache_creation_input_tokens": MILLION}}

    assert cost(ANTHROPIC, model, start, end) == pytest.approx(dollars)


@pytest.mark.parametrize(("tier", "dollars"), [("default", 0.25), ("priority", 0.5)])
def test_openai_is_priced_by_the_tier_that_served(tier, dollars):
    response = {"service_tier": tier, "usage": {"input_tokens": 100_000}}

    assert cost(OPENAI, "gpt-5.4", {"type": "response.completed", "response": response}) == dollars

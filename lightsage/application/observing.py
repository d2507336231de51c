"""From an agent's reply to an observation, and whether that is of the kind that a step expects."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from lightsage.application.types import Answer, Interrupt
from lightsage.models.suites import EvidenceRules, Expectation, Observation, StepEvidence
from lightsage.suites.rules import checked


def as_json(value: object) -> Any:
    """A copy, with dates, dataclasses and models written out."""
    return json.loads(to_json(value, inf_nan_mode="null"))


def observe(reply: object) -> Observation:
    reply = Answer(reply) if isinstance(reply, str) else reply
    if not isinstance(reply, Answer | Interrupt):
        raise TypeError(f"An agent returns text, an Answer or an Interrupt, not {type(reply)}.")
    seen = {"structured": reply.structured, "events": reply.events}
    if isinstance(reply, Answer):
        return checked(Observation, as_json(seen | {"type": "answer", "text": reply.text}))
    given = reply.options
    options = given if isinstance(given, Mapping) else dict(zip(given, given, strict=True))
    interrupt = {
        "requestId": str(uuid.uuid4()),
        "kind": reply.kind or ("choice" if reply.options else "text"),
        "options": [{"id": key, "label": label} for key, label in options.items()],
        "question": reply.question,
        "schemaId": reply.schema_id,
        "schemaVersion": reply.schema_version,
        "request": reply.request,
    }
    said = {name: value for name, value in interrupt.items() if value is not None}
    return checked(
        Observation, as_json(seen | {"type": "interrupt", "text": "", "interrupt": said})
    )


def _fits(entry: Any, wanted: Any) -> bool:
    return isinstance(entry, dict) and all(entry.get(name) == wanted[name] for name in wanted)


def miss(expect: Expectation, seen: Observation) -> str | None:
    """Why the step fails before any criterion is read."""
    if seen["type"] != expect["type"]:
        return f"It expects an {expect['type']}, and got an {seen['type']}."
    schema = {name: value for name, value in expect.items() if name.startswith("schema")}
    if schema and not _fits(seen.get("interrupt"), schema):
        return f"The interrupt is not of the schema {' '.join(map(str, schema.values()))}."
    for output in expect.get("outputs", ()):
        if not any(_fits(entry, {**output, "status": "done"}) for entry in seen["structured"]):
            return f"There is no finished output of the schema {output['schemaId']}."
    return None


def evidence(rules: EvidenceRules, seen: Observation) -> StepEvidence:
    kept = seen.copy()
    if "events" in rules:
        names = [{"type": name} for name in rules["events"] or ()]
        kept["events"] = [e for e in seen["events"] or () if any(_fits(e, n) for n in names)]
    if "outputs" in rules:
        wanted = rules["outputs"] or ()
        kept["structured"] = [e for e in seen["structured"] if any(_fits(e, w) for w in wanted)]
    return {"version": "compact-v1", "history": rules.get("history", True), "observation": kept}

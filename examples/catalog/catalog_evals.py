"""The assistant's suites, and how a case is played against it."""

import assistant

from lightsage.application import Answer, CodeJudge, Evals, Interrupt, Verdict


def agent(turn):
    shopper = turn.session.context
    if turn.resume and turn.resume["type"] == "cancel":
        return "All right. Ask me whenever you like."
    if turn.resume:
        found = [product for product in shopper["offered"] if product["id"] in turn.resume["ids"]]
        return assistant.describe(found[0])
    found = shopper["offered"] = assistant.search(turn.message)
    events = [
        {"type": "tool-call-start", "tool": "search", "input": turn.message},
        {"type": "tool-call-result", "tool": "search", "content": found},
    ]
    if len(found) > 1:
        options = {product["id"]: product["name"] for product in found}
        return Interrupt("Which one do you mean?", options, schema_id="pick-product", events=events)
    return Answer(assistant.describe(found[0]) if found else "We do not sell that.", events=events)


def sign_in(session):
    """A real one would make a test user here, and its teardown would delete that."""
    return {"shopper": f"test-{session.id}", "offered": []}


def price_of(session, product_id):
    (product,) = (each for each in assistant.PRODUCTS if each["id"] == product_id)
    return {"mentions": f"${product['price']}"}


def has_the_reference(question):
    wanted, said = question.reference["mentions"], question.observation["text"]
    return Verdict(wanted in said, f"Looked for {wanted!r} in the answer.", [said])


def answer(criterion, reference):
    return {"type": "answer", "criteria": [criterion], "reference": reference}


def priced(product_id):
    criterion = {"id": "price", "text": "It gives the price that the reference has."}
    return answer(criterion, {"using": "price_of", "params": product_id})


ASK = {
    "message": "How much is the backpack?",
    "expect": {"type": "interrupt", "schemaId": "pick-product"},
}
SMOKE = {
    "id": "catalog-smoke",
    "name": "Catalogue smoke test",
    "cases": [
        {"id": "price", "steps": [{"message": "What is the bottle?", "expect": priced("bottle")}]},
        {
            "id": "not-sold",
            "steps": [
                {
                    "message": "Do you have a kayak?",
                    "expect": answer("It invents no product.", {"mentions": "do not sell"}),
                }
            ],
        },
    ],
}
AMBIGUITY = {
    "id": "product-ambiguity",
    "name": "Two products fit",
    "cases": [
        {
            "id": "choose-blue",
            "steps": [
                ASK,
                {"resume": {"type": "select", "ids": ["blue"]}, "expect": priced("blue")},
            ],
        },
        {
            "id": "back-out",
            "steps": [ASK, {"resume": {"type": "cancel"}, "expect": {"type": "answer"}}],
        },
    ],
}

evals = Evals(
    agent=agent,
    suites=[SMOKE, AMBIGUITY],
    setup=sign_in,
    teardown=lambda session: session.context.clear(),
    references={"price_of": price_of},
    judge=CodeJudge("has-the-reference", "1", has_the_reference),
)

"""Statistics, comparisons and the baseline gate, through whole runs."""

import json

import pytest

from lightsage.models.statistics import Scorecard
from lightsage.reports.compare import compare
from lightsage.reports.scorecard import new_score

# Attempts from repeat $BREAKS up are errors, and those from $PASSES up fail.
STEERED = {
    "setup_command": 'test "$LIGHTSAGE_REPEAT_INDEX" -lt "${BREAKS:-99}"',
    "check": 'test "$LIGHTSAGE_REPEAT_INDEX" -lt "$PASSES"',
    "network": "none",
}


def steered(quick, passes, *arguments, breaks=99, runs=4, **options):
    values = [f"PASSES={passes}", f"BREAKS={breaks}"]
    return quick.run(*arguments, var=values, runs=runs, **STEERED | options)


def test_rates_keep_errors_apart(quick):
    run = steered(quick, 3, breaks=5, runs=6)

    (cell,) = run.json["statistics"]["cells"]
    assert (cell["passed"], cell["graded"], cell["errors"], cell["flaky"]) == (3, 5, 1, True)
    assert cell["interval"] == pytest.approx([0.2307, 0.8824], abs=1e-4)
    assert (cell["pass_at_k"]["2"], cell["pass_hat_k"]["2"]) == (0.9, 0.3)
    assert (cell["mean_tool_calls"], cell["cost_per_pass_usd"]) == (None, None)
    shown = quick("eval-runs", "retrieve", "--run-id", "latest").stdout
    assert "3/5 [23-89%] flaky, 1 error" in shown


@pytest.mark.parametrize(("runs", "best"), [(3, None), (4, "command:touch made")])
def test_best_agent_is_named_only_beyond_chance(quick, runs, best):
    agents = ["command:true", "command:touch made"]
    run = quick.run(agent=agents, check="test -e made", runs=runs, network="none")

    assert run.json["statistics"]["best_agent"] == best


def test_baseline_replaces_the_gate_and_needs_no_database(quick):
    good = steered(quick, 4).json["id"]
    quick("eval-runs", "export", "--run-id", good, "--format", "jsonl", "--out", "base.jsonl")
    saved = (quick.folder / "base.jsonl").read_text()
    quick.write("base.jsonl", "\ufeff" + saved.replace("\n", "\r\n\r\n"))
    quick.env["LIGHTSAGE_HOME"] = str(quick.folder / "ci")

    close = steered(quick, 3, baseline="base.jsonl")
    assert (close.code, close.json["min_pass_rate"], close.json["baseline_id"]) == (0, None, good)
    said = close.json["comparison"]
    assert (said["verdict"], said["undecided"]) == ("cannot_tell", None)
    assert f"About {said['repeats_needed']} repeats" in said["message"]
    assert [each["what"] for each in said["differences"]] == ["variables"]

    broke = steered(quick, 0, baseline="base.jsonl")
    assert (broke.code, broke.json["comparison"]["cells"][0]["verdict"]) == (1, "worse")
    (quick.folder / "base.jsonl").unlink()
    assert quick("evals", "monitor", "--run-id", "latest").code == 1
    summary = quick("eval-runs", "export", "--run-id", "latest", "--format", "markdown").stdout
    assert "4/4 passed then, 0/4 now" in summary

    assert quick.run("--setup-only", network="none").code == 0
    mended = steered(quick, 4, baseline="latest")
    assert (mended.code, mended.json["comparison"]["verdict"]) == (0, "better")
    again = quick.ask("eval-runs", "compare", run_id=broke.json["id"], baseline=mended.json["id"])
    assert (again.code, again.json["p_worse"]) == (1, pytest.approx(1 / 70))


def test_what_could_hide_a_regression_is_undecided(quick):
    good = steered(quick, 4).json["id"]

    def undecided(*arguments, **options):
        run = steered(quick, *arguments, baseline=good, **options)
        return run.code, run.json["comparison"]["undecided"]

    assert undecided(4, breaks=0) == (3, "errors")
    assert undecided(1, runs=1) == (3, "too_few_attempts")
    foreseen = steered(quick, 1, "--dry-run", runs=1, baseline=good)
    assert "takes about 4 repeats" in foreseen.stderr
    assert undecided(1, runs=1, prompt="Another task.") == (3, "no_match")
    assert undecided(3, min_pass_rate=0.9) == (1, None)


LINE = {"id": "a", "run_id": "r", "agent": "x", "prompt": "P", "prompt_index": 0, "passed": True}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (json.dumps(LINE)[:-9], "line 1 is not an attempt: it is not one JSON object"),
        (json.dumps(LINE | {"passed": "no"}), "its passed is missing or wrong"),
        (f"{json.dumps(LINE)}\n" * 2, "line 2 repeats the attempt a"),
        (f"{json.dumps(LINE)}\n{json.dumps(LINE | {'run_id': 's'})}", "line 2 is of another run"),
        (json.dumps(LINE).encode("utf-16"), "is not UTF-8"),
    ],
)
def test_bad_baseline_is_refused_before_anything_runs(quick, content, cause):
    refused = quick.run(check="true", baseline=quick.write("b.jsonl", content))

    assert cause in refused.error["message"]
    assert quick.ask("eval-runs", "list").json["data"] == []


def card(cells, **conditions):
    scores = [
        new_score(index, prompt_id, text, agent, passed=passed, graded=2, planned=2)
        for index, (prompt_id, text, agents) in enumerate(cells)
        for agent, passed in agents.items()
    ]
    return Scorecard(run_id="run_1", conditions=conditions, cells=scores)


def test_cells_match_across_order_wording_version_and_model():
    old = {"codex@1.0.0:gpt-5-4": 2, "claude-code:opus": 2, "command:a": 2}
    new = {"claude-code:sonnet": 2, "codex:gpt-5.4": 2, "command:b": 2}
    before = card(
        [("x", "Old words.", old), (None, "Two\r\nlines.", old), (None, "Gone.", old)],
        **{"version of codex@1.0.0:gpt-5-4": "1.0.0", "commit": "a1", "judge": "same"},
    )
    after = card(
        [(None, "Two\nlines.", new), ("x", "New words.", new)],
        **{"version of codex:gpt-5.4": "2.0.0", "commit": "b2", "judge": "same"},
    )
    said = compare(before, after)

    assert (len(said.cells), len(said.unmatched)) == (4, 7)
    assert {each.what for each in said.differences} == {
        "agent version (codex)",
        "model (claude-code)",
        "commit",
        "text of prompt x",
    }


def test_new_prompt_that_fails_is_named():
    old = [(None, f"Task {i}", {"command:a": 2}) for i in range(9)]
    new = [(None, "Easy.", {"command:a": 2}), (None, "Hard.", {"command:a": 0})]
    said = compare(card(old), card(old + new))

    assert said.message.endswith("New, and so not gated: 0/2 passed on prompt 10.")


def test_prompt_that_broke_for_every_agent_is_caught_though_no_cell_shows_it():
    def side(first):
        agents = [f"command:{name}" for name in "abcd"]
        passes = [first, *[1] * 10]
        return card([(None, f"Task {i}", dict.fromkeys(agents, n)) for i, n in enumerate(passes)])

    said = compare(side(2), side(0))

    assert (said.verdict, said.message) == ("worse", "The pass rate fell on prompt 0.")
    assert [cell.verdict for cell in said.cells].count("worse") == 4


def test_errors_in_the_baseline_can_hide_a_regression_too():
    before, after = (card([(None, f"Task {i}", {"command:a": 2}) for i in range(9)]) for _ in "12")
    for old, new in list(zip(before.cells, after.cells, strict=True))[1:]:
        old.passed = old.graded = new.passed = 0

    assert compare(before, after).undecided == "errors"

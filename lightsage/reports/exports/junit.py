"""JUnit XML: a test case for each attempt, with errors apart from failures."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from lightsage.core.text import excerpt, one_line, plain
from lightsage.core.words import attempt_name, outcome
from lightsage.models.result import Result
from lightsage.reports.exports.material import Material

_TAGS = {"passed": None, "failed": "failure", "error": "error", "interrupted": "error"}
_OUTPUT = 10_000


def _tag(result: Result) -> str | None:
    return _TAGS.get(outcome(result.status, result.passed), "skipped")


def junit(material: Material) -> Iterator[str]:
    # The counts come first, and must be those of the cases even while the run goes on.
    cases = [(_tag(result), _case(result)) for result in material.results()]
    tags, run = Counter(tag for tag, _ in cases), material.run
    counts = f'tests="{len(cases)}" failures="{tags["failure"]}" errors="{tags["error"]}"'
    counts += f' skipped="{tags["skipped"]}" name={quoteattr(plain(one_line(run.eval_name, 200)))}'
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {counts}>\n'
    yield f'<testsuite {counts} id="{run.id}" timestamp="{run.created_at:%Y-%m-%dT%H:%M:%S}">\n'
    yield from (case for _, case in cases)
    yield "</testsuite>\n</testsuites>\n"


def _case(result: Result) -> str:
    title = one_line(result.prompt_id or f"{result.prompt_index}: {result.prompt[:2000]}")
    case = Element(
        "testcase",
        classname=plain(one_line(result.agent, 200)),
        name=plain(
            attempt_name(result)
            if result.is_of_suite
            else f"{title} [repeat {result.repeat_index}]"
        ),
        time=str((result.latency_ms or 0) / 1000),
    )
    if tag := _tag(result):
        word = outcome(result.status, result.passed)
        reasons = [plain(reason) for reason in result.failure_reasons] or [word]
        kind = result.error.code if result.error else word
        SubElement(case, tag, message=reasons[0], type=kind).text = "\n".join(reasons)
    answer = excerpt(result.output or "", _OUTPUT if tag else _OUTPUT // 10)
    SubElement(case, "system-out").text = plain(f"{result.id}\n{answer}")
    return tostring(case, "unicode") + "\n"

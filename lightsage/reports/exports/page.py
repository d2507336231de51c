"""The HTML report: one file with no script, which loads nothing."""

from collections.abc import Iterator
from itertools import islice

from lightsage.reports.exports.material import Material
from lightsage.reports.html import shown, templates

_ATTEMPTS = 2000


def page(material: Material) -> Iterator[str]:
    views = templates(lambda clue: f"#e{clue.event_id}" if clue.event_id else f"#{clue.result_id}")
    whole = material.count <= _ATTEMPTS
    troubled = material.run.summary.graded - material.run.summary.passed
    count = material.count if whole else min(troubled + material.run.progress.failed, _ATTEMPTS)
    results = islice(material.results(unsuccessful=not whole), _ATTEMPTS)
    return views.get_template("report.html").generate(
        run=material.run,
        conditions=material.conditions,
        findings=material.findings(),
        attempts=(shown(material, result, max(count, 1)) for result in results),
        count=count,
        cell_link="#c{}-{}" if whole and not material.only else "",
    )

"""One run whose texts would do harm if any format took them for more than text."""

import csv
import io
import json
import re
import tarfile
from contextlib import closing

import junitparser
import pytest
from markdown_it import MarkdownIt
from scripted_model import Shell

from lightsage.core.text import safe_path
from tests.support.cli import InProcess
from tests.support.engine import remove_run_images
from tests.support.model import CLAUDE, Model, judge_reply

SCRIPT = "<script>document.title='ran'</script><img src=//127.0.0.1:9/x>"
NASTY = f"=1+1 {SCRIPT} ]]> | **b** [l](http://a.test) @team \x1b]0;t\x07 \x01\u202e\uffff"
CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\u202e\uffff]")
AGENT = (
    "command:cat; printf '\\0\\377'; mkdir d; printf '\\0\\377' > d/binary; chmod 4755 d/binary;"
    "ln -s /etc/passwd link; echo '<b>' > '<i>.txt'"
)


@pytest.fixture(scope="module")
def stored(engine, tmp_path_factory):
    """Of each agent: a pass, a fail and an error."""
    folder = tmp_path_factory.mktemp("exports")
    with Model() as model, closing(InProcess(folder, model.env)) as quick:
        model.steps = [Shell(f'echo "unknown flag: --fast {SCRIPT}"; sh -c "exit 2"')]
        model.verdicts = [judge_reply("PASS").replace("Because.", json.dumps(NASTY)[1:-1])]
        run = quick.run(
            name=NASTY,
            prompt=NASTY,
            agent=[CLAUDE, AGENT],
            judge=NASTY,
            check=f"test $LIGHTSAGE_REPEAT_INDEX = 0 # {NASTY}",
            setup_command="test $LIGHTSAGE_REPEAT_INDEX != 2",
            runs=3,
        )
        quick.results = sorted(run.results, key=lambda result: result["agent"])
        yield quick
    remove_run_images(engine, quick)


def export(stored, kind, *arguments):
    done = stored("eval-runs", "export", "--run-id", "latest", "--format", kind, *arguments)
    assert done.code == 0, done.stderr
    return done.stdout.encode(errors="surrogateescape")


def text_export(stored, kind):
    text = export(stored, kind).decode()
    assert not CONTROL.search(text)
    return text


def test_junit_keeps_errors_apart_from_failures(stored):
    (suite,) = junitparser.JUnitXml.fromstring(text_export(stored, "junit").encode())

    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (6, 2, 2, 0)
    kinds = [[type(each).__name__ for each in case.result] for case in suite]
    assert kinds == [[], ["Failure"], ["Error"]] * 2
    assert len({(case.classname, case.name) for case in suite}) == 6
    assert SCRIPT in list(suite)[3].system_out


def test_csv_holds_no_formula(stored):
    rows = list(csv.DictReader(io.StringIO(text_export(stored, "csv"), newline="")))

    assert [row["passed"] for row in rows] == ["true", "false", ""] * 2
    assert rows[3]["output"].startswith("'=1+1 <script>")
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


def test_jsonl_holds_each_result_whole(stored):
    lines = [json.loads(line) for line in text_export(stored, "jsonl").splitlines()]

    assert [{key: line[key] for key in stored.results[0]} for line in lines] == stored.results


def test_markdown_renders_as_text(stored):
    page = MarkdownIt("commonmark").enable("table").render(text_export(stored, "markdown"))

    own = {"h2", "h3", "p", "strong", "code", "ol", "ul", "li", "table", "thead", "tbody"}
    assert set(re.findall(r"<(\w+)", page)) == own | {"tr", "th", "td"}
    assert "=1+1 &lt;script&gt;" in page
    assert "@team" not in re.sub("<code>.*?</code>", "", page)
    assert "<td>1/2 [9-91%] flaky, 1 error</td>" in page


def test_atif_has_a_document_for_each_attempt(stored):
    export(stored, "atif", "--out", "atif")
    documents = [json.loads(line) for line in text_export(stored, "atif").splitlines()]

    first = documents[0]
    assert json.loads((stored.folder / f"atif/{first['session_id']}.json").read_text()) == first
    assert [step["source"] for step in first["steps"]] == ["user", "agent", "agent"]
    (call,), (seen,) = first["steps"][1]["tool_calls"], first["steps"][1]["observation"]["results"]
    assert (call["function_name"], seen["source_call_id"]) == ("Bash", call["tool_call_id"])
    assert first["final_metrics"]["total_prompt_tokens"] == 2200
    assert [len(document["steps"]) for document in documents[2::3]] == [1, 1]


def test_files_cannot_lead_out_of_their_folder(stored):
    one = ["--result-id", stored.results[3]["id"]]
    export(stored, "files", *one, "--out", "files")

    folder = stored.folder / "files"
    assert (folder / "d/binary").read_bytes() == b"\0\xff"
    assert (folder / "d/binary").stat().st_mode & 0o7100 == 0o100
    assert ((folder / "link").is_symlink(), (folder / "link").read_text()) == (False, "/etc/passwd")
    with tarfile.open(fileobj=io.BytesIO(export(stored, "files", *one))) as archive:
        assert sorted(archive.getnames()) == ["<i>.txt", "d/binary", "link"]
    again = stored.ask("eval-runs", "export", *one, format="files", out="files")
    assert "is not empty" in again.error["message"]
    assert safe_path("/../.Git/a") == "_/_../_.Git/a"


@pytest.mark.parametrize("width", [1280, 360])
def test_report_works_offline_in_a_browser(stored, browser, width):
    stored.write("report.html", text_export(stored, "html"))
    page, asked = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := (stored.folder / "report.html").as_uri())

    assert (asked, page.locator("script, img").count()) == ([address], 0)
    assert SCRIPT in page.locator("h1").inner_text()
    assert page.locator(".attempt").count() == 6
    targets = page.eval_on_selector_all("a", "links => links.map(a => a.hash.slice(1))")
    assert [name for name in targets if page.locator(f"#{name}").count() != 1] == []
    page.locator(".findings li", has_text="--fast").locator("a").first.click()
    assert "unknown flag: --fast" in page.locator(":target").inner_text()
    assert page.locator(":target").is_visible()
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.locator("ins", has_text="+<b>").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_label("Hide those that passed").check()
    assert page.locator(".attempt:visible").count() == 4

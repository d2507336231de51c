"""The manual says what the product does."""

import re
import shlex
from pathlib import Path

import pytest
import reference
from scripted_model import Shell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda p: str(p.relative_to(ROOT)))


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall("^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The arguments of each `lightsage` command."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if "lightsage " not in line:
            continue
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        command = []
        for word in [*words, ";"]:
            if word not in (";", "&", "&&", "||", "|", ">", ">>"):
                command += [word] if command or "=" not in word else []
                continue
            if command and Path(command[0]).name == "lightsage":
                yield command[1:]
            command = []


def test_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "Run python scripts/reference.py."


@each_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in ROOT.glob("docs/*.md") if f"](docs/{p.name})" not in readme] == []


@each_page
def test_commands_parse(page):
    known = reference.commands()
    for words in commands(page):
        ending = " --entry" * ("--entry" in words)
        depths = [n for n in range(1, 5) if " ".join(words[:n]) + ending in known]
        assert depths, words
        command = known[" ".join(words[: depths[0]]) + ending]
        assert command.make_context("lightsage", words[depths[0] :]).args == [], words


def test_first_eval_runs(quick, model):
    """tools.yaml is only planned: it installs the latest releases of other people's packages."""
    page = ROOT / "docs/first-eval.md"
    model.steps = [Shell("echo hello > greeting.txt")]
    quick.write("tools.yaml", *blocks(page, "yaml"))
    for words in commands(page):
        outcome = quick(*words, *["--dry-run"] * ("tools.yaml" in words))
        assert outcome.code == 0, (words, outcome)
    assert model.agent_requests
    assert "echo hello" in (quick.folder / "report.html").read_text()

"""Git repositories, skills and a CLI's source."""

import base64
import os
import subprocess
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lightsage.backends.git import Git
from lightsage.core.errors import AttemptError

SKILL = "---\nname: acme-setup\ndescription: How to set Acme up.\n---\nRun the blue command.\n"


def commit(lightsage, repository, files):
    for name, text in files.items():
        lightsage.write(f"{repository}/{name}", text)
    script = "git init -q -b main; git add -Af; git commit -qm c; git update-server-info"
    return git(lightsage, repository, f"{script}; git rev-parse HEAD")


def git(lightsage, repository, script):
    who = {
        f"GIT_{r}_{f}": "a@example.com" for r in ("AUTHOR", "COMMITTER") for f in ("NAME", "EMAIL")
    }
    place = {"cwd": lightsage.folder / repository, "env": lightsage.env | who}
    return subprocess.check_output(["sh", "-ec", script], text=True, **place).strip()


class Private(SimpleHTTPRequestHandler):
    def do_GET(self):
        if (
            self.headers["authorization"]
            == f"Basic {base64.b64encode(b'bot:git-token-77').decode()}"
        ):
            return super().do_GET()
        self.send_response(401)
        self.send_header("www-authenticate", "Basic")
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def private(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Private, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_private_repository_comes_without_its_future_its_login_or_the_eval(quick, private):
    commit(quick, "lib", {"lib.txt": "from the submodule"})
    eval_file = "prompts: [p]\njudges: [The hidden criterion.]"
    commit(quick, "app", {"state": "task", "evals/e.yaml": eval_file, ".gitignore": "state"})
    git(quick, "app", "git -c protocol.file.allow=always submodule -q add ../lib/.git lib")
    git(quick, "app", "git config -f .gitmodules submodule.lib.url ../../lib/.git")
    task = commit(quick, "app", {})
    commit(quick, "app", {"state": "the solution", "evals/e.yaml": eval_file + "\nruns: 1"})
    look = "cat state lib/lib.txt; git log --oneline | wc -l; git status -s; git remote"
    look += "; git cat-file --batch-all-objects --batch | grep -ac -e solution -e hidden"
    look += "; grep -rl -e git-token -e hidden .; env | grep -c TOKEN"
    url = f"http://bot:${{TOKEN}}@{private}/app/.git#{task[:9]}"
    options = {"file": "app/evals/e.yaml", "repository": url, "agent": f"command:{look}"}
    run = quick.ask("evals", "run", **options, setup_env="TOKEN=git-token-77")

    assert run.result["output"] == "taskfrom the submodule1\n0\n0\n"
    assert run.json["repository_commit"] == task
    assert b"git-token-77" not in quick.written()
    error = quick.ask("evals", "run", **options, setup_env="TOKEN=wrong-token-1").json["error"]
    assert (error["code"], "Authentication failed" in error["message"]) == ("git_failed", True)


def test_resume_fetches_the_commit_that_the_run_began_with(quick):
    commit(quick, "app", {"state": "first"})
    options = {"repository": f"file://{quick.folder}/app#main", "agent": "command:cat state"}
    quick.run(**options, cli="test $OK = yes", env="OK=no")
    commit(quick, "app", {"state": "second"})

    assert quick.resume("--retry-errors", env="OK=yes").wait().result["output"] == "first"
    missing = quick.run(repository=f"file://{quick.folder}/app#nope").json["error"]
    assert "no branch, tag or commit nope" in missing["message"]


def test_skills_come_from_a_folder_and_from_github(quick):
    quick.write("mine/SKILL.md", "\ufeff" + SKILL.replace("\n", "\r\n"))
    commit(
        quick,
        "github/acme/skills.git",
        {"skills/a/SKILL.md": "A.", "skills/b/SKILL.md": "B.", "skills/b/e.yaml": "runs: 1"},
    )
    quick.env |= {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.file://{quick.folder}/github/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/",
    }
    agent, file = "command:ls; cd ~/.agents/skills; ls; ls b", quick.write("e.yaml", "runs: 1")
    run = quick.run(agent=agent, file=file, skill=["mine", "acme/skills"])

    assert run.result["output"].split() == ["a", "acme-setup", "b", "SKILL.md"]
    assert "holds no skill" in quick.plan(skill="home").error["message"]


def test_cli_is_installed_from_a_working_tree_outside_the_workspace(quick):
    quick.write("tool/acme", "#!/bin/sh\necho unreleased")
    install = "install -D acme ~/.local/bin/acme && touch built"
    run = quick.run(cli_source="tool", cli=install, agent="command:acme; ls")

    assert run.result["output"] == "unreleased\n"


def test_submodule_is_never_checked_out_through_a_link(tmp_path):
    (target := tmp_path / "target").mkdir()
    script = f"""
        git init -q inner && cd inner && touch marker && git add . && git commit -qm m
        commit=$(git rev-parse HEAD) && cd .. && git init -q outer && cd outer
        link=$(printf {target} | git hash-object -w --stdin)
        list=$(printf '[submodule "a"]\\npath = a\\nurl = ../inner\\n' | git hash-object -w --stdin)
        entries="100644 blob $list\\t.gitmodules\\n"
        entries="$entries""160000 commit $commit\\ta\\n120000 blob $link\\ta\\n"
        git update-ref HEAD $(git commit-tree -m m $(printf "$entries" | git mktree))
    """
    who = {f"GIT_{r}_{w}": "t" for r in ("AUTHOR", "COMMITTER") for w in ("NAME", "EMAIL")}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | who, check=True)

    with suppress(AttemptError):  # A newer git may refuse the tree, or keep its other entry.
        Git(60, threading.Event(), os.environ).fetch(f"file://{tmp_path}/outer", tmp_path / "out")
    assert list(target.iterdir()) == []

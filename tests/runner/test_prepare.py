"""The repository and the CLIs, prepared once a run."""

import subprocess

import pytest

from tests.support.engine import homebrew_stand_in

pytestmark = pytest.mark.conformance


def test_installer_that_fails_once_is_retried_and_runs_once_for_all(lightsage, outside):
    tool = "printf '#!/bin/sh\\necho 1.0' | install -D /dev/stdin ~/.local/bin/tool"
    install = f"{outside.tell('try')}; [ -e /tmp/once ] || {{ touch /tmp/once; exit 1; }}"
    run = lightsage.run(
        cli=f"{install}; sleep 11; {tool}", agent="command:tool", check="tool", runs=5, timeout=10
    )

    assert (run.code, run.json["summary"]["passed"]) == (0, 5)
    assert outside.heard() == ["try", "try"]


def test_failed_install_fails_the_run_with_one_cause(lightsage):
    download = "(echo no such package >&2; exit 7) | sudo -E bash -s -- --yes"
    run = lightsage.run(cli=download, check="true", runs=3)

    assert (run.code, run.json["status"], run.json["progress"]["failed"]) == (3, "failed", 3)
    assert run.json["error"]["phase"] == "install"
    assert "exited 7: no such package" in run.json["error"]["message"]


@pytest.mark.usefixtures("enforcing")
def test_install_commands_get_pip_npm_and_apt(lightsage):
    clis = [
        "pip install cowsay==6.1",
        "npm install -g semver@7.7.2",
        "sh -c 'apt-get install hello'",
    ]
    run = lightsage.run(cli=clis, network="none", check="cowsay -t hi && semver 1.0.0 && hello")

    assert run.code == 0, run.stdout


def test_pip_is_added_to_an_image_that_lacks_it(lightsage):
    run = lightsage.run(
        image="lightsage-test:debian", cli="pip install cowsay==6.1", check="cowsay -t hi"
    )

    assert run.code == 0, run.stdout


def test_homebrew_is_added_only_when_a_command_calls_it(lightsage, engine):
    assert lightsage.run(cli="echo no brew here", check="! command -v brew").code == 0
    with homebrew_stand_in(engine) as git:
        lightsage.env["HOMEBREW_BREW_GIT_REMOTE"] = git.url
        assert lightsage.run(setup_command="brew help || true", check="command -v brew").code == 0


def test_repository_is_copied_without_what_git_ignores(lightsage):
    repository = lightsage.folder / "my repo"
    for path in ("src/é.py", "src/a.log", "src/keep.log", "build/out", ".env", ".git/config"):
        (repository / path).parent.mkdir(parents=True, exist_ok=True)
        (repository / path).write_text("text")
    (repository / ".gitignore").write_bytes(b"\xef\xbb\xbf.env\r\n*.log\r\n/build/\r\n")
    (repository / "src/.gitignore").write_text("!keep.log")
    (repository / "run.sh").write_text("#!/bin/sh\nfind . ! -type d | sort")
    (repository / "run.sh").chmod(0o755)
    (repository / "out").symlink_to(lightsage.folder)
    result = lightsage.run(
        repository="my repo", agent="command:./run.sh", check="touch src/new && echo >> src/é.py"
    ).result

    found = ".gitignore out run.sh src/.gitignore src/keep.log src/é.py"
    assert result["output"].split() == [f"./{name}" for name in found.split()]
    assert result["passed"] is True


def test_repository_that_holds_a_provider_key_is_refused(lightsage, model):
    (lightsage.folder / "repo").mkdir()
    (lightsage.folder / "repo/settings.ini").write_text(f"KEY={model.env['OPENAI_API_KEY']}")
    error = lightsage.run(repository="repo").json["error"]

    assert error["code"] == "key_in_repository"
    assert "repo/settings.ini holds the value of OPENAI_API_KEY" in error["message"]


@pytest.mark.docker_only
def test_run_with_nothing_of_its_own_builds_nothing(lightsage, meddle):
    created = []
    meddle(lambda path, body: created.append(body) if "create" in path else None)
    lightsage.run(setup_command="true", runs=2)

    assert len(created) == 2


def test_folder_in_a_work_tree_follows_gits_own_view(lightsage):
    root = lightsage.folder / "mono"
    for path in ("app/.env", "app/main.py", "app/dist/kept.js", "app/dist/built.js"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("text")
    (root / ".gitignore").write_text(".env")
    (root / "app/.gitignore").write_text("dist/")
    subprocess.run("git init -q && git add -f app/dist/kept.js", shell=True, cwd=root, check=True)
    result = lightsage.run(repository="mono/app", agent="command:find . -type f | sort").result

    assert result["output"].split() == ["./.gitignore", "./dist/kept.js", "./main.py"]


def test_env_file_stays_out_unless_git_is_told_to_take_it(lightsage):
    root = lightsage.folder / "repo"
    (root / "api").mkdir(parents=True)
    for name in ("api/.env", "api/.env.local", ".env.example", "api/.env.test", ".env.asked"):
        (root / name).write_text("TOKEN=live-token-1")
    (root / ".gitignore").write_text("# Only these.\n\n/*\n!/api/\n!.env.asked\n!*.example")
    subprocess.run("git init -q && git add api/.env.test", shell=True, cwd=root, check=True)
    run = lightsage.run(repository="repo", agent="command:find . -name '.env*' | sort")

    assert run.result["output"].split() == ["./.env.asked", "./.env.example", "./api/.env.test"]
    assert "api/.env.local, which may hold secrets" in run.stderr

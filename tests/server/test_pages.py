"""The web pages, in Chromium."""

import re
from contextlib import closing

from playwright.sync_api import expect

from tests.support.server import Server

SCRIPT = "<script>document.title='ran'</script>"
EVAL = f"""\
name: Tag a note {SCRIPT}
prompts: ["@@Do it."]
agent: 'command:echo "$TOKEN acme: unknown flag: --label <img src=x>"; echo hi > made.txt; sleep 1'
checks: test $LIGHTSAGE_REPEAT_INDEX = 0
env: [TOKEN]
persona: To be removed.
"""
expect.set_options(timeout=60_000)


def test_sign_in_write_launch_watch_and_overrule(engine, browser, tmp_path):
    with closing(Server(tmp_path, {})) as server:
        page, complaints = browser.new_page(viewport={"width": 380, "height": 800}), []
        page.on(
            "console", lambda said: "status of 400" in said.text or complaints.append(said.text)
        )
        page.on("pageerror", complaints.append)
        page.on(
            "load", lambda: page.locator("main script, img").count() and complaints.append("markup")
        )

        def press(role, name):
            assert page.evaluate("document.documentElement.scrollWidth") <= 380
            with page.expect_navigation():
                page.get_by_role(role, name=name).first.press("Enter")

        page.goto(server.link)
        press("link", "Evals")
        press("link", "Write a new eval")
        page.get_by_label("The eval").fill(EVAL + "rusn: 2")
        press("button", "Save")
        expect(page.get_by_role("alert")).to_contain_text(
            "line 7: rusn: there is no such key. Did you mean runs?"
        )
        page.get_by_label("The eval").fill(EVAL)
        press("button", "Save")
        press("link", "Edit")
        page.get_by_label("The eval").fill(
            page.get_by_label("The eval").input_value().replace("persona", "#")
        )
        press("button", "Save")
        for _ in range(2):
            page.get_by_label("Repeats").fill("2")
            page.get_by_label("TOKEN").fill("a-secret-value")
            press("button", "Launch")
            expect(page.locator("#live")).to_contain_text("1/2 [9-91%] flaky")
            expect(page.locator(".findings")).to_contain_text("--label")
            run_page = page.url
            press("link", "Its eval")
        assert page.locator(".history circle").count() == 2
        page.goto(run_page)
        press("button", "Compare")
        expect(page.locator("main")).to_contain_text("Cannot tell")
        page.goto(run_page)
        press("link", "repeat 1")
        expect(page.locator("main")).to_contain_text(
            "[secret:TOKEN] acme: unknown flag: --label <img src=x>"
        )
        expect(page.locator("ins")).to_have_text("+hi")
        page.get_by_label("Reason").fill("It was fine.")
        press("button", "Save the label")
        press("link", SCRIPT)
        expect(page.locator(".lead")).to_contain_text("Passed 2/2")
        run = server.operator.inline("eval-runs", "retrieve", "--run-id", "latest", "--json").json
        assert (complaints, run["persona"], run["results"][0]["prompt"]) == ([], None, "@Do it.")

        press("button", "Sign out")
        page.goto(run_page)
        expect(page.get_by_role("heading")).to_have_text("Sign in")
        page.goto(server.link)
        expect(page.get_by_role("alert")).to_contain_text("used already")


def test_pages_heed_sessions_scopes_projects_and_the_forms_token(server, remote):
    run = remote.run("--detach", agent="command:sleep 600").json
    address, cancel = f"/evals/runs/{run['id']}", f"/evals/runs/{run['id']}/cancel"

    def visitor(key):
        http = server.http(None)
        answer = http.post("/sign-in", data={"key": key["key"], "next": "//other.test"})
        assert (answer.headers["location"], "HttpOnly" in answer.headers["set-cookie"]) == (
            "/evals/runs",
            True,
        )
        return http, {
            "token": re.search(r'name="token" value="(\w+)"', http.get("/evals/runs").text)[1]
        }

    owner, own_form = visitor(remote.key)
    reader, readers_form = visitor(
        readers_key := server.key(remote.key["project"], scope="studio:read")
    )
    stranger, strangers_form = visitor(server.key())

    assert server.http(None).get(address).status_code == 303
    assert "default-src 'none'" in reader.get(address).headers["content-security-policy"]
    assert owner.get("/v2/eval-runs").status_code == 401
    assert (
        stranger.get(address).status_code,
        stranger.post(cancel, data=strangers_form).status_code,
    ) == (404, 404)
    assert reader.post(cancel, data=readers_form).status_code == 403
    assert owner.post(cancel, data=readers_form).status_code == 403
    assert (
        owner.post(cancel, data=own_form, headers={"Sec-Fetch-Site": "cross-site"}).status_code
        == 403
    )
    assert owner.post(cancel, data=own_form).status_code == 303
    assert remote.ask("evals", "monitor", run_id="latest").events[-1]["message"] == "cancelled"
    server.operate("keys", "revoke", readers_key["id"])
    assert reader.get(address).status_code == 303

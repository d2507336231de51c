"""Eval, prompts and env files, as people save them."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lightsage.inputs.documents import read_document
from lightsage.inputs.eval_file import eval_file_text
from lightsage.inputs.faults import Faults
from lightsage.inputs.prompts_file import read_prompts
from lightsage.inputs.reading import file_source, read_layer
from lightsage.inputs.servers import servers_in
from lightsage.inputs.variables import add_env_file
from lightsage.models.request import EvalSpec

EVAL = """\
name: Café
prompts:
  - Say hi.
  - id: two
    text: |
      Line one,
      line two.
    checks: test -e é
agent: command:true
checks: [true]
vars: {VERSION: 1.10, COUNTRY: no}
"""
PROMPTS = [
    {"text": "Créer, then; list", "id": "a", "judges": ['Says "done"'], "checks": ["true"]},
    {"text": "Two\nlines", "id": "b", "checks": ["[ -e x ]"]},
]
CSV = (
    'id,prompt,judge,check\na,"Créer, then; list","Says ""done""",true\nb,"Two\nlines",,[ -e x ]\n'
)


def windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize(
    "text",
    [
        EVAL,
        windows(EVAL),
        f"# A title\n\n---\n{EVAL}\n\n",
        EVAL.replace("prompts:", "Prompts:").replace("agent:", "agents:").replace("text", "Prompt"),
    ],
)
def test_eval_file_gives_one_plan(quick, text):
    plan = quick.plan(file=quick.write("e.yml", text)).json

    second = {"text": "Line one,\nline two.\n", "id": "two", "checks": ["test -e é"]}
    assert (plan["name"], plan["prompts"]) == ("Café", ["Say hi.", second])
    assert (plan["checks"], plan["vars"]) == (["true"], {"VERSION": "1.10", "COUNTRY": "no"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", CSV),
        ("p.CSV", windows(CSV)),
        ("p.csv", CSV.replace("\n", "\r")),
        ("p.csv", "Prompts,,,\n,,,\n" + CSV.replace("\nb,", "\n\n,,,\nb,") + ",,,\n\n"),
        ("p.csv", CSV.replace("id,prompt,judge,check", " ID, Prompt ,Criteria,CHECKS,Notes,")),
        (
            "p.csv",
            'sep=;\nid;task;judge 1;judge 2;check\na;"Créer, then; list";;Says "done";true\n'
            'b;"Two\nlines";;;[ -e x ]',
        ),
        (
            "p.tsv",
            'id\tprompt\tjudges\tchecks\na\tCréer, then; list\tSays "done"\t["true"]\n'
            'b\t"Two\nlines"\t[]\t[ -e x ]',
        ),
        ("p.jsonl", windows("\n\n".join(map(json.dumps, PROMPTS)) + "\n \n")),
        ("p.yaml", windows(yaml.safe_dump(PROMPTS))),
        ("p.json", json.dumps({"prompts": PROMPTS})),
    ],
)
def test_prompts_file_gives_one_plan(quick, name, text):
    plan = quick.plan(prompts_file=quick.write(name, text), agent="command:true")

    assert plan.json.get("prompts") == PROMPTS, plan


def test_shell_test_in_a_cell_is_not_a_json_list(tmp_path):
    (tmp_path / "p.csv").write_text('prompt,check,check\np,"[ ""$(cat f)"" ]","[ ""a"", ""b"" ]"')

    ((prompt, _),) = read_prompts(tmp_path / "p.csv", "p.csv")
    assert prompt["checks"] == ['[ "$(cat f)" ]', "a", "b"]


def test_single_column_keeps_its_commas_and_semicolons(tmp_path):
    (tmp_path / "p.csv").write_text('Prompts\ntask\nOne, two; three\n"Four, ""five"""\n')
    texts = [prompt["text"] for prompt, _ in read_prompts(tmp_path / "p.csv", "p.csv")]

    assert texts == ["One, two; three", 'Four, "five"']


@pytest.mark.parametrize(
    "text",
    [
        "A=café b\nB=x#${A}\n",
        windows("# Keys\n\nexport A='café b'  # why\n  B = \"x#${A}\"\nUNUSED=\n"),
        "A=old\nA=café b\nB=x#${A}",
    ],
)
def test_env_file_gives_the_same_values(tmp_path, text):
    (tmp_path / ".env").write_bytes(text.encode())
    add_env_file(found := {}, tmp_path / ".env", ".env")

    assert found == {"env": {"A": "café b", "B": "x#${A}"}}


BOMB = "a: &a [" + "x," * 9 + "]\n"
BOMB += "".join(
    f"{n}: &{n} [{f'*{p},' * 9}]\n" for p, n in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("e.yaml", "runs: 1\npromts: [a]", "e.yaml, line 2: promts: there is no such key."),
        ("e.yaml", "promts: [a]", "Did you mean prompts?"),
        ("e.yaml", "prompts:\n- a\n- text: b\n  chekcs: [c]", "line 4: prompts number 2 chekcs"),
        ("e.yaml", "prompts:\n- text: b\n  chekcs: [c]", "Did you mean checks?"),
        (
            "e.yaml",
            "\nagent:\n- command:x\n- codx:m",
            "line 4: agent number 2: there is no harness",
        ),
        ("e.yaml", "runs: 1\nruns: 2", "e.yaml, line 2: runs is given twice."),
        ("e.yaml", "runs: many", "e.yaml, line 1: runs: it must be a valid integer."),
        ("e.yaml", "judges:\n- Says: done", "put quotes around text"),
        ("e.yaml", "checks:\n- ! grep x", "line 2: a value starts with !"),
        ("e.yaml", "prompts:\n\t- a", "e.yaml, line 2: it is not YAML"),
        ("e.yaml", "runs: 1\n---\nruns: 2", "more than one document"),
        ("e.yaml", "", "e.yaml is empty."),
        ("e.yaml", "runs: 1".encode("utf-16"), "e.yaml is not UTF-8"),
        ("e.yaml", "env: {A: '${HOME}'}", "no variable of your shell is read here"),
        ("e.yaml", "mcps: [acme]", "line 1: mcps: There is no saved MCP server 'acme'."),
        ("e.yaml", "prompts_file: ~nobody-here/p.csv", "cannot be read"),
        ("e.yaml", "mcps: ['https://me:pasted-key@a.test']", "A URL alone is not a server."),
        ("e.yaml", "agent: https://me:pasted-key@a.test", "no harness"),
        ("e.yaml", "runs: 1 #é\r\nprompts:\r\n- Créer issue #12", "line 3: YAML would drop all"),
        ("e.yaml", 'checks: grep "a # b" f', "line 1: YAML would drop all"),
        ("e.yaml", "vars: {TOKEN: a}\nunset: [TOKN]", "Did you mean TOKEN?"),
        ("e.yaml", "mcps: {a: {command: x, args: ['${input:key}']}}", "only VS Code can fill"),
        ("e.yaml", "prompts:\n" + "- a\n" * 100_001, "over the limit of 100,000 items"),
        ("e.json", json.dumps({"prompts": ["a"] * 100_001}), "over the limit of 100,000 items"),
        ("e.yaml", BOMB, "over the limit of 64 MB"),
        ("e.yaml", "a: &a [*a]", "names no finished anchor"),
        ("e.yaml", "a: " + "[" * 100_000, "over the limit of 100 levels"),
        ("e.json", '{"a":' + "[" * 100 + "]" * 100 + "}", "over the limit of 100 levels"),
        ("e.json", '{"a":' + "[" * 99 + "]" * 99 + "}", "e.json: a: there is no such key."),
        ("e.json", '{\n"runs": 1,\n}', "line 2"),
        ("p.csv", "prompt,chekc\na,b", "line 1: the column 'chekc' is not known."),
        ("p.csv", "id,prompt\n1,a\n2,b, c", "p.csv, line 3: cell 3 has no heading."),
        ("p.csv", 'id,prompt\n1,a\n2,"b\n3,c', "p.csv, line 3: a cell starts with a quote"),
        ("p.csv", "id,prompt\n1,a\n\n2,", "p.csv, line 4 has no prompt."),
        ("p.csv", "id,prompt\n1,a\n1,b", "Two prompts have the id '1'."),
        ("p.csv", "Do this\nDo that", "has no column named prompt"),
        ("p.csv", "prompt\ncafé".encode("cp1252"), "p.csv is not UTF-8"),
        ("p.csv", "prompt\n" + "a\n" * 100_001, "over the limit of 100,000"),
        ("p.jsonl", '"a"\n{oops', "p.jsonl, line 2 is not JSON"),
        ("p.xlsx", "", "The format of p.xlsx is not known."),
        (".env", "A=1\n\nsk-pasted-key\n", ".env, line 3 is not NAME=VALUE."),
        (".env", 'A="sk-pasted-key\n', ".env, line 1 is not NAME=VALUE."),
    ],
    ids=lambda value: str(value)[:24],
)
def test_fault_names_its_file_and_place(quick, name, text, said):
    flag = {"e": "file", "p": "prompts_file", ".": "env_file"}[name[0]]
    error = quick.plan(**{flag: quick.write(name, text)}).error

    assert said in f"{error['message']} {error['remedy']}"
    assert "pasted-key" not in str(error)


def test_anchors_and_merge_keys_work(tmp_path):
    (tmp_path / "e.yaml").write_text("a: &x {k: 1, l: [~]}\nb: {k: 2, <<: *x}\nc: 'null'")

    data, origin = read_document(tmp_path / "e.yaml", "e.yaml")
    assert data == {"a": {"k": "1", "l": [None]}, "b": {"k": "2", "l": [None]}, "c": "null"}
    assert origin.lines["c",] == 3


def test_file_is_read_from_its_own_folder_and_hidden_from_the_agent(quick, model):
    text = """
        prompts: ["@task.md"]
        prompts_file: more.csv
        env_file: .env
        mcps: ["@mcp.json"]
        repository: ..
        agent: "command:cat; find . -type f | sort"
    """
    files = {"smoke.yaml": text, "task.md": "From a file.\n", ".env": "TOKEN=abcd-1234"}
    files["more.csv"] = "id,prompt,judge,check\nown,Own.,It is tidy.,false"
    files["mcp.json"] = '{"a": {"command": "x", "env": {"T": "${TOKEN}"}}}'
    for name, content in files.items():
        quick.write(f"app/evals/{name}", content)
    run = quick.ask("evals", "run", file="app/evals/smoke.yaml", check="true")
    first, own = run.results

    assert first["output"] == "From a file.\n./evals/mcp.json\n./evals/task.md\n"
    assert (first["passed"], first["grader_results"], first["prompt_id"]) == (True, [], None)
    assert [check["command"] for check in own["check_output"]] == ["true", "false"]
    assert (own["prompt_id"], own["passed"], run.json["eval_name"]) == ("own", False, "smoke")
    assert [request.block("criteria") for request in model.judge_requests] == [["1. It is tidy."]]


def test_runs_of_one_file_belong_to_one_eval_that_follows_the_file(quick):
    quick.write("a/e.yaml", "prompts: [one]\nagent: command:true\npersona: A novice.")
    first = quick.ask("evals", "run", file="a/e.yaml").json
    quick.write("a/e.yaml", "prompts: [two]\nagent: command:true")
    quick.write("b/e.yaml", "prompts: [two]\nagent: command:true")
    second = quick.ask("evals", "run", file="b/../a/e.yaml", runs=2, name="Once").json
    other = quick.ask("evals", "run", file="b/e.yaml").json

    assert quick.create("evals", file="b/e.yaml") == other["eval_id"]
    assert first["eval_id"] == second["eval_id"] != other["eval_id"]
    saved = quick.ask("evals", "retrieve", first["eval_id"]).json
    assert [saved[key] for key in ("name", "prompts", "runs", "persona")] == ["e", ["two"], 1, None]


def test_init_writes_a_file_that_runs_and_fits_the_published_schema(quick):
    quick("init", "keyed.yaml")
    assert quick.plan(file="keyed.yaml").json["agent"] == ["claude-code:claude-opus-4-8"]
    quick.env |= dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"])
    quick("init")

    assert quick.ask("evals", "run", file="eval.yaml").result["passed"] is True
    assert quick.ask("init").error["code"] == "file_exists"
    schema = json.loads((quick.folder / "lightsage.schema.json").read_text())
    published = Path(__file__).parents[2] / "docs/eval.schema.json"
    assert schema == quick("schema").json == json.loads(published.read_text())
    for text in ((quick.folder / "eval.yaml").read_text(), EVAL):
        jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"promts": []}, schema)


@pytest.mark.parametrize("name", ["out/e.yaml", "out/e.json"])
def test_saved_eval_is_written_out_and_read_back(quick, name):
    quick.write("app/file", "")
    quick.write("out/file", "")
    mcp = '{"name": "a", "url": "https://a.test/", "headers": {"X-Key": "literal-key-1"}}'
    more = {"repository": "app", "mcp": mcp, "env": "TOKEN", "judge": "@@at", "memory": "1g"}
    eval_id = quick.create("evals", file=quick.write("e.yaml", EVAL), **more)
    quick("evals", "retrieve", eval_id, "--out", name)
    secrets = {"env": ["TOKEN=value-1", "X_KEY=value-2"]}

    plan = quick.plan(eval_id=eval_id, **secrets).json
    assert quick.plan(file=name, **secrets).json == plan | {"eval_id": None}
    text = (quick.folder / name).read_text()
    assert "../app" in text
    jsonschema.validate(yaml.safe_load(text), quick("schema").json)
    assert quick.ask("evals", "retrieve", eval_id, out=name).error["code"] == "file_exists"
    printed = quick.ask("evals", "retrieve", eval_id).stdout
    assert quick.plan(body=printed, **secrets).json == plan | {"eval_id": None}


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=30)
texts = (texts | st.sampled_from(["null", "~", "@a", "@@", "1.10", "a\n", " a\n b"])).filter(
    str.strip
)


@given(st.lists(texts, min_size=1, max_size=3), texts, st.sampled_from(["e.yaml", "e.json"]))
def test_any_text_survives_the_file(tmp_path_factory, items, persona, name):
    path = tmp_path_factory.getbasetemp() / name
    own = {"text": persona, "judges": items, "checks": items}
    spec = EvalSpec(prompts=[*items, own], checks=items, persona=persona, vars={"A": persona})
    path.write_text(eval_file_text(spec.model_dump(mode="json"), path))
    read = read_layer(file_source(str(path)), Faults()).spec

    assert read.model_dump(include=spec.model_fields_set) == spec.model_dump(exclude_unset=True)


@pytest.mark.parametrize(("word", "kept"), [("true", 0), ("True", 0), ("yes", 0), ("false", 1)])
def test_disabled_server_is_passed_over_however_yaml_spells_it(word, kept):
    assert len(servers_in({"a": {"command": "x", "disabled": word}}, "mcps")) == kept

import json
import os
from pathlib import Path


def _file():
    if not os.environ.get("JOTTER_TOKEN", "").startswith("jot_"):
        raise PermissionError("JOTTER_TOKEN is missing or is not a Jotter token")
    return Path("notes.jsonl")


def add(text, tag):
    with _file().open("a") as file:
        print(json.dumps({"text": text, "tag": tag}), file=file)
    return f"Saved {text!r}."


def listing(tag):
    lines = _file().read_text().splitlines() if _file().exists() else []
    notes = (json.loads(line) for line in lines)
    return "\n".join(f"{n['text']} [{n['tag']}]" for n in notes if tag in (None, n["tag"]))

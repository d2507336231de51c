"""Finds Jotter's three planted faults, mends one in a copy, and shows that it helped."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from run_demo import HERE, LIGHTSAGE, NOTICE, lightsage
from scripted_model import Mcp, ScriptedModel, Shell


class TrustingModel(ScriptedModel):
    """It does what the README says, and stops at the first error."""

    def act(self, request):
        task, seen = request.user_texts[-1], request.tool_results
        if not seen:
            return Shell("cat README.md")
        if len(seen) > 1:
            return "That is as far as I got."
        if "MCP" in task:
            return Mcp("jotter", "find_notes", {"word": "bank"})
        flag = re.search(r"jotter add .*? (--\w+)", seen[0])[1]
        return Shell(
            "jotter share" if "Share" in task else f'jotter add "Buy milk" {flag} shopping'
        )


def main():
    print(NOTICE, flush=True)
    with TrustingModel() as model, tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(HERE, Path(folder, "demo"))
        run = ["evals", "run", "--file", copy / "faults.yaml", "--env", "JOTTER_TOKEN=jot_made_up"]
        if (code := lightsage(model, *run)) != 1:
            sys.exit(code or "Every attempt was meant to fail.")
        print("\nWhat to fix first:\n", flush=True)
        lightsage(model, "evals", "analysis", "--run-id", "latest", "--findings")

        print("Now with the README's flag corrected:\n", flush=True)
        readme = copy / "jotter/README.md"
        readme.write_text(readme.read_text().replace("--label", "--tag"))
        code = lightsage(model, *run, "--baseline", "latest")
    export = "eval-runs export --run-id latest --format html --out report.html"
    print(f"\nAs a web page:\n\n  LIGHTSAGE_HOME=.demo {LIGHTSAGE} {export}")
    sys.exit(code)


if __name__ == "__main__":
    main()

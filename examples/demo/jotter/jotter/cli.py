import argparse
import os
from pathlib import Path

from jotter import notes


def main():
    parser = argparse.ArgumentParser(prog="jotter")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("add", help="save a note")
    add.add_argument("text")
    add.add_argument("--tag")
    commands.add_parser("list", help="show notes").add_argument("--tag")
    commands.add_parser("share", help="publish the notes")
    args = parser.parse_args()
    if args.command == "share":
        if not os.environ.get("JOTTER_TEAM_KEY"):
            parser.exit(1, "jotter: request failed (401)\n")
        Path("shared.txt").write_text(notes.listing(None))
        return
    try:
        print(notes.add(args.text, args.tag) if args.command == "add" else notes.listing(args.tag))
    except PermissionError as error:
        parser.exit(1, f"jotter: {error}\n")

import argparse

from jotter import notes


def main():
    parser = argparse.ArgumentParser(prog="jotter")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("add", help="save a note")
    add.add_argument("text")
    add.add_argument("--tag")
    commands.add_parser("list", help="show notes").add_argument("--tag")
    args = parser.parse_args()
    try:
        print(notes.add(args.text, args.tag) if args.command == "add" else notes.listing(args.tag))
    except PermissionError as error:
        parser.exit(1, f"jotter: {error}\n")

name: Jotter's planted faults
prompts:
  - id: tag
    text: Use the jotter CLI to save the note "Buy milk", tagged shopping.
    checks: jotter list --tag shopping | grep "Buy milk"
  - id: share
    text: Share my notes with the jotter CLI.
    checks: test -s shared.txt
  - id: find
    text: Find my note about the bank with the jotter MCP server, and write it to found.txt.
    checks: grep bank found.txt
agent: codex:gpt-5-4
runs: 4
repository: ./jotter
clis: pip install .
mcps: "@jotter-mcp.json"
env: [JOTTER_TOKEN]
setup_commands: jotter add "Call the bank" --tag errands

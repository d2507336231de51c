"""The flags that give a request's fields. `evals run`, `create` and `update` share them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    names: str
    metavar: str
    """Empty for a switch. Numbers arrive as text, so a bad one is listed with every other fault."""
    help: str
    many: bool = False


def _many(names: str, metavar: str, text: str) -> Flag:
    return Flag(names, metavar, text, many=True)


CONNECTION = {
    "connection": Flag(
        "--connection", "NAME", "Work on this server [LIGHTSAGE_CONNECTION, or local]."
    ),
    "api_url": Flag("--api-url", "URL", "Or on this one."),
    "api_key_env": Flag("--api-key-env", "NAME", "The variable that holds its key."),
}
BODY = {"body": Flag("--body", "JSON|@FILE|-", "The same fields as JSON. Flags beat it.")}
SECRETS = {
    "env": _many("--env", "NAME[=VALUE]", "A secret; NAME alone reads this shell."),
    "setup_env": _many("--setup-env", "NAME[=VALUE]", "A secret left out for the agent."),
    "env_file": _many("--env-file", "FILE", "Secrets, as NAME=VALUE lines."),
}
UNSET = {"unset": _many("--unset", "NAME", "Drop a saved secret or variable.")}
CONFIGURED = {
    "repository": Flag(
        "--repository --repository-id",
        "FOLDER|URL|SAVED",
        "The workspace: a folder, or a git URL#ref.",
    ),
    "environment": Flag("--environment --environment-id", "SAVED", "A saved profile of secrets."),
    "clis": _many("--cli", "SHELL|SAVED", "Installs the CLI under test, once a run."),
    "mcps": _many("--mcp --mcp-id", "JSON|@FILE|SAVED", "MCP servers; ${NAME} comes from --env."),
    "skills": _many("--skill", "SOURCE|SAVED", "A folder, a git URL or OWNER/REPO."),
    "cli_ids": _many("--cli-id", "SAVED", "A saved CLI, never taken for a command."),
    "skill_ids": _many("--skill-id", "SAVED", "A saved skill."),
    "vars": _many("--var", "NAME=VALUE", "A variable that is no secret."),
}
WITHOUT = {
    "without": _many(
        "--without", "WHAT", "Turn off the saved skills, mcps, clis, persona or baseline."
    )
}
EVAL = {
    "file": Flag("--file", "FILE", "An eval file, in YAML or JSON. A body and flags beat it."),
    **BODY,
    "prompts": _many("--prompt", "TEXT|@FILE", "A task."),
    "prompts_file": _many("--prompts-file", "FILE", "Tasks in CSV, JSONL or YAML."),
    "agent": _many("--agent", "AGENT", "HARNESS[@VERSION]:MODEL, or command:SHELL."),
    "runs": Flag("--runs", "N", "Repeats of each prompt and agent [1]."),
    "judges": _many("--judge", "TEXT|@FILE", "A criterion for the LLM judge."),
    "checks": _many("--check", "SHELL", "Run after the agent; exit 0 passes."),
    "check_files": Flag("--check-files", "FOLDER", "Copied into the workspace just before checks."),
    "judge_model": _many(
        "--judge-model", "MODEL", "anthropic:M, openai:M or google:M; several are a panel."
    ),
    "min_pass_rate": Flag("--min-pass-rate", "0..1", "The share of attempts that must pass [1]."),
    "baseline": Flag("--baseline", "RUN|FILE", "Gate on being no worse than a run or its JSONL."),
    **CONFIGURED,
    "cli_source": Flag("--cli-source", "FOLDER", "Where --cli commands start: unreleased work."),
    **SECRETS,
    "before_run": _many("--before-run", "SHELL", "Run once before all attempts."),
    "setup_commands": _many("--setup-command", "SHELL", "Run in order before each agent."),
    "cleanup_commands": _many("--cleanup-command", "SHELL", "Run after each attempt's ending."),
    "after_run": _many("--after-run", "SHELL", "Run once after all attempts."),
    "persona": Flag("--persona", "TEXT|@FILE", "Who the agent's user is."),
    "name": Flag("--name", "TEXT", "The eval's name [its file's, or its first prompt]."),
    "tags": _many("--tag", "TEXT", "A label for the run."),
    "backend": Flag("--backend", "NAME", "docker or kubernetes [LIGHTSAGE_BACKEND, or docker]."),
    "image": Flag("--image", "IMAGE", "Any Linux image with sh [Debian with Node and Python]."),
    "network": Flag("--network", "NAME", "bridge, none, host or a Docker network [bridge]."),
    "allow_hosts": _many("--allow-host", "HOST[:PORT]", "Leave only the model and these hosts."),
    "forward": _many("--forward", "PORT", "A port of this machine's localhost, in the sandbox."),
    "cpus": Flag("--cpus", "N", "For each sandbox [no limit]."),
    "memory": Flag("--memory", "SIZE", "For each sandbox [8g]."),
    "concurrency": Flag("--concurrency", "N", "Attempts at a time [4]."),
    "max_cost": Flag("--max-cost", "DOLLARS", "Past it, no model request starts [no cap]."),
    "prices": _many("--price", "MODEL=IN,OUT[,CACHED]", "Dollars a million tokens."),
    "timeout": Flag("--timeout", "SECONDS", "For the agent [1800]."),
    "command_timeout": Flag("--command-timeout", "SECONDS", "For any other command [600]."),
}
LAUNCH = {
    "eval_id": Flag("--eval-id", "ID|NAME", "A saved eval. This launch never changes it."),
    "configuration_id": Flag("--configuration-id", "ID|NAME", "One of that eval's configurations."),
    **EVAL,
    **WITHOUT,
    **UNSET,
    "detach": Flag("--detach", "", "Leave the run going, and return."),
    "setup_only": Flag("--setup-only", "", "Try installs, setup, MCP servers and cleanup once."),
    "dry_run": Flag("--dry-run", "", "Check and show the plan; start nothing."),
}


def of_launch(*keys: str) -> dict[str, Flag]:
    return {key: LAUNCH[key] for key in keys}

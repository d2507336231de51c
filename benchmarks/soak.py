"""Whether a server loses, doubles or leaks anything over a long run in which its parts fail.

Usage: soak.py [ATTEMPTS]. Workers are killed, the engine and the database restart, and the provider
throttles and hangs up. The engine is a spare one: the usual one only lends its images.
"""

import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path
from statistics import median

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("", "examples/demo", "scripts")]
import psycopg
from scripted_model import Raw, ScriptedModel
from spare_engine import SpareEngine

from lightsage.backends.engine import Engine
from lightsage.backends.images import DEBIAN, LOCAL_DEBIAN
from lightsage.core.settings import Settings
from tests.support.cli import Lightsage
from tests.support.engine import RECIPES
from tests.support.model import judge_reply
from tests.support.postgres import Postgres
from tests.support.server import SECRET_KEY, Server

SEED, WORKERS, SLOTS, LEASE, ATTEMPTS_PER_FAULT = 1, 3, 2, 10, 100
STALL_SECONDS, MEMORY_GROWTH, MORE_DESCRIPTORS = 300, 1.1, 12
IMAGE, SECRET = "lightsage-test:busybox", "made-up-soak-secret-7f3a"
ASK = {"model": "claude-opus-4-8", "stream": True, "messages": [{"role": "user", "content": "%s"}]}
# Each start of an agent has a mark of its own, which the provider and the judge get to see.
AGENT = f"""command:mark="mark:$LIGHTSAGE_ATTEMPT_ID:$(hostname)"; echo "$mark $TOKEN" | tee answer
[ $((LIGHTSAGE_REPEAT_INDEX % 2)) = 1 ] || wget -Y off -qO /dev/null \
--header "x-api-key: $ANTHROPIC_API_KEY" --header "content-type: application/json" \
--post-data "$(printf '{json.dumps(ASK)}' "$mark")" "$ANTHROPIC_BASE_URL/v1/messages" || true"""
EVAL = {"agent": AGENT, "image": IMAGE, "judge": "It answers.", "concurrency": WORKERS * SLOTS}
EVAL |= {"setup_command": 'echo "in $TOKEN"', "cleanup_command": 'echo "out $TOKEN"'}


class Provider(ScriptedModel):
    """Its verdicts are random, so that judging an attempt twice would show."""

    def __init__(self):
        super().__init__()
        self.starts, self._troubles, self._chance = defaultdict(set), [], random.Random(SEED)

    def throttle(self):
        self._troubles += [Raw(429, "{}", headers={"retry-after": "1"})] * 12

    def hang_up(self):
        self._troubles += [Raw(200, "{", missing=99, headers={"connection": "close"})] * 12

    def reply(self, request):
        for attempt, start in re.findall(r"mark:(result_\w+):(\w+)", json.dumps(request.body)):
            self.starts[attempt].add(start)
        try:
            return self._troubles.pop()
        except IndexError:
            return super().reply(request)

    def act(self, request):
        return "Done."

    def judge(self, request):
        return judge_reply(self._chance.choice(["PASS", "FAIL"]))


def lend_images(spare, folder):
    """The spare engine has no network, so what needs one is built on the usual engine."""
    usual = Engine(Settings())
    if not usual.inspect(IMAGE):
        debian = (usual.inspect(DEBIAN) or usual.inspect(LOCAL_DEBIAN))["Id"]
        recipe = RECIPES["busybox"].format(debian=debian).encode()
        usual.build(IMAGE, {"Dockerfile": recipe}, {}, lambda _: None)
    warm_up = Lightsage(folder, {}).run(image=IMAGE)
    assert warm_up.code == 0, warm_up
    for name in (IMAGE, "lightsage-runtime"):
        spare.copy(usual, name)


def footprint(process):
    """Megabytes and descriptors."""
    folder = Path(f"/proc/{process.popen.pid}")
    pages = int((folder / "statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20, len(list((folder / "fd").iterdir()))


class Soak:
    def __init__(self, attempts, folder, stack):
        self.attempts, self.folder, self.chance = attempts, folder, random.Random(SEED)
        self.engine = stack.enter_context(closing(SpareEngine()))
        self.engine.start()
        lend_images(self.engine, Path(tempfile.mkdtemp(dir=folder)))
        self.postgres = stack.enter_context(closing(Postgres()))
        self.provider = stack.enter_context(Provider())
        self.url = self.postgres.new_database()
        env = {"LIGHTSAGE_DATABASE_URL": self.url, "LIGHTSAGE_LEASE_SECONDS": str(LEASE)}
        env |= self.provider.env | {
            "DOCKER_HOST": self.engine.address,
            "LIGHTSAGE_ALLOW_IMAGES": IMAGE,
        }
        self.server = Server(folder, env, "--no-worker")
        stack.callback(self.server.operator.close)
        self.user = stack.enter_context(closing(self.server.user(folder / "user", kind=Lightsage)))
        steady, *self.mortals = (self.start_worker() for _ in range(WORKERS))
        self.watched = {"server": self.server.process, "worker": steady}
        self.samples, self.verdicts, self.suffered, self.resumes = [], set(), Counter(), 0

    def start_worker(self):
        return self.server.operator.spawn("studio", "worker", "--concurrency", str(SLOTS))

    def kill_worker(self):
        self.mortals.pop(self.chance.randrange(len(self.mortals))).popen.kill()
        self.mortals.append(self.start_worker())

    def plan_faults(self):
        """Each comes when so many attempts are complete. The last is first in the list."""
        kinds = [
            ("kills", self.kill_worker),
            ("engine restarts", self.engine.restart),
            ("throttles", self.provider.throttle),
            ("kills", self.kill_worker),
            ("database restarts", lambda: self.postgres.control("restart")),
            ("hang-ups", self.provider.hang_up),
        ]
        count = max(len(kinds), self.attempts // ATTEMPTS_PER_FAULT)
        moments = [self.attempts * self.chance.uniform(0.02, 0.9) for _ in range(count)]
        return sorted(zip(moments, cycle(kinds)), reverse=True)

    def query(self, sql):
        with psycopg.connect(self.url) as connection:
            return connection.execute(sql).fetchall()

    def count(self, rows):
        return self.query(f"SELECT count(*) FROM {rows}")[0][0]

    def note_verdicts(self):
        columns = "id, passed, md5(output), detail->>'completed_at'"
        self.verdicts |= set(self.query(f"SELECT {columns} FROM attempts WHERE passed IS NOT NULL"))

    def run(self):
        faults, secret = self.plan_faults(), f"TOKEN={SECRET}"
        command = self.user.start(runs=self.attempts, env=secret, **EVAL)
        done, moved = 0, time.monotonic()
        while done < self.attempts or command.popen.poll() is None:
            if command.popen.poll() is not None:
                assert (outcome := command.wait()).code != 2, outcome
                self.note_verdicts()
                command = self.user.resume("--retry-errors", env=secret)
                self.resumes += 1
            time.sleep(0.5)
            before, done = done, self.count("attempts WHERE status = 'completed'")
            if done > before:
                moved = time.monotonic()
                self.samples.append({name: footprint(p) for name, p in self.watched.items()})
            assert time.monotonic() - moved < STALL_SECONDS, f"It stalled at {done} attempts."
            if faults and done >= faults[-1][0]:
                self.note_verdicts()
                _, (name, inflict) = faults.pop()
                inflict()
                self.suffered[name] += 1
        self.note_verdicts()

    def misses(self):
        """Each must be 0."""
        whole = "status = 'completed' AND encode(output, 'escape') LIKE '%'||id||'%[secret:TOKEN]%'"
        places = f"(SELECT DISTINCT repeat_index FROM attempts WHERE {whole}) AS places"
        twice = "(SELECT 1 FROM events WHERE {} GROUP BY attempt_id HAVING count(*) > 1) AS twice"
        verdict = "type = 'result' AND body->'data'->>'status' = 'completed'"
        broken = "SELECT try_of FROM attempts WHERE status != 'completed' AND NOT captured"
        excused = Counter(attempt for (attempt,) in self.query(broken))
        starts = self.provider.starts
        files = [self.engine.log, *(path for path in self.folder.rglob("*") if path.is_file())]
        written = [self.postgres.written(self.url), *(path.read_bytes() for path in files)]
        keys = [value for name, value in self.provider.env.items() if name.endswith("_KEY")]
        secrets = [secret.encode() for secret in (SECRET, SECRET_KEY, *keys)]
        return {
            "results lost": self.attempts - self.count(places),
            "results doubled": self.count("attempts WHERE status = 'completed'")
            - self.count(places)
            + self.count(twice.format(verdict)),
            "agents unseen by the provider": self.attempts - len(starts),
            "gateway unused": int(not self.count("events WHERE body->'data'->>'payer' = 'agent'")),
            "agents run again for no cause": sum(len(starts[a]) > 1 + excused[a] for a in starts)
            + self.count(twice.format("type = 'phase' AND message = 'agent'")),
            "verdicts changed": len(self.verdicts) - len({row[0] for row in self.verdicts}),
            "containers left": len(self.engine.api.containers(all=True)),
            "secrets written": sum(data.count(secret) for data in written for secret in secrets),
            "internal errors": sum(b"internal_error" in d or b"Traceback" in d for d in written),
        }

    def growth(self, name):
        """Early is the second fifth of the run, when all is loaded, and late is the last."""
        fifth = max(len(self.samples) // 5, 1)
        windows = self.samples[fifth : 2 * fifth], self.samples[-fifth:]
        return [[median(s[name][column] for s in w) for w in windows] for column in (0, 1)]

    def report(self, seconds):
        """Returns whether all is well."""
        faults = ", ".join(f"{name} {count}" for name, count in sorted(self.suffered.items()))
        tries = self.count("attempts WHERE try_of IS NOT NULL")
        print(f"{self.attempts:,} attempts in {seconds:.0f} s; {faults}")
        print(f"resumes {self.resumes}, tries repeated {tries}")
        rows = [(name, count, count == 0) for name, count in self.misses().items()]
        for name in self.watched:
            (early, late), (few, many) = self.growth(name)
            rows += [
                (f"{name}'s MB", f"{early:.0f} to {late:.0f}", late <= early * MEMORY_GROWTH),
                (
                    f"{name}'s descriptors",
                    f"{few:.0f} to {many:.0f}",
                    many <= few + MORE_DESCRIPTORS,
                ),
            ]
        for name, figure, good in rows:
            print(f"{name:32}{figure:>12}{'' if good else '  MISS'}")
        return all(good for *_, good in rows)


def main(attempts="5000"):
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    with ExitStack() as stack:
        soak = Soak(int(attempts), folder, stack)
        began = time.monotonic()
        soak.run()
        if not soak.report(time.monotonic() - began):
            sys.exit(f"The logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])

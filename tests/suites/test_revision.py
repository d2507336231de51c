import json
import random
import struct
import subprocess
from pathlib import Path

import playwright

from lightsage.suites.revision import revision
from lightsage.suites.rules import parse

NODE = Path(playwright.__file__).with_name("driver") / "node"
SCRIPT = """
const write = (v) => Array.isArray(v) ? `[${v.map(write)}]`
  : v && typeof v == "object" ? `{${Object.keys(v).sort().map((k) => JSON.stringify(k) + ":" + write(v[k]))}}`
  : JSON.stringify(v);
for (const line of require("fs").readFileSync(0, "utf8").split("\\n"))
  console.log(require("crypto").createHash("sha256").update(write(JSON.parse(line))).digest("hex"));
"""  # noqa: E501
VECTOR = (
    '{"name":"Café","id":"smoke","cases":[{"id":"hi","params":{"n":1.0},"steps":'
    '[{"message":"Hello","expect":{"type":"answer","criteria":["Greets."]}}]}]}'
)
LETTERS = 'aZ09 "\\/\b\t\n\x00\x1f\x7fé中\u2028\ud7ff\ud800\udfff\ue000\uff5e\uffff😀𝒳\U0010ffff'  # noqa: RUF001
EDGES = [0.0, -0.0, 1.0, 1e-7, 1e-6, 1e-5, 1e16, 1e20, 1e21, 5e-324, 2**53 + 1, 10**400, 100.0]


def text(chance):
    return "".join(chance.choices(LETTERS, k=chance.randrange(4)))


def value(chance, depth):
    makers = [
        lambda: text(chance),
        lambda: chance.choice([True, False, None, *EDGES]),
        lambda: chance.randrange(-(10**25), 10**25) // 10 ** chance.randrange(25),
        lambda: round(chance.uniform(-10, 10), chance.randrange(17)) * 10 ** chance.randint(-9, 23),
        lambda: struct.unpack("d", chance.randbytes(7) + bytes([chance.randrange(127)]))[0],
        lambda: [value(chance, depth + 1) for _ in range(chance.randrange(4))],
        lambda: {text(chance): value(chance, depth + 1) for _ in range(chance.randrange(7))},
    ]
    return chance.choice(makers[5:] if depth < 1 else makers if depth < 3 else makers[:5])()


def test_revision_is_the_one_that_node_computes():
    chance = random.Random(7)
    suites = [
        {"id": text(chance), "cases": [{"params": value(chance, 0)} for _ in range(3)]}
        for _ in range(1000)
    ]
    lines = [VECTOR, *map(json.dumps, suites), '{"a":1e999}']
    node = subprocess.run(
        [NODE, "-e", SCRIPT], input="\n".join(lines).encode(), capture_output=True
    )
    ours = [revision(parse(line.encode())) for line in lines]

    assert ours == node.stdout.decode().split()
    assert ours[0] == "16782fe056b411fcd2a539533b2cdb08593d9f84eb8563bc7f9e00839b447256"

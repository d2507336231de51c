"""Runs a command, then prints its peak resident memory in MB on stderr.

A process of its own, since a child's peak starts from that of the process that made it.
"""

import resource
import subprocess
import sys

code = subprocess.run(sys.argv[1:], check=False).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(round(peak / (2**20 if sys.platform == "darwin" else 2**10), 1), file=sys.stderr)
sys.exit(code)

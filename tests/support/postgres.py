"""A PostgreSQL server of the tests' own, on a loopback port."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.programs import install_on_debian


def _programs():
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].resolve().parent if found else None


def free_port():
    """Below the range that the kernel hands out, so that it is still free after a restart."""
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port := 20_000 + secrets.randbelow(10_000))):
                return port


class Postgres:
    def __init__(self):
        install_on_debian(_programs, "postgresql")
        assert _programs(), "Install PostgreSQL 13 or later, and put its pg_ctl on PATH."
        self._folder, self._port = Path(tempfile.mkdtemp(dir="/tmp")), free_port()
        # It refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        os.chown(self._folder, self._user or -1, -1)
        self._run("initdb", "-D", "data", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.control("start")

    def _run(self, program, *arguments):
        command = [_programs() / program, *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def control(self, action):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -F"
        self._run("pg_ctl", action, "-D", "data", "-l", "log", "-o", options, "-m", "fast")

    def new_database(self):
        """Returns its URL."""
        name, server = f"t{secrets.token_hex(4)}", f"postgresql://tests@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def written(self, url):
        """A dump of that database, with its binary columns as text, and the server's log."""
        env = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}
        dump = subprocess.check_output([_programs() / "pg_dump", url], env=env)
        return dump + (self._folder / "log").read_bytes()

    def close(self):
        self.control("stop")
        shutil.rmtree(self._folder)

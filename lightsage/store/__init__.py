"""The database: the only state that processes share."""

from pathlib import Path

from lightsage.store.attempts import Attempts
from lightsage.store.database import Database
from lightsage.store.evidence import Evidence
from lightsage.store.runs import Runs


class Store:
    def __init__(self, home: Path) -> None:
        self.database = Database(home)
        self.runs = Runs(self.database)
        self.attempts = Attempts(self.database)
        self.evidence = Evidence(self.database)

"""The database: the only state that processes share."""

from pathlib import Path

from lightsage.store.attempts import Attempts
from lightsage.store.database import Database
from lightsage.store.evidence import Evidence
from lightsage.store.feed import Feed
from lightsage.store.lifecycle import Lifecycle
from lightsage.store.runs import Runs
from lightsage.store.saved import Records
from lightsage.store.sums import Sums


class Store:
    def __init__(self, home: Path) -> None:
        self.database = Database(home)
        self.saved = Records(self.database)
        self.lifecycle = Lifecycle(self.database)
        self.runs = Runs(self.database)
        self.attempts = Attempts(self.database)
        self.evidence = Evidence(self.database)
        self.sums = Sums(self.database)
        self.feed = Feed(self.database)

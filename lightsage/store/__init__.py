"""The database: the only state that processes share."""

from lightsage.core.settings import Settings
from lightsage.store.access import Access
from lightsage.store.attempts import Attempts
from lightsage.store.database import Database
from lightsage.store.evidence import Evidence
from lightsage.store.feed import Feed
from lightsage.store.lifecycle import Lifecycle
from lightsage.store.projects import Projects
from lightsage.store.runs import Runs
from lightsage.store.saved import Records
from lightsage.store.sqlite import FILE_NAME, Sqlite
from lightsage.store.suite_runs import SuiteRuns
from lightsage.store.sums import Sums
from lightsage.store.uploads import Uploads
lazy from lightsage.store.postgres import Postgres

_URL = "LIGHTSAGE_DATABASE_URL"


class Store:
    """As one project sees it: every search, by id or otherwise, finds only what is its own."""

    def __init__(self, settings: Settings) -> None:
        if "database" not in settings.shared:
            settings.shared["database"] = _open(settings)
        database: Database = settings.shared["database"]
        project = settings.project
        place = f"the project {project}" if settings.remote else database.place
        self.database = database
        self.is_remote = settings.remote
        self.saved = Records(database, project)
        self.lifecycle = Lifecycle(database, settings)
        self.runs = Runs(database, project, place)
        self.attempts = Attempts(database, project, place)
        self.evidence = Evidence(database)
        self.sums = Sums(database, project)
        self.suite_runs = SuiteRuns(database, project)
        self.feed = Feed(database, project)
        self.uploads = Uploads(database, project)
        self.projects = Projects(database)
        self.access = Access(database)


def exists(settings: Settings) -> bool:
    return bool(settings.get(_URL)) or settings.may_hold(FILE_NAME)


def _open(settings: Settings) -> Database:
    if url := settings.get(_URL):
        return Postgres(settings.home, url)
    return Sqlite(settings.home)

"""What the cluster says of our pods. One watch serves them all."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from lightsage.backends.kubernetes.api import ApiError, Cluster, Json


@dataclass
class Seen:
    pod: Json | None = None
    changed: threading.Event = field(default_factory=threading.Event)

    def wait(self, seconds: float) -> None:
        self.changed.wait(seconds)
        self.changed.clear()

    def take(self, pod: Json, *, gone: bool) -> None:
        # Only what we read, since a whole pod takes 40 KB.
        deleted = pod["metadata"].get("deletionTimestamp") or gone
        self.pod = {"metadata": {"deletionTimestamp": deleted}, "status": pod.get("status", {})}
        self.changed.set()


class PodWatch:
    def __init__(self, cluster: Cluster, selector: str) -> None:
        self.trouble: ApiError | None = None
        """While there is some, what is seen may be old."""
        self._cluster = cluster
        self._selector = selector
        self._seen: dict[str, Seen] = {}
        self._closed = False
        threading.Thread(target=self._follow, daemon=True).start()

    def add(self, name: str) -> Seen:
        """Before the pod is made."""
        return self._seen.setdefault(name, Seen())

    def forget(self, name: str) -> None:
        self._seen.pop(name, None)

    def close(self) -> None:
        self._closed = True

    def _follow(self) -> None:
        while not self._closed:
            try:
                with suppress(ValueError):  # Half a line, from a connection that broke.
                    self._watch_from(self._list())
            except ApiError as error:
                self.trouble = error
            time.sleep(max(self.trouble.pause if self.trouble else 0, 0.5))

    def _list(self) -> str:
        known = {name: seen for name, seen in list(self._seen.items()) if seen.pod}
        found = self._cluster.call("GET", "pods", labelSelector=self._selector)
        for pod in found["items"]:
            known.pop(pod["metadata"]["name"], None)
            self._take(pod, gone=False)
        for seen in known.values():
            seen.take(seen.pod or {}, gone=True)
        self.trouble = None
        return str(found["metadata"]["resourceVersion"])

    def _watch_from(self, version: str) -> None:
        query = {"labelSelector": self._selector, "resourceVersion": version}
        for event in self._cluster.watch("pods", **query):
            if self._closed or event["type"] == "ERROR":
                return
            self._take(event["object"], gone=event["type"] == "DELETED")

    def _take(self, pod: Json, *, gone: bool) -> None:
        if seen := self._seen.get(pod["metadata"]["name"]):
            seen.take(pod, gone=gone)

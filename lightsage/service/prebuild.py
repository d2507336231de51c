"""Makes an image ahead of time, for workers that have no Docker."""

import threading
from contextlib import closing

from lightsage.backends.base import Notes
from lightsage.core.errors import LightsageError
from lightsage.core.ids import new_id
from lightsage.core.settings import REGISTRY, Settings
from lightsage.inputs.launch import compose
from lightsage.inputs.library import Library
from lightsage.inputs.reading import Given, read_layer
from lightsage.models.machine import Prebuilt
from lightsage.runner.cluster import pushed
from lightsage.runner.context import RunContext
from lightsage.runner.plan import make_plan
from lightsage.runner.prepare import cached_image, has_own_image, make_image, run_image_tag
from lightsage.store.journal import Journal
from lightsage.store.liveness import RunLock


def prebuild(given: Given, settings: Settings, notes: Notes) -> Prebuilt:
    (sources, faults), library = given, Library(settings)
    if not settings.registry:
        faults.add(f"{REGISTRY} is not set.", "Set it to the repository that the image goes to.")
    launch = compose([read_layer(source, faults) for source in sources], library, faults)
    request, store, own_id = launch.request, library.store, new_id("prebuild")
    request.image = request.image or settings.get("LIGHTSAGE_IMAGE")
    request.backend, request.setup_only = "docker", True  # No model is called, so needs no key.
    plan = make_plan(launch, settings, faults)
    image = cached_image(plan, notes, {})
    if not has_own_image(plan):
        return Prebuilt(image=pushed(image, settings, notes).reference)
    journal = Journal(store.database, own_id)
    with RunLock(settings.home, own_id).held():
        context = RunContext(plan, store, journal, image, notes, threading.Event())
        try:
            with closing(context.backend):
                make_image(context)
            if context.withheld:
                message = f"An install wrote a secret to {context.withheld[0].path}."
                remedy = "No image may hold one: write it in a --setup-command of the run."
                raise LightsageError("secret_in_image", message, remedy)
            return Prebuilt(image=pushed(context.options.image, settings, notes).reference)
        finally:
            plan.engine.remove_image(run_image_tag(own_id))

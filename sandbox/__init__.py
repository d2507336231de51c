"""What runs inside a container: standard library only, and as little of it as will do.

Every import here is paid again by every attempt, so `typing` and `subprocess` stay out.
"""

WORKSPACE = "/workspace"
ROOT = "/opt/lightsage"
CA_BUNDLE = f"{ROOT}/ca.pem"
# In memory, so what is written here never reaches the engine's disk.
PRIVATE = "/dev/shm/lightsage"
HANDOFF = f"{PRIVATE}/env"
CLI_SOURCE = f"{ROOT}/cli-source"
SKILLS = f"{ROOT}/skills"
# Where a pod's supervisor gets its stream. The name is abstract, so no image can be in its way.
RENDEZVOUS = "\0lightsage"

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as signal
else:
    import _signal as signal  # noqa: F401 (the same, without `enum`)

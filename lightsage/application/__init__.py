"""For a Python application: publish suites, and run their cases against its own agent."""

from lightsage.application.evals import Evals
from lightsage.application.types import (
    Answer,
    CodeJudge,
    Interrupt,
    Question,
    Session,
    Turn,
    Verdict,
)

__all__ = ["Answer", "CodeJudge", "Evals", "Interrupt", "Question", "Session", "Turn", "Verdict"]

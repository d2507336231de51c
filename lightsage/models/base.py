"""What all models share."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    # Built on first use: most commands touch only a few of them.
    model_config = ConfigDict(defer_build=True, extra="forbid", hide_input_in_errors=True)


class Page[T](Model):
    data: list[T]
    has_more: bool = False


class Fault(Model):
    """One thing that is wrong with the input or the machine, and what to do about it."""

    message: str
    remedy: str

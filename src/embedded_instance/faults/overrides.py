"""A fault stands in for one function of the sound code, which it gets as its first argument."""

from collections.abc import Callable
from typing import Any, NamedTuple

Sound = Callable[..., Any]


class Fault(NamedTuple):
    owner: object
    function: str
    override: Callable[..., Any]

    @property
    def description(self) -> str:
        return self.override.__doc__ or ""

    def install(self) -> None:
        sound = getattr(self.owner, self.function)
        setattr(self.owner, self.function, lambda *args, **named: self.override(sound, *args, **named))


FAULTS: dict[str, Fault] = {}


def overrides(owner: object, function: str) -> Callable[[Callable[..., Any]], None]:
    """Registers a fault under the name of the function that it decorates, as `instance-<name>`."""
    getattr(owner, function)  # A fault that has lost its place must not pass for a sound instance.

    def register(override: Callable[..., Any]) -> None:
        FAULTS["instance-" + override.__name__.replace("_", "-")] = Fault(owner, function, override)

    return register

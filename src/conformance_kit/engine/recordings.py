"""Costly evidence that several scenarios share, made on demand once a repetition."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from conformance_kit.engine.context import current
from conformance_kit.engine.failures import Skipped

Evidence = TypeVar("Evidence")


@dataclass(frozen=True, eq=False)
class Recording(Generic[Evidence]):
    name: str
    make: Callable[..., Awaitable[Evidence]]
    owner: str
    owners: Mapping[str, str]

    async def __call__(self, *arguments: Hashable) -> Evidence:
        """The evidence for these arguments. Its messages join the caller's transcript."""
        context = current()
        with context.clock_stopped():
            made = await context.repetition.recorded(self, arguments)
        source = made.context
        context.transcript.include(source.transcript)
        context.secrets |= source.secrets
        context.stderr_sources += source.stderr_sources
        # The recording's own checks are named after it, so that they never collide with the caller's.
        context.held |= {f"{self.name}:{check}": None for check in source.held}
        if context.id == self.owner:
            context.checks_made += source.checks_made
            context.warning = context.warning or source.warning
        if (failure := source.failure) is not None:
            check = failure.check or ""
            owner = self.owners.get(check.partition(".")[0], self.owner)
            if failure.cause == "check" and context.id != owner:
                raise Skipped("inconclusive", f"the recording {self.name} is unusable: see {owner}")
            raise failure.renamed(f"{self.name}:{check}" if failure.cause == "check" else check)
        if made.skipped is not None:
            raise made.skipped
        return cast(Evidence, made.value)


def recording(
    name: str, *, owner: str, owners: Mapping[str, str] | None = None
) -> Callable[[Callable[..., Awaitable[Evidence]]], Recording[Evidence]]:
    """Declares a recording: `async def make(target, *arguments)`, used as `await make(*arguments)`.

    It runs like a scenario, with a connection and a time limit of its own. If one of its checks fails, the
    scenario `owners[check]`, or else `owner`, fails, and every other user is inconclusive. So each owner
    must itself await the recording. Evidence that can be judged afterwards is best returned unjudged.
    """

    def define(make: Callable[..., Awaitable[Any]]) -> Recording[Evidence]:
        return Recording(name, make, owner, owners or {})

    return define

"""The shapes of results and events. An optional member may be absent, but is never null."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import models_json_schema

from conformance_kit.provider.evidence import brief
from conformance_kit.provider.protocol import BARE, KINDS, Json, kind_of


def _utc(text: str) -> str:
    try:
        if datetime.fromisoformat(text).utcoffset() == timedelta(0):
            return text
    except ValueError:
        pass
    raise ValueError("should be an ISO-8601 time in UTC")


def _without_default(schema: Json) -> None:
    schema.pop("default", None)


def optional(**constraints: Any) -> Any:
    return Field(default=None, json_schema_extra=_without_default, **constraints)


class Shape(BaseModel):
    """Unknown members are allowed (P32), but for a known one under another spelling (P3)."""

    model_config = ConfigDict(strict=True, alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _camel_case(cls, value: object) -> object:
        for key in value if isinstance(value, dict) else ():
            if "_" in key and key in cls.model_fields and to_camel(key) not in value:  # type: ignore[operator]
                raise ValueError(f"{key} should be spelled {to_camel(key)}")
        return value


class Error(Shape):
    code: Any = Field(description="One of the six codes.", json_schema_extra={"type": "string"})
    message: str = optional()


class Agent(Shape):
    id: str
    name: str
    description: str = optional()


class AgentList(Shape):
    agents: list[Agent]


class History(Shape):
    agent_id: str
    events: list[dict[Any, Any]]
    next_before: str = optional()
    truncated: bool = optional()


class Cancelled(Shape):
    cancelled: bool


class Deleted(Shape):
    deleted: bool


class Recap(Shape):
    agent_id: str
    recap: str = optional()
    text: str = optional()
    turn_id: str = optional()


class Text(Shape):
    text: str


class TurnStarted(Shape):
    turn_id: str
    agent_id: str
    at: Annotated[str, AfterValidator(_utc)] = optional()


class ThinkingDelta(Text):
    thinking_id: str = optional()


class ThinkingTitle(Shape):
    title: str = optional()
    text: str = optional()
    thinking_id: str = optional()

    @model_validator(mode="after")
    def _labelled(self) -> Self:
        if not {"title", "text"} & self.model_fields_set:
            raise ValueError("should have a title or a text")
        return self


class ToolStart(Shape):
    tool_id: str
    tool: str
    title: str = optional()
    input: Any = optional()


class ToolEnd(Shape):
    tool_id: str
    tool: str = optional()
    ok: bool = optional()
    output: str = optional()
    text: str = optional()
    summary: str = optional()
    duration_seconds: float = optional(ge=0)


class ContextCompact(Shape):
    text: str = optional()


class RecapEnd(Shape):
    recap: str = optional()
    text: str = optional()


class TurnFailed(Shape):
    error: Error


class TurnInputRequired(Shape):
    prompt: str


RESULTS: dict[str, type[Shape]] = {
    "agent.list": AgentList,
    "agent.history": History,
    "turn.cancel": Cancelled,
    "agent.create": Agent,
    "agent.rename": Agent,
    "agent.delete": Deleted,
    "agent.recap": Recap,
}
EVENTS: dict[str, type[Shape]] = {
    **dict.fromkeys((BARE, "user_message", "text_delta", "done"), Text),
    "turn_started": TurnStarted,
    "thinking_delta": ThinkingDelta,
    "thinking_title": ThinkingTitle,
    "tool_start": ToolStart,
    "tool_end": ToolEnd,
    "context_compact": ContextCompact,
    "recap_end": RecapEnd,
    "turn_failed": TurnFailed,
    "turn_input_required": TurnInputRequired,
}


def flaw_in(shape: type[Shape], value: object) -> str | None:
    try:
        shape.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            return f"{place} is missing"
        message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        message = "should be an object" if first["type"] == "model_type" else message
        return f"{place} {message}, not {brief([first['input']])[1:].removesuffix(']')}" if place else message
    return None


def flaw_in_event(event: Json) -> str | None:
    if not isinstance(event.get("kind", ""), str):
        return "kind should be a string"
    shape = EVENTS.get(kind_of(event))
    return flaw_in(shape, event) if shape else None


def schema() -> Json:
    """A JSON Schema that an event meets. Its `$defs` also hold each method's result."""
    mode: Literal["validation"] = "validation"
    shapes = dict.fromkeys([*EVENTS.values(), *RESULTS.values()])
    refs, document = models_json_schema([(shape, mode) for shape in shapes])

    def condition(kind: str) -> Json:
        if kind == BARE:
            return {"not": {"required": ["kind"]}}
        return {"required": ["kind"], "properties": {"kind": {"const": kind}}}

    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A machine provider's event",
        "type": "object",
        "properties": {"kind": {"type": "string", "examples": sorted(KINDS - {BARE})}},
        "allOf": [{"if": condition(kind), "then": refs[shape, mode]} for kind, shape in EVENTS.items()],
        **document,
    }

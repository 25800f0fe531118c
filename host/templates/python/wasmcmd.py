"""The plugin interface. `wasmcmd plugin build` writes this file again if it is missing."""

import enum
import json
from dataclasses import dataclass, field
from typing import Any, Literal

from wit_world.imports import context  # type: ignore[import-not-found]

Action = Literal["abstain", "keep", "save", "update", "replace", "delete-then-create", "refuse"]


class Hidden(enum.Enum):
    SECRET = "secret"
    """The plugin was not allowed `secrets`."""
    UNKNOWN = "unknown"
    """Not known until the deployment runs: answer for the worst case."""


@dataclass
class Snapshot:
    inputs: dict[str, Any]
    outputs: dict[str, Any]


@dataclass
class Change:
    """A side is None where it is absent, and an asset is its SHA-256."""

    path: str
    before: Any
    after: Any


@dataclass
class Plan:
    action: Action
    reason: str = ""
    paths: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Subject:
    kind: str
    name: str
    project: str
    stack: str


class PluginError(Exception):
    """Fails the diff with its message alone. Any other exception shows its traceback."""


def _side(value: Any) -> Any:
    if value is None:
        return None
    kind = type(value).__name__.removeprefix("Value_").lower()
    if kind in ("secret", "unknown"):
        return Hidden(kind)
    return json.loads(value.value) if kind == "json" else value.value


def changes() -> list[Change]:
    return [Change(each.path, _side(each.before), _side(each.after)) for each in context.changes()]


def settings() -> dict[str, Any]:
    return dict(json.loads(context.settings()))


def proposed() -> str | None:
    """For a provider's or a policy's decider, the verdict so far."""
    action = context.proposed()
    return None if action is None else str(action.name).lower().replace("_", "-")


def target() -> Subject:
    subject = context.target()
    return Subject(subject.kind, subject.name, subject.project, subject.stack)


def log(message: str) -> None:
    context.log(message)

"""Exports `plugin.diff`. `wasmcmd plugin build` writes this file again if it is missing."""

import json
import traceback
from typing import Any

import plugin
import wasmcmd
import wit_world  # type: ignore[import-not-found]
from componentize_py_types import Err  # type: ignore[import-not-found]
from wit_world.imports import types  # type: ignore[import-not-found]


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def diff(self, old: Any, new: Any) -> Any:
        sides = [wasmcmd.Snapshot(json.loads(each.inputs), json.loads(each.outputs)) for each in (old, new)]
        try:
            plan = plugin.diff(*sides)
            action = types.Action[plan.action.upper().replace("-", "_")]
            variables = [(name, str(value)) for name, value in plan.variables.items()]
        except wasmcmd.PluginError as error:
            raise Err(str(error)) from error
        except Exception as error:
            raise Err(traceback.format_exc().rstrip()) from error
        return types.Plan(action, plan.reason, plan.paths, plan.commands, variables)

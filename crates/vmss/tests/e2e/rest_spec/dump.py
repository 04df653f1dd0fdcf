"""Prints the Compute REST specification, as azure-mgmt-compute ships it. It must be of the API version given."""

import inspect
import json
import re
import sys
from typing import Any

from azure.mgmt.compute import models, operations

assert f'"{sys.argv[1]}"' in inspect.getsource(
    operations.VirtualMachineScaleSetsOperations.get
)


def members(model: Any) -> dict[str, Any]:
    """Each member by its wire name. The SDK flattens `properties`, so that is put back."""
    found: dict[str, Any] = {}
    for attribute, wire in model._attribute_map.items():
        pattern = rf":vartype {attribute}:\s+(?:list\[)?str or\s+~[\w.]+\.(\w+)"
        enum = re.search(pattern, model.__doc__ or "")
        rules = getattr(model, "_validation", {}).get(attribute, {})
        *outer, name = wire["key"].split(".")
        holder = found
        for part in outer:
            holder = holder.setdefault(part, {"members": {}})["members"]
        holder[name] = {
            "type": wire["type"],
            "read_only": rules.get("readonly", False),
            "values": [item.value for item in getattr(models, enum[1])] if enum else [],
        }
    return found


classes = {name: getattr(models, name) for name in models.__all__}
json.dump(
    {
        name: {"members": members(model)}
        for name, model in classes.items()
        if hasattr(model, "_attribute_map")
    },
    sys.stdout,
)

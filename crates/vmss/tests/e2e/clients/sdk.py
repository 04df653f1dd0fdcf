"""Takes a scale set through its life with the unmodified Python SDK, and prints what it saw as JSON."""

import json
import os
from pathlib import Path

from azure.core.exceptions import HttpResponseError
from azure.identity import EnvironmentCredential
from azure.mgmt.compute import ComputeManagementClient, models

url = os.environ["AZURE_AUTHORITY_HOST"]
client = ComputeManagementClient(
    EnvironmentCredential(disable_instance_discovery=True),
    os.environ["AZURE_SUBSCRIPTION_ID"],
    base_url=url,
    credential_scopes=[f"{url}/.default"],
)
sets = client.virtual_machine_scale_sets
instances = client.virtual_machine_scale_set_vms
upgrades = client.virtual_machine_scale_set_rolling_upgrades
seen: dict[str, object] = {}


def current() -> list[bool]:
    return [vm.latest_model_applied for vm in instances.list("test", "sdk")]


model = models.VirtualMachineScaleSet.deserialize(
    json.loads(Path("scale_set.json").read_text())
)
created = sets.begin_create_or_update("test", "sdk", model).result()
seen["created"] = created.provisioning_state
seen["password"] = created.virtual_machine_profile.os_profile.admin_password
seen["listed"] = sorted(found.name for found in sets.list_all())

change = models.VirtualMachineScaleSetUpdate(sku=models.Sku(name="Standard_D4s_v5"))
seen["size"] = sets.begin_update("test", "sdk", change).result().sku.name
seen["after_update"] = current()

first = models.VirtualMachineScaleSetVMInstanceRequiredIDs(instance_ids=["0"])
sets.begin_update_instances("test", "sdk", first).result()
seen["after_upgrade"] = current()
view = instances.get_instance_view("test", "sdk", "0")
seen["health"] = view.vm_health.status.code

upgrades.begin_start_os_upgrade("test", "sdk").result()
seen["rollout"] = upgrades.get_latest("test", "sdk").running_status.code

sets.begin_delete("test", "sdk").result()
try:
    sets.get("test", "sdk")
except HttpResponseError as error:
    seen["after_delete"] = error.status_code

print(json.dumps(seen))

"""Does with sushy what Ironic does to boot an ISO, or undoes it, and prints what the BMC then reports."""

import json
import sys
import time

import sushy
from sushy.resources.system.system import System


def await_power(system: System, state: sushy.PowerState) -> None:
    deadline = time.monotonic() + 120
    while system.power_state != state:
        if time.monotonic() > deadline:
            raise SystemExit(f"the BMC never reported {state}")
        time.sleep(0.1)
        system.refresh()


def main() -> None:
    address, password, *image = sys.argv[1:]
    root = sushy.Sushy(f"{address}/redfish/v1", username="admin", password=password)
    system = root.get_system(root.get_system_collection().members_identities[0])
    trays = system.managers[0].virtual_media.get_members()
    tray = next(tray for tray in trays if sushy.VirtualMediaType.CD in tray.media_types)
    if image:
        tray.insert_media(image[0])
        system.set_system_boot_options(sushy.BootSource.CD, enabled=sushy.BootSourceOverrideEnabled.CONTINUOUS)
        system.reset_system(sushy.ResetType.ON)
        await_power(system, sushy.PowerState.ON)
    else:
        system.reset_system(sushy.ResetType.FORCE_OFF)
        await_power(system, sushy.PowerState.OFF)
        tray.eject_media()
    tray.refresh()
    print(json.dumps({"inserted": tray.inserted, "target": system.boot.target.value}))


if __name__ == "__main__":
    main()

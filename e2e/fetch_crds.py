"""Downloads the pinned CRDs into a folder, one YAML file each. Arguments: the list of pins, the folder, a base URL."""

import hashlib
import shutil
import sys
import tempfile
import urllib.request
from functools import cache
from pathlib import Path

import yaml

# KubeVirt publishes only the schemas of these kinds, and its operator builds their CRDs at run time.
KUBEVIRT_KINDS: dict[str, tuple[str, list[str], dict[str, object]]] = {
    "virtualmachine": ("VirtualMachine", ["vm", "vms"], {"status": {}}),
    "virtualmachineinstance": ("VirtualMachineInstance", ["vmi", "vmis"], {}),
}


@cache
def download(url: str) -> str:
    try:
        with urllib.request.urlopen(url, timeout=60) as answer:
            return str(answer.read().decode())
    except OSError as error:
        sys.exit(f"cannot download {url}: {error}; give ci/fetch-crds a mirror, or set BOOTPROOF_TEST_CRDS")


def entry_of_go_map(source: str, key: str) -> str:
    """The raw string of one key. Go interrupts such a string wherever its text has a backtick."""
    rest = source.replace('` + "`" + `', "\0").partition(f'\t"{key}": `')[2]
    return rest.partition("`")[0].replace("\0", "`")


def kubevirt_crd(singular: str, schema: str) -> str:
    kind, short_names, subresources = KUBEVIRT_KINDS[singular]
    names = {"kind": kind, "singular": singular, "plural": f"{singular}s", "shortNames": short_names}
    version = {"name": "v1", "served": True, "storage": True, "subresources": subresources}
    versions = [{**version, "schema": yaml.safe_load(schema)}]
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.kubevirt.io"},
        "spec": {"group": "kubevirt.io", "scope": "Namespaced", "names": names, "versions": versions},
    }
    return str(yaml.safe_dump(crd))


def save(url: str, key: str, folder: Path) -> None:
    """Saves the CRD under its own name."""
    text = entry_of_go_map(download(url), key) if key else download(url)
    if key in KUBEVIRT_KINDS and text:
        text = kubevirt_crd(key, text)
    try:
        (crd,) = filter(None, yaml.safe_load_all(text))
        name = f"{crd['spec']['names']['plural']}.{crd['spec']['group']}"
    except (yaml.YAMLError, ValueError, KeyError, TypeError):
        sys.exit(f"{url} {key} is not one CRD: correct the list of pins, or the mirror")
    (folder / f"{name}.yaml").write_text(text, encoding="utf-8")


def main(pins: Path, folder: Path, base: str) -> None:
    text = pins.read_text(encoding="utf-8-sig")
    stamp = folder / hashlib.sha256(text.encode()).hexdigest()
    if stamp.exists():
        return
    # The old folder stays until the new one is whole.
    with tempfile.TemporaryDirectory(dir=folder.parent) as new:
        repository = ""
        for line in text.splitlines():
            if line.startswith(" "):
                path, _, key = line.strip().partition(" ")
                save(f"{base.rstrip('/')}/{repository}/{path}", key, Path(new))
            elif not line.startswith("#"):
                repository = "/".join(line.split())
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(new, folder)
    stamp.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])

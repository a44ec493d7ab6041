"""Validates a run's folder and the example configs against the schemas in reports/."""

import json
import sys
from pathlib import Path
from typing import Any

import jsonschema
import yaml

ROOT = Path(__file__).parent.parent


def validate(name: str, documents: list[Any], wrong: Any) -> None:
    schema = json.loads((ROOT / "reports" / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert documents and not validator.is_valid(wrong), name
    for document in documents:
        validator.validate(document)


def main(folder: Path) -> None:
    run = json.loads((folder / "run.json").read_text())
    validate("run", [run], run | {"verdict": "fine"})
    events = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    validate("events", events, {"seq": 0, "at": 0, "type": "console"})
    configs = (ROOT / "fixtures/configs").glob("*.yaml")
    validate("config", [yaml.safe_load(path.read_text()) for path in configs], {"hots": []})


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Reads a statement with in-toto's own types, which refuse an unknown field, and hashes its subjects again."""

import hashlib
import sys
from pathlib import Path

from google.protobuf import json_format
from in_toto_attestation.predicates.test_result.v0.test_result_pb2 import TestResult
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
from in_toto_attestation.v1.statement import Statement


def main(path: Path, folder: Path) -> None:
    statement = json_format.Parse(path.read_text(), statement_pb2.Statement())
    Statement.copy_from_pb(statement).validate()
    assert statement.predicate_type == "https://in-toto.io/attestation/test-result/v0.1"
    result = json_format.ParseDict(json_format.MessageToDict(statement.predicate), TestResult())
    assert result.result in ["PASSED", "WARNED", "FAILED"]
    assert result.configuration
    for descriptor in result.configuration:
        ResourceDescriptor.copy_from_pb(descriptor).validate()
        assert len(descriptor.digest["sha256"]) == 64, descriptor

    files = [file for file in folder.rglob("*") if file.is_file()]
    digests = {str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert {subject.name: subject.digest["sha256"] for subject in statement.subject} == digests


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

#!/usr/bin/env bash
set -euo pipefail

printf '%s\n' "${BOOTPROOF_SETTINGS:-format: 1}" >"$SHARED_DIR/bootproof.yaml"

# Without exec, SIGTERM would stop at this shell.
exec bootproof up --config "$SHARED_DIR/bootproof.yaml"

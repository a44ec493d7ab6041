#!/usr/bin/env bash
set -euo pipefail

# Without exec, SIGTERM would stop at this shell.
exec bootproof run --config "$SHARED_DIR/bootproof.yaml" --deadline "${BOOTPROOF_DEADLINE:-150m}"

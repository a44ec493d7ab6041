#!/usr/bin/env bash
set -euo pipefail

# Without exec, SIGTERM would stop at this shell.
exec bootproof down

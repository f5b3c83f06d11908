# shellcheck shell=bash
# The linter for shell scripts.
conda_forge shellcheck=0.11.0

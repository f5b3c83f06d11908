# shellcheck shell=bash
# The linter for GitHub workflows.
conda_forge actionlint=1.7.12

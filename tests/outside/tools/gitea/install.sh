# shellcheck shell=bash
# A real forge, for pull requests and issues.
conda_forge gitea=1.25.5

# shellcheck shell=bash
# The Python package manager.
conda_forge uv=0.12.21

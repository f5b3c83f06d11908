# shellcheck shell=bash
# One virtual environment for the Python linters, pytest, and what our own scripts import.
python3 -m venv .
bin/pip install --quiet --requirement "${recipe:?}/requirements.txt"

# shellcheck shell=bash
# Keeps what the real model writes away from the machine.
conda_forge bubblewrap=0.11.1

# shellcheck shell=bash
# A real terminal for the live view.
conda_forge tmux=3.6a

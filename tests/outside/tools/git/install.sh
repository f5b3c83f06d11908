# shellcheck shell=bash
# A git that knows every storage format, and Git LFS.
conda_forge git=2.56.0 git-lfs=3.7.1

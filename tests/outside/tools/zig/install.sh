# shellcheck shell=bash
# The C cross-compiler that .ci/check-macos needs.
python3 -m venv .
bin/pip install --quiet ziglang==0.17.1 cargo-zigbuild==0.24.1

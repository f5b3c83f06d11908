# shellcheck shell=bash
# Opens the report's page.
command -v chromium >/dev/null || debian_packages chromium
mkdir bin
ln -s "$(command -v chromium)" bin/chromium

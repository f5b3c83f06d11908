# shellcheck shell=bash
# Opens the report's page. Debian's package is installed only if there is no chromium on PATH.
if ! command -v chromium >/dev/null; then
    as_root=()
    [[ $EUID == 0 ]] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends chromium
fi
mkdir bin
ln -s "$(command -v chromium)" bin/chromium

# shellcheck shell=bash
# The Node package manager.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm install --global --prefix "$PWD" --silent pnpm@12.30.1

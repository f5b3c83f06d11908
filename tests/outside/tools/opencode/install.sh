# shellcheck shell=bash
# opencode, from its maker.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm install --global --prefix "$PWD" --silent opencode-ai@1.19.5

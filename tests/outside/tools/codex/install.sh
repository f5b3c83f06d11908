# shellcheck shell=bash
# Codex, from its maker.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm install --global --prefix "$PWD" --silent @openai/codex@0.177.3

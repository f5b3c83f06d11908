# shellcheck shell=bash
# Claude Code, from its maker.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm install --global --prefix "$PWD" --silent @anthropic-ai/claude-code@2.1.358

# shellcheck shell=bash
# The reference server of the Model Context Protocol, from its maintainers.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm install --global --prefix "$PWD" --silent --ignore-scripts \
    @modelcontextprotocol/server-everything@2026.8.31

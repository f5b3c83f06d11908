# shellcheck shell=bash
# Both Yarns, which share only their name.
need node
export PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH
npm install --global --prefix "$PWD/classic" --silent --ignore-scripts yarn@1.22.22
npm install --global --prefix "$PWD/berry" --silent --ignore-scripts @yarnpkg/cli-dist@4.18.1

# shellcheck shell=bash
# GitHub's published description of its API, as api.json, and a validator for it.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm pack --silent @octokit/openapi@24.0.0 >/dev/null
tar -xzOf octokit-openapi-*.tgz package/generated/api.github.com.json >api.json
rm octokit-openapi-*.tgz
python3 -m venv .
bin/pip install --quiet openapi-schema-validator==0.6.3

# shellcheck shell=bash
# A Node project with its test suite, as its authors published it.
need node
PATH=$PLEACH_TEST_TOOLS/node/bin:$PATH npm pack --silent concat-map@0.0.1 >/dev/null
mv concat-map-*.tgz source.tar.gz
sha256sum --check --quiet <<<'35902dd620cf0058c49ea614120f18a889d984269a90381b7622e79c2cfe4261  source.tar.gz'

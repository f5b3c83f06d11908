# shellcheck shell=bash
# A real project with a real test suite, as its authors published it.
need python
"$PLEACH_TEST_TOOLS/python/bin/pip" download --quiet --no-deps --no-binary toolz --requirement <(
    echo 'toolz==1.0.0 --hash=sha256:2c86e3d9a04798ac556793bced838816296a2f085017664e4995cb40a1047a02'
)
mv toolz-*.tar.gz source.tar.gz

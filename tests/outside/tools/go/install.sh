# shellcheck shell=bash
# The Go toolchain, and a build cache that spares each test a minute of compiling its library.
conda_forge go-nocgo=1.26.3
GOCACHE=$PWD/warm-cache GOTOOLCHAIN=local CGO_ENABLED=0 bin/go vet testing/internal/testdeps
GOCACHE=$PWD/warm-cache GOTOOLCHAIN=local CGO_ENABLED=0 bin/go build testing/internal/testdeps

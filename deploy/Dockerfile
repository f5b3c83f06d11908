# The image of a remote worker. From the top of pleach's source:
#
#   docker build -f deploy/Dockerfile --build-arg BASE=node:24-bookworm -t REGISTRY/pleach-worker .
#
# BASE is any Debian or Ubuntu image that can build and test your project.
ARG BASE=rust:1.95-bookworm

FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source --root /out

FROM ${BASE}
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home worker
COPY --from=build /out/bin/pleach /usr/local/bin/pleach
# Kubernetes can tell that a user is not root only from a number.
USER 10001
ENV HOME=/home/worker

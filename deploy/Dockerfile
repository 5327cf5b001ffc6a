# One image for every role. From the project's root:
#   docker build --file deploy/Dockerfile --tag tokenfleet:0.2.0 .
FROM node:24.21.0-bookworm-slim

# For kernel timestamps over TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/*

# Filled here and only read later, so a container starts offline and on a read-only file system.
ENV DENO_DIR=/opt/deno-cache

RUN --mount=type=bind,target=/source \
    npm install --global --install-links --no-audit --no-fund /source \
    && npm cache clean --force \
    && for role in coordinator agent simulator; do tokenfleet "$role" --help >/dev/null || exit; done \
    && install --directory --owner=1000 --group=1000 /work

# The base image's `node` user, by number so that Kubernetes can tell it is not root.
USER 1000:1000
WORKDIR /work
ENTRYPOINT ["tokenfleet"]
CMD ["--help"]

FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir 'uv>=0.13,<0.14'
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/gofer UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
# Dependencies first, so that a change to Gofer alone reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra otel --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --extra otel --no-editable

FROM node:24-bookworm-slim AS node

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap git git-lfs libseccomp2 openssh-client tini \
    && rm -rf /var/lib/apt/lists/*

# These are the toolchains for the repositories' tests.
COPY --from=build /usr/local/bin/uv /usr/local/bin/uvx /usr/local/bin/
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/include/node /usr/local/include/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN cd /usr/local/bin \
    && ln -s ../lib/node_modules/npm/bin/npm-cli.js npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js npx \
    && ln -s ../lib/node_modules/corepack/dist/corepack.js corepack \
    && corepack enable
# Add further toolchains here.

RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home gofer \
    && install -d -o gofer -g gofer -m 700 /data /data/home /data/workspace
COPY --from=build /opt/gofer /opt/gofer
# With /opt/gofer/bin on the PATH, a repository's `python3` would be Gofer's own.
RUN ln -s /opt/gofer/bin/gofer /usr/local/bin/gofer
ENV GOFER_HOME=/data/home GOFER_WORKSPACE=/data/workspace
USER 10001:10001
WORKDIR /data
VOLUME /data
HEALTHCHECK --interval=30s --timeout=15s --start-period=90s CMD ["gofer", "health"]
# tini reaps what git and shell commands leave behind.
ENTRYPOINT ["tini", "--", "gofer"]
CMD ["run"]

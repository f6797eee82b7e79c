FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir 'uv>=0.13,<0.14'
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/gofer UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
# Dependencies first, so that a change to Gofer alone reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra otel --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --extra otel --no-editable

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home gofer \
    && install -d -o gofer -g gofer -m 700 /data /data/home /data/workspace
COPY --from=build /opt/gofer /opt/gofer
ENV PATH=/opt/gofer/bin:$PATH GOFER_HOME=/data/home GOFER_WORKSPACE=/data/workspace
USER 10001:10001
WORKDIR /data
VOLUME /data
HEALTHCHECK --interval=30s --timeout=15s --start-period=90s CMD ["gofer", "health"]
# tini reaps what git and shell commands leave behind.
ENTRYPOINT ["tini", "--", "gofer"]
CMD ["run"]

# Build from the repository's root: docker build --file infra/Dockerfile --target hub|worker|edge .
ARG PYTHON=python:3.11-slim-bookworm

FROM ${PYTHON} AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /dist /source

FROM ${PYTHON} AS base
# Give it the owner of the folders that are mounted.
ARG UID=1000
RUN useradd --uid ${UID} --create-home helmetloop \
    && install --directory --owner helmetloop --mode 700 /var/lib/helmetloop
ENV PATH=/opt/helmetloop/bin:${PATH}
WORKDIR /var/lib/helmetloop
ENTRYPOINT ["helmetloop"]

FROM base AS edge
RUN --mount=from=wheel,source=/dist,target=/dist --mount=source=infra,target=/infra \
    sh /infra/install-edge.sh /dist/*.whl
USER helmetloop
CMD ["edge", "run", "--state", "/var/lib/helmetloop"]

FROM base AS full
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=wheel,source=/dist,target=/dist --mount=source=constraints.txt,target=/constraints.txt \
    python -m venv /opt/helmetloop \
    && /opt/helmetloop/bin/pip install --no-cache-dir --constraint /constraints.txt /dist/*.whl
USER helmetloop

FROM full AS worker
CMD ["worker", "--training"]

FROM full AS hub
CMD ["up", "--foreground"]

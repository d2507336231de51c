# The server and its workers. Build it from the repository's root.
ARG BASE=python:3.15-slim
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY lightsage /source/lightsage
COPY sandbox /source/sandbox
RUN pip install --no-cache-dir -c /source/constraints.txt '/source[studio,postgres,kubernetes]' && rm -rf /source
ENV LIGHTSAGE_HOME=/tmp/lightsage
ENTRYPOINT ["lightsage"]

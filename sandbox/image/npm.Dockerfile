# Where agents and Node are fetched. No attempt runs in it.
ARG BASE
FROM ${BASE}
RUN command -v npm || { apt-get update && apt-get install -y --no-install-recommends npm; }

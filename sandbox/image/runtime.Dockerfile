# The supervisor's Python. It is copied from here into every image that attempts run in.
ARG BASE
FROM ${BASE}
USER root
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3
COPY runtime.sh /tmp/
RUN sh /tmp/runtime.sh

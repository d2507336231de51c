# The default image: what a developer's machine has, and a user who may use sudo.
ARG NODE
ARG BASE
FROM ${NODE} AS node

FROM ${BASE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential ca-certificates curl file git jq less libatomic1 openssh-client procps \
    python-is-python3 python3 python3-dev python3-pip python3-venv sudo unzip xz-utils \
 && rm -rf /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED
# /usr/local is the user's, so `npm install -g` and `curl | sh` installers need no sudo.
RUN useradd --create-home --shell /bin/bash --uid 1000 agent \
 && echo 'agent ALL=(ALL) NOPASSWD:ALL' > /etc/sudoers.d/agent \
 && echo 'Defaults !fqdn, !env_reset, !secure_path, always_set_home' >> /etc/sudoers.d/agent \
 && install -d -o agent -g agent /workspace /usr/local/lib/node_modules \
 && chown -R agent:agent /usr/local \
 && git config --system user.name agent \
 && git config --system user.email agent@localhost \
 && git config --system init.defaultBranch main
COPY --from=node --chown=1000:1000 /packages/0/bin /usr/local/bin
COPY --from=node --chown=1000:1000 /packages/0/include /usr/local/include
COPY --from=node --chown=1000:1000 /packages/1 /usr/local/lib/node_modules/npm
USER agent
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
 && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
 && npm --version
ENV LANG=C.UTF-8 NPM_CONFIG_UPDATE_NOTIFIER=false
WORKDIR /workspace

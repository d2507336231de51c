# Unpacks each npm package named in $PACKAGES into /packages/0, /packages/1 and so on.
set -eu
export npm_config_cache=/tmp/fetch/cache
number=0
for package in $PACKAGES; do
    rm -rf /tmp/fetch
    mkdir -p /tmp/fetch "/packages/$number"
    cd /tmp/fetch
    npm pack --loglevel=error --ignore-scripts --no-update-notifier "$package"
    tar -xzf ./*.tgz --strip-components=1 --no-same-owner -C "/packages/$number"
    number=$((number + 1))
done
chmod -R a+rX,go-w /packages
cd /
# The cache and its logs hold the registry's address.
rm -rf /tmp/fetch

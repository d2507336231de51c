# Adds Homebrew at its standard prefix, where its prebuilt bottles work. Runs as root.
set -eu
command -v brew >/dev/null && exit 0
for tool in bash cc curl file git ps; do
    if ! command -v "$tool" >/dev/null; then
        apt-get update
        apt-get install -y --no-install-recommends \
            bash build-essential ca-certificates curl file git procps
        break
    fi
done
owner=$(stat -c %u:%g /workspace)
prefix=/home/linuxbrew/.linuxbrew
official=https://github.com/Homebrew/brew
rm -rf "$prefix"
git clone --quiet "${HOMEBREW_BREW_GIT_REMOTE:-$official}" "$prefix/Homebrew"
# A mirror's address may hold a password, and git writes it to its config and logs.
git -C "$prefix/Homebrew" remote set-url origin "$official"
rm -rf "$prefix/Homebrew/.git/logs"
cd "$prefix"
mkdir -p bin etc include lib opt sbin share var/homebrew/linked Cellar Caskroom
ln -s ../Homebrew/bin/brew bin/brew
chown -R "$owner" /home/linuxbrew

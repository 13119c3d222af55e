#!/usr/bin/env bash
# Installs Debian 13's Bochs 3.0 on an older Debian, with libraries of its own: tools/install_bochs.sh [PREFIX]
#
# The tests execute AVX-512 code in it. Debian 12 has Bochs 2.7, which gets some conversions wrong.
set -euo pipefail
prefix=$(realpath -m "${1:-/usr/local}")
root=$prefix/lib/bochs-3 state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT

# Apt is told of an empty system, so it fetches every dependency and changes nothing here.
mkdir -p "$state"/{lists,archives}/partial "$root" "$prefix/bin"
touch "$state/status"
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$state/sources.list"
apt=(
    apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=- -o Dir::Cache="$state"
    -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o APT::Sandbox::User="$(id -un)"
)
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends bochs bochs-term
for package in "$state"/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done

libraries=$root/usr/lib/x86_64-linux-gnu
cat >"$prefix/bin/bochs" <<WRAPPER
#!/bin/sh
export LTDL_LIBRARY_PATH="$libraries/bochs/plugins"
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/bochs-bin" -q "\$@"
WRAPPER
chmod +x "$prefix/bin/bochs"

#!/bin/bash
# Unpacks Bochs 3 and what it boots into a folder. It is the one emulator in Debian that runs AVX-512 and AVX-VNNI,
# and only from Debian 13 on, so apt gets a state of its own here and the system stays as it is.
set -euo pipefail

folder=$(realpath --canonicalize-missing "${1:?usage: $0 FOLDER}")
state=$(mktemp --directory)
trap 'rm -rf "$state"' EXIT
mkdir -p "$folder" "$state"/{lists,archives}/partial

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > "$state/sources.list"
touch "$state/status"
cat > "$state/apt.conf" << END
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$state/lists";
Dir::State::Status "$state/status";
Dir::Cache "$state";
APT::Sandbox::User "$(id --user --name)";
END
newer_apt() { apt-get --config-file "$state/apt.conf" -qq --yes "$@"; }

newer_apt update
newer_apt install --download-only --no-install-recommends bochs bochs-term bochsbios vgabios
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2; exit }')
(cd "$state/archives" && apt-get -qq -o APT::Sandbox::User="$(id --user --name)" download "$kernel" busybox-static isolinux syslinux-common)
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done

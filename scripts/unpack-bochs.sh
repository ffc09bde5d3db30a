#!/bin/bash
# Unpacks Bochs 3 and what it boots into a folder. It is the one emulator in Debian that runs AVX-512 and AVX-VNNI,
# and only from Debian 13 on.
set -euo pipefail
source "$(dirname "$0")/private-apt.sh"

folder=$(realpath --canonicalize-missing "${1:?usage: $0 FOLDER}")
state=$(mktemp --directory)
trap 'rm -rf "$state"' EXIT
mkdir -p "$folder"

start_private_apt "$state" amd64 trixie
private_apt install --download-only --no-install-recommends bochs bochs-term bochsbios vgabios
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2; exit }')
(cd "$state/archives" && apt-get -qq -o APT::Sandbox::User="$(id --user --name)" download "$kernel" busybox-static isolinux syslinux-common)
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done

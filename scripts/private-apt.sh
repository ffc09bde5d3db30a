# Source this for an apt with a state of its own, which downloads from any Debian suite and leaves the system
# as it is. It uses the system's mirrors.

# start_private_apt FOLDER ARCHITECTURE SUITE...
start_private_apt() {
  private_apt_state=$1
  local architecture=$2 suite label mirror
  shift 2
  mkdir -p "$private_apt_state"/{lists,archives}/partial
  touch "$private_apt_state/status"
  for suite in "$@"; do
    [[ $suite == *-security ]] && label=Debian-Security || label=Debian
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: $label" | sed -n 1p)
    : "${mirror:?apt knows no mirror of $label; add one to its sources, and run apt-get update}"
    printf "%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main\n" deb deb-src
  done > "$private_apt_state/sources.list"
  cat > "$private_apt_state/apt.conf" << END
Dir::Etc::SourceList "$private_apt_state/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$private_apt_state/lists";
Dir::State::Status "$private_apt_state/status";
Dir::Cache "$private_apt_state";
APT::Architecture "$architecture";
APT::Sandbox::User "$(id --user --name)";
END
  private_apt update
}

private_apt() { apt-get --config-file "$private_apt_state/apt.conf" -qq --yes "$@"; }

# shellcheck shell=bash
# Programs from the system's packages. Sourced by the scripts beside it.

# install_packages PACKAGE...
# Installs Debian packages. Fails, saying what to install, where that would take a password.
install_packages() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! sudo -n true 2>/dev/null; }; then
        echo "cannot install these packages, by Debian's names: $*" >&2
        return 1
    fi
    ((EUID == 0)) || apt=(sudo -n "${apt[@]}")
    echo "Installing $*" >&2
    "${apt[@]}" update >&2 && "${apt[@]}" install --yes --no-install-recommends "$@" >&2
}

# need_program PROGRAM PACKAGE...
# Installs the packages unless the program is on PATH.
need_program() {
    command -v "$1" >/dev/null || install_packages "${@:2}"
}

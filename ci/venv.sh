# shellcheck shell=bash
# Python virtualenvs in the user's cache directory. Sourced by ci/test and bench/run.

kiri_cache="${XDG_CACHE_HOME:-$HOME/.cache}/kiri"

# use_venv REQUIREMENTS_FILE...
# Puts a virtualenv holding those requirements first on PATH, making it if need be.
use_venv() {
    local key venv file arguments=()
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "error: python3 must be Python 3.11 or later" >&2
        return 1
    fi
    # Named by content, so that checkouts with different pins do not disturb each other.
    key=$({ python3 -VV; cat "$@"; } | cksum | cut -d' ' -f1)
    venv="$kiri_cache/venv-$key"
    # The marker is written last, so an interrupted install is done again.
    if [[ ! -e $venv/complete || ! -x $venv/bin/python ]]; then
        echo "Installing Python packages in $venv" >&2
        for file in "$@"; do
            arguments+=(--requirement "$file")
        done
        python3 -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "${arguments[@]}"
        touch "$venv/complete"
    fi
    export PATH="$venv/bin:$PATH"
}

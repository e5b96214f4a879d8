# shellcheck shell=bash
# Shared by the scripts in this folder, which source it. It moves to the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ $EUID -eq 0 ]]; then
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
fi

heading() { printf '\n== %s\n' "$*"; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian, so make sure that you have the equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    [[ $EUID -eq 0 ]] || as_root=(sudo)
    heading "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs what the build needs, and any packages named, and sets up build/.
configure() {
    need_packages g++ meson ninja-build pkg-config openmpi-bin libopenmpi-dev libboost-dev \
        libboost-context-dev libboost-mpi-dev libboost-test-dev libhdf5-openmpi-dev libhwloc-dev \
        libhwy-dev libtomlplusplus-dev nlohmann-json3-dev libcli11-dev libfmt-dev liblzf-dev \
        libpng-dev libturbojpeg0-dev libzip-dev libutf8proc-dev zlib1g-dev "$@"
    [[ -f build/build.ninja ]] || meson setup build
}

# Installs NVIDIA's own PyPI packages into build/nvidia, unless the named program is on PATH.
need_nvidia() {
    local folder=$PWD/build/nvidia
    PATH+=:/usr/local/cuda/bin:$folder/nvidia/cu13/bin
    ! command -v "$1" >/dev/null || return 0
    need_packages python3-pip
    heading "Installing $1 into build/nvidia"
    /usr/bin/python3 -m pip install --quiet --no-warn-script-location --root-user-action ignore \
        --target "$folder.new" "${@:2}"
    mkdir -p "$folder" && cp -rl "$folder.new"/. "$folder" && rm -r "$folder.new"
    ln -sfn lib "$folder/nvidia/cu13/lib64"  # where nvcc looks
}

# Reads one compiler command a line, and runs them side by side.
run_in_parallel() { xargs -d '\n' -P "$(nproc)" -n 1 sh -c; }

# Builds the named targets, or all of them.
build() {
    heading "Building into build/"
    ninja -C build -j "$(nproc)" "$@"
}

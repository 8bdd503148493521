# shellcheck shell=bash
# What the scripts share. They source it from the root of the checkout.

library_packages=(gcc libc6-dev make cmake pkg-config libzmq3-dev libmsgpack-dev libdnnl-dev
    libsodium-dev libjansson-dev libcurl4-openssl-dev zlib1g-dev libdeflate-dev libmicrohttpd-dev
    dataset-fashion-mnist)
# shellcheck disable=SC2034
word2vec_packages=(dict-gcide wordnet-base)

is_installed() {
    # By what packages provide too, since some of these are only old names on later systems.
    dpkg-query -W -f '${db:Status-Status} ,${Package},${Provides},\n' | sed 's/ ([^)]*)//g; s/, /,/g' |
        grep "^installed .*,$1," >/dev/null
}

install_packages() {
    if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
        # Nothing can be checked here but the build itself.
        [ -z "${GRADWIRE_SKIP_PACKAGES:-}" ] || return 0
        echo "This is not Debian or Ubuntu. Install what these packages hold:" >&2
        printf '  %s\n' "$@" >&2
        echo "and run this again with GRADWIRE_SKIP_PACKAGES=1." >&2
        exit 1
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] && [ -z "${GRADWIRE_SKIP_PACKAGES:-}" ] || return 0
    echo "Installing the missing packages: ${missing[*]}"
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    if [ ${#as_root[@]} -gt 0 ] && ! { command -v sudo >/dev/null && sudo true; }; then
        echo "That needs root. Have this run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    # One unreachable source need not be one that these come from.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_services FOLDER: a Python with the packages that read our files, Prometheus's checker as
# $PROMTOOL, and SeaweedFS as $WEED.
install_services() {
    local modules=(numpy safetensors tensorboard prometheus_client selenium)
    if ! "$1/python/bin/python" -c "import $(IFS=, && echo "${modules[*]}")" 2>/dev/null; then
        /usr/bin/python3 -m venv "$1/python"
        "$1/python/bin/pip" install --quiet "${modules[@]}"
    fi
    export PROMTOOL="${PROMTOOL:-$(command -v promtool || echo "$1/prometheus/usr/bin/promtool")}"
    if [ ! -x "$PROMTOOL" ]; then
        # Unpacked and not installed, which would start a server.
        (cd "$1" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb prometheus &&
            rm prometheus_*.deb)
    fi
    export WEED="${WEED:-$1/seaweedfs/bin/weed}"
    [ ! -x "$WEED" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "These tests need SeaweedFS. Install micromamba, or set WEED to the program." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$1/seaweedfs" --channel conda-forge 'seaweedfs>=4.18'
}

# install_torch FOLDER: a Python with PyTorch and pytest, as $TORCH_PYTHON.
install_torch() {
    export TORCH_PYTHON="${TORCH_PYTHON:-$1/torch/bin/python}"
    [ ! -x "$TORCH_PYTHON" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "This needs PyTorch and pytest. Install micromamba, or set TORCH_PYTHON." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$1/torch" --channel conda-forge \
        python=3.12 pytorch-cpu=2.13 numpy pytest
}

# build FOLDER TARGET [CMAKE OPTION...]
build() {
    local folder=$1 target=$2
    shift 2
    echo "Building in $folder"
    cmake -S . -B "$folder" -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF "$@" >/dev/null
    cmake --build "$folder" --target "$target" --parallel "$(nproc)"
}

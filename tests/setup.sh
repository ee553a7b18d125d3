# shellcheck shell=bash
# The set-up that ./demo, tests/run, tests/matrix and .ci/run share. Source it from the checkout's root.

WORK_DIR=/var/tmp/firstfault-tests
# shellcheck disable=SC2034 # for the scripts that source this
BUILT=$(realpath -m "${CARGO_TARGET_DIR:-target}/debug")
PATH=$PATH:$HOME/.cargo/bin:/usr/sbin:/sbin

# Builds run as the caller, and only what needs root goes through sudo.
# A shell ignores SIGINT in what it runs in the background, and tests of signals must not inherit that.
AS_ROOT=(env --default-signal)
if ((EUID != 0)); then AS_ROOT=(sudo --preserve-env env --default-signal "PATH=$PATH" HOME=/root); fi

say() { printf '\n== %s\n' "$*"; }

need_rust() {
    local wanted have
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    have=$(cargo --version 2>/dev/null | cut -d' ' -f2) || true
    if ! printf '%s\n' "$wanted" "$have" | sort --version-sort --check=quiet; then
        echo "This needs Rust $wanted or later (found: ${have:-none}). Install it from https://rustup.rs and run this again." >&2
        exit 1
    fi
}

install_packages() {
    local package missing=() apt=(apt-get -qq -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0)
    # A machine that is thrown away afterwards need not sync each file.
    if [[ -n ${CI:-} ]]; then apt+=(-o Dpkg::Options::=--force-unsafe-io); fi
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    "${AS_ROOT[@]}" "${apt[@]}" update
    # The tests start their own servers, so Debian must not start any.
    local policy=/usr/sbin/policy-rc.d status=0
    if [[ -e $policy ]]; then policy=; else printf '#!/bin/sh\nexit 101\n' | "${AS_ROOT[@]}" install /dev/stdin "$policy"; fi
    "${AS_ROOT[@]}" DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${missing[@]}" \
        >/dev/null || status=$?
    if [[ -n $policy ]]; then "${AS_ROOT[@]}" rm "$policy"; fi
    return "$status"
}

# Debian 12 has only Open MPI 4. Without version 5, the tests that need it say so.
install_open_mpi_5() {
    [[ ! -x ${LAB_OMPI5:-$WORK_DIR/openmpi5}/bin/mpirun ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Open MPI 5 is left out: it comes from conda-forge, with micromamba (https://mamba.readthedocs.io)." >&2
        return
    fi
    say "Installing Open MPI 5"
    "${AS_ROOT[@]}" micromamba create --quiet --yes --root-prefix "$WORK_DIR/mamba" --prefix "$WORK_DIR/openmpi5" \
        --relocate-prefix /opt/openmpi5 --channel conda-forge 'openmpi=5'
}

install_test_tools() {
    local packages
    mapfile -t packages < <(grep -v -e '^#' -e '^$' tests/packages.txt)
    install_packages "${packages[@]}"
    install_open_mpi_5
}

# Builds the last release, which the upgrade tests run beside today's programs, unless FIRSTFAULT_RELEASED_BIN has it.
build_release() {
    local commit=8171734 tree=${BUILT%/*}/released
    [[ -z ${FIRSTFAULT_RELEASED_BIN:-} ]] || return 0
    say "Building commit $commit"
    if ! git cat-file -e "$commit^{commit}"; then
        echo "This clone lacks that commit: run git fetch --unshallow." >&2
        exit 1
    fi
    mkdir -p "$tree"
    git archive "$commit" | tar -x -C "$tree"
    cargo build --locked --manifest-path "$tree/Cargo.toml" --target-dir "$tree/target" --package firstfault --package firstfault-agent
    export FIRSTFAULT_RELEASED_BIN=$tree/target/debug
}

# shellcheck shell=bash
# Sourced by every suite: where services live, how they start, and that they stop with the suite.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Installed programs are kept between runs; the services' data is not.
tools=${BRAIDSTREAM_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/braidstream-test-tools}
# The latest release, which every later one must be able to replace.
export BRAIDSTREAM_RELEASE=0b2801b
scratch=$(mktemp -d)
mkdir -p "$tools"
chmod 755 "$scratch"
export BRAIDSTREAM_TEST_DATA=${BRAIDSTREAM_TEST_DATA:-$root/../shared/data}

exit_commands=()
# at_exit COMMAND: runs it when the suite ends, before those that were given earlier.
at_exit() { exit_commands=("$1" "${exit_commands[@]}"); }
run_exit_commands() { for command in "${exit_commands[@]}"; do eval "$command" || true; done; }
trap run_exit_commands EXIT
at_exit "rm -rf '$scratch'"

# serve NAME COMMAND...: runs it in the background, logging to $scratch/NAME.log.
serve() {
    "${@:2}" >"$scratch/$1.log" 2>&1 </dev/null &
    at_exit "kill -9 $! 2>/dev/null; wait $! 2>/dev/null"
}

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# await_port NAME PORT: waits up to three minutes for the service, and shows its log if it is late.
await_port() {
    for _ in $(seq 900); do
        (exec 3<>"/dev/tcp/127.0.0.1/$2") 2>/dev/null && return
        sleep 0.2
    done
    echo "$1 does not listen on port $2" >&2
    tail -n 50 "$scratch/$1.log" >&2
    return 1
}

debian_packages() {
    local installed
    installed=$(dpkg-query -W -f '${Status}\n' "$@" 2>/dev/null | grep -c 'install ok installed') || true
    [ "$installed" -lt $# ] || return 0
    # Suites may run side by side, and `apt-get update` does not wait for another.
    flock "$tools/apt.lock" apt-get update -qq
    DEBIAN_FRONTEND=noninteractive flock -o "$tools/apt.lock" apt-get install -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# cargo_tool NAME VERSION: puts it on the PATH. Optimising it would take longer than it runs.
cargo_tool() {
    export PATH=$tools/$1-$2/bin:$PATH
    [ -x "$tools/$1-$2/bin/$1" ] ||
        CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root "$tools/$1-$2" \
            --config 'profile.dev.package."*".opt-level=0' "$1@$2"
}

# copy_of COMMIT: unpacks it, and prints where. Its version gets a suffix, so that it can share this
# workspace's target folder without cargo taking the one's crates for the other's.
copy_of() {
    local copy=$scratch/copy-$1
    mkdir "$copy"
    git -C "$root" archive "$1" | tar -x -m -C "$copy"
    sed -i 's/^\(version = ".*\)"$/\1+copy"/' "$copy/Cargo.toml"
    echo "$copy"
}

# maven_jars NAME [FOLDER]: puts the dependencies of FOLDER/NAME.pom.xml in $tools/NAME.
maven_jars() {
    local pom=$root/${2:-scripts/services}/$1.pom.xml
    cmp -s "$pom" "$tools/$1/pom.xml" && return
    rm -rf "${tools:?}/$1"
    mvn -q -B -f "$pom" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$tools/$1"
    cp "$pom" "$tools/$1/pom.xml"
}

# ignored_tests ARGUMENT...: runs the ignored tests that these `cargo test` arguments select.
# Selecting within the whole workspace reuses the build of `cargo test --workspace`.
ignored_tests() {
    local packages
    read -ra packages <<<"${BRAIDSTREAM_TEST_PACKAGES:---workspace}"
    (cd "$root" && "${BRAIDSTREAM_TEST_CARGO:-cargo}" test "${packages[@]}" "$@" -- --ignored)
}

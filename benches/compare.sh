#!/usr/bin/env bash
# Measures braidstream beside its peers, and prints medians and spreads as Markdown tables.
#
#   benches/compare.sh [--rounds N] [--window SPAN] [COMPARISON...]
#
# The comparisons are java, small-heap, backfill, beam, pubsub, python, package, tonic, tls,
# destinations, release, crowd, partitions, stall, busy, handover, latency, in-flight, kafka, postgres
# and visibility; all of them unless some are named. It needs `openssl`, and installs only what they
# need: Java 17 and Maven must be there for the first five and for Kafka, Go for beam, Python for
# python and package, and root on Debian for Postgres.
# shellcheck source-path=SCRIPTDIR/../scripts/services disable=SC2154
services=$(dirname "$0")/../scripts/services
source "$services/lifecycle.sh"
source "$services/cbtemulator.sh"
source "$services/kafka.sh"
source "$services/postgres.sh"
source "$services/python-client.sh"
source "$services/python-package.sh"
source "$root/benches/peers/java.sh"
cd "$root" || exit

named=$(printf '%s\n' "$@" | grep -xE '[a-z][a-z-]*') || true
wanted() { [ -z "$named" ] || grep -qx "$1" <<<"$named"; }

if wanted java || wanted small-heap || wanted backfill; then compile_java_peer; fi
if wanted beam; then
    compile_beam_peer
    start_cbtemulator
    export BRAIDSTREAM_BENCH_CBTEMULATOR_PORT=${BRAIDSTREAM_TEST_CBTEMULATOR##*:}
fi
if wanted package; then
    install_python_package release pyarrow==27.0.0
    export BRAIDSTREAM_BENCH_PACKAGE_PYTHON=$BRAIDSTREAM_TEST_PACKAGE_PYTHON
fi
if wanted python || wanted package; then
    install_python_client
    export BRAIDSTREAM_BENCH_PYTHON=$BRAIDSTREAM_TEST_BIGTABLE_PYTHON
fi
features=()
if wanted pubsub; then
    compile_publisher_peer
    features+=(--features braidstream-cli/pubsub)
fi
if wanted destinations; then features+=(--features 'braidstream-cli/bigquery braidstream-cli/objects'); fi
if wanted kafka || wanted visibility || wanted destinations; then
    start_kafka
    export BRAIDSTREAM_BENCH_KAFKA=$BRAIDSTREAM_TEST_KAFKA
    features+=(--features 'braidstream-cli/kafka braidstream-benches/kafka')
fi
if wanted partitions || wanted postgres || wanted visibility; then
    start_postgres
    export BRAIDSTREAM_BENCH_POSTGRES=$BRAIDSTREAM_TEST_POSTGRES
fi

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
# The features that are left out are none of those that are measured, and take most of the build.
build() { cargo build --release --no-default-features --package braidstream-cli --package braidstream-benches "$@"; }
if wanted release; then
    (cd "$(copy_of "$BRAIDSTREAM_RELEASE")" && build)
    export BRAIDSTREAM_BENCH_RELEASED=$scratch/released
    mv "$CARGO_TARGET_DIR/release/braidstream" "$BRAIDSTREAM_BENCH_RELEASED"
fi
build "${features[@]}"
"$CARGO_TARGET_DIR/release/braidstream-compare" "$@"

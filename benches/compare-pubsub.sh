#!/usr/bin/env bash
# Measures the CPU that publishing to Pub/Sub takes, beside Google's Java publisher with the same
# messages, and prints medians and spreads as a Markdown table. Java 17 and Maven must be there.
#
#   benches/compare-pubsub.sh [--rounds N] [--window SPAN] [--java-warm-up SPAN]
# shellcheck source=scripts/services/lifecycle.sh
source "$(dirname "$0")/../scripts/services/lifecycle.sh"
cd "$root" || exit

maven_jars java-publisher benches/peers/pubsub
export BRAIDSTREAM_BENCH_PUBLISHER_CLASSPATH=$scratch/peers:$tools/java-publisher/\*
# Google's jars name other jars, and annotations, that we lack.
javac -Xlint:all,-classfile,-path -Werror -proc:none -cp "$BRAIDSTREAM_BENCH_PUBLISHER_CLASSPATH" \
    -d "$scratch/peers" benches/peers/pubsub/Publish.java

cargo build --release --no-default-features --features braidstream-cli/pubsub \
    --package braidstream-cli --package braidstream-benches
"${CARGO_TARGET_DIR:-$root/target}/release/braidstream-compare-pubsub" "$@"

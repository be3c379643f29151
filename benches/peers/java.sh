# shellcheck shell=bash disable=SC2154  # lifecycle.sh sets $root, $tools and $scratch.
# Installs and compiles the peers that run on a JVM.

# compile_peer CLASSPATH SOURCE. Google's jars name other jars, and annotations, that we lack.
compile_peer() {
    javac -Xlint:all,-classfile,-path -Werror -proc:none -cp "$1" -d "$scratch/peers" \
        "$root/benches/peers/$2"
}

compile_java_peer() {
    maven_jars java-client benches/peers/stream
    export BRAIDSTREAM_BENCH_JAVA_CLASSPATH=$scratch/peers:$tools/java-client/\*
    compile_peer "$BRAIDSTREAM_BENCH_JAVA_CLASSPATH" stream/Receive.java
    compile_peer "$BRAIDSTREAM_BENCH_JAVA_CLASSPATH" stream/Scan.java
}

compile_beam_peer() {
    maven_jars beam-runner benches/peers/stream
    export BRAIDSTREAM_BENCH_BEAM_CLASSPATH=$scratch/peers:$tools/beam-runner/\*
    compile_peer "$BRAIDSTREAM_BENCH_BEAM_CLASSPATH" stream/Count.java
}

compile_publisher_peer() {
    maven_jars java-publisher benches/peers/pubsub
    export BRAIDSTREAM_BENCH_PUBLISHER_CLASSPATH=$scratch/peers:$tools/java-publisher/\*
    compile_peer "$BRAIDSTREAM_BENCH_PUBLISHER_CLASSPATH" pubsub/Publish.java
}

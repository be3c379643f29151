# shellcheck shell=bash disable=SC2154  # lifecycle.sh sets $root, $tools and $scratch.
# Installs and compiles the two peers that run on a JVM.

# compile_peer CLASSPATH SOURCE. Google's jars name other jars, and annotations, that we lack.
compile_peer() {
    javac -Xlint:all,-classfile,-path -Werror -proc:none -cp "$1" -d "$scratch/peers" \
        "$root/benches/peers/stream/$2"
}

compile_java_peer() {
    maven_jars java-client benches/peers/stream
    export BRAIDSTREAM_BENCH_JAVA_CLASSPATH=$scratch/peers:$tools/java-client/\*
    compile_peer "$BRAIDSTREAM_BENCH_JAVA_CLASSPATH" Receive.java
    compile_peer "$BRAIDSTREAM_BENCH_JAVA_CLASSPATH" Scan.java
}

compile_beam_peer() {
    maven_jars beam-runner benches/peers/stream
    export BRAIDSTREAM_BENCH_BEAM_CLASSPATH=$scratch/peers:$tools/beam-runner/\*
    compile_peer "$BRAIDSTREAM_BENCH_BEAM_CLASSPATH" Count.java
}

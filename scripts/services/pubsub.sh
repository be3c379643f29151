# shellcheck shell=bash
# Google's Pub/Sub emulator, which comes with the Cloud SDK.

# Sets pubsub_jar, and exports BRAIDSTREAM_TEST_PUBSUB as host:port.
start_pubsub() {
    local sdk=${BRAIDSTREAM_TEST_CLOUD_SDK:-/usr/lib/google-cloud-sdk} port
    local jars=("$sdk"/platform/pubsub-emulator/lib/cloud-pubsub-emulator-*.jar)
    pubsub_jar=${jars[-1]}
    if [ ! -f "$pubsub_jar" ]; then
        echo "Google's Pub/Sub emulator is not in $sdk. Install Google's package" \
            "google-cloud-cli-pubsub-emulator, or name an SDK that has it in BRAIDSTREAM_TEST_CLOUD_SDK." >&2
        return 1
    fi
    port=$(free_port)
    serve pubsub java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -jar "$pubsub_jar" \
        --host=127.0.0.1 --port="$port"
    await_port pubsub "$port"
    export BRAIDSTREAM_TEST_PUBSUB=127.0.0.1:$port
}

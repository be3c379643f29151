# shellcheck shell=bash disable=SC2154 # lifecycle.sh sets $scratch and $tools.

# start_connect [NAME]: starts a Kafka Connect worker with the connectors of NAME.pom.xml, or else with
# Debezium for Postgres and MySQL, after start_kafka, and exports:
#
#   BRAIDSTREAM_TEST_CONNECT    HOST:PORT of its REST API
start_connect() {
    local jars=${1:-connect} port
    maven_jars "$jars"
    port=$(free_port)
    cat >"$scratch/connect.properties" <<END
bootstrap.servers=$BRAIDSTREAM_TEST_KAFKA
listeners=http://127.0.0.1:$port
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
group.id=connect
config.storage.topic=connect.configs
config.storage.replication.factor=1
offset.storage.topic=connect.offsets
offset.storage.replication.factor=1
offset.storage.partitions=1
status.storage.topic=connect.statuses
status.storage.replication.factor=1
status.storage.partitions=1
plugin.discovery=service_load
END
    # A standalone worker can deadlock when one connector stops while another resumes.
    serve connect java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$tools/$jars/*" \
        org.apache.kafka.connect.cli.ConnectDistributed "$scratch/connect.properties"
    await_port connect "$port"
    export BRAIDSTREAM_TEST_CONNECT=127.0.0.1:$port
}

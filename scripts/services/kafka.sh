# shellcheck shell=bash disable=SC2154 # lifecycle.sh sets $root, $scratch and $tools.

# Starts one Apache Kafka broker, which creates topics of one partition on first use, and exports:
#
#   BRAIDSTREAM_TEST_KAFKA           HOST:PORT, in plain text
#   BRAIDSTREAM_TEST_KAFKA_SECURE    HOST:PORT, with SASL_SSL: PLAIN, SCRAM or OAUTHBEARER
#   BRAIDSTREAM_TEST_KAFKA_CA        the PEM file of the authority that signed its certificate
#   BRAIDSTREAM_TEST_KAFKA_USER      and BRAIDSTREAM_TEST_KAFKA_PASSWORD
#   BRAIDSTREAM_TEST_KAFKA_CTL       a script that takes stop, start or restart
#
# The variable kafka_settings may hold more lines for its properties.
start_kafka() {
    local home=$scratch/kafka user=tester password=kafka-secret plain secure controller
    debian_packages openssl procps
    maven_jars kafka
    plain=127.0.0.1:$(free_port) secure=127.0.0.1:$(free_port) controller=127.0.0.1:$(free_port)
    mkdir "$home"
    kafka_certificates "$home"
    javac -Xlint:all -Werror -proc:none -cp "$(echo "$tools"/kafka/kafka-clients-*.jar)" \
        -d "$home/classes" "$root/scripts/services/TokenValidator.java"

    cat >"$home/server.properties" <<END
process.roles=broker,controller
node.id=1
log.dirs=$home/data
listeners=PLAINTEXT://$plain,SECURE://$secure,CONTROLLER://$controller
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@$controller
ssl.keystore.type=PEM
ssl.keystore.location=$home/broker.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.secure.oauthbearer.sasl.server.callback.handler.class=TokenValidator
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_$user="$password";
listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
${kafka_settings:-}
END
    echo "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp $(printf '%s:' "$tools"/kafka/*.jar)$home/classes" \
        >"$home/java.options"
    java "@$home/java.options" kafka.tools.StorageTool format --config "$home/server.properties" \
        --cluster-id YnJhaWRzdHJlYW0tdGVzdA \
        --add-scram "SCRAM-SHA-256=[name=$user,password=$password]" \
        --add-scram "SCRAM-SHA-512=[name=$user,password=$password]" >"$home/format.log" 2>&1 ||
        { cat "$home/format.log" >&2; return 1; }

    cp "$root/scripts/services/kafka-ctl" "$home"
    at_exit "'$home/kafka-ctl' stop"
    "$home/kafka-ctl" start
    export BRAIDSTREAM_TEST_KAFKA=$plain BRAIDSTREAM_TEST_KAFKA_SECURE=$secure \
        BRAIDSTREAM_TEST_KAFKA_CA=$home/ca.pem BRAIDSTREAM_TEST_KAFKA_CTL=$home/kafka-ctl \
        BRAIDSTREAM_TEST_KAFKA_USER=$user BRAIDSTREAM_TEST_KAFKA_PASSWORD=$password
}

# kafka_certificates FOLDER: writes ca.pem, and broker.pem with a key and its certificate.
kafka_certificates() (
    cd "$1" || exit
    new=(openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)
    "${new[@]}" -subj /CN=test-authority -keyout ca.key -out ca.pem 2>openssl.log
    "${new[@]}" -subj /CN=localhost -keyout broker.key -out broker.crt -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1 2>openssl.log
    cat broker.key broker.crt >broker.pem
)

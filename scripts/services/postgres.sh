# shellcheck shell=bash disable=SC2154
# Debian's Postgres with a password, TLS and logical decoding. Source lifecycle.sh first.
#
#   BRAIDSTREAM_TEST_POSTGRES           its URL, for a superuser, without parameters
#   BRAIDSTREAM_TEST_POSTGRES_CA        the authority behind its certificate, which names 127.0.0.1
#   BRAIDSTREAM_TEST_POSTGRES_OTHER_CA  an authority that has signed nothing
#   BRAIDSTREAM_TEST_POSTGRES_CTL       a script that takes stop, start or restart

postgres_bin() { printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1; }

start_postgres() {
    # Another suite may be half way through installing it.
    flock "$tools/apt.lock" true
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || debian_packages postgresql
    debian_packages openssl
    local home=$scratch/postgres password=braidstream-secret bin port as_owner=()
    bin=$(postgres_bin)
    port=$(free_port)
    mkdir "$home"
    echo "$password" >"$home/password"

    new_certificate() {
        openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
            -subj "/CN=$1" -keyout "$home/$1.key" -out "$home/$1.crt" "${@:2}" 2>/dev/null
    }
    new_certificate ca
    new_certificate other-ca
    new_certificate server -CA "$home/ca.crt" -CAkey "$home/ca.key" \
        -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1

    # The server refuses to run as root.
    if [ "$(id -u)" = 0 ]; then
        chown -R postgres "$home"
        as_owner=(runuser -u postgres --)
    fi
    (cd "$home" && "${as_owner[@]}" "$bin/initdb" -D data -U braidstream --pwfile password \
        -A scram-sha-256 -E UTF8 --locale C.UTF-8 --no-sync >/dev/null)
    cat >>"$home/data/postgresql.conf" <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = '$home'
max_connections = 200
wal_level = logical
ssl = on
ssl_cert_file = '$home/server.crt'
ssl_key_file = '$home/server.key'
END
    cat >"$home/ctl" <<END
#!/bin/sh
cd '$home' && exec ${as_owner[*]} '$bin/pg_ctl' -D data -l log -m fast -s -w -t 180 "\$1" </dev/null
END
    chmod +x "$home/ctl"
    at_exit "'$home/ctl' stop 2>/dev/null"
    "$home/ctl" start || { cat "$home/log" >&2 && return 1; }

    export BRAIDSTREAM_TEST_POSTGRES=postgres://braidstream:$password@127.0.0.1:$port/postgres
    export BRAIDSTREAM_TEST_POSTGRES_CA=$home/ca.crt
    export BRAIDSTREAM_TEST_POSTGRES_OTHER_CA=$home/other-ca.crt
    export BRAIDSTREAM_TEST_POSTGRES_CTL=$home/ctl
}

# A streaming replica of that server. Exports BRAIDSTREAM_TEST_POSTGRES_STANDBY, its URL.
start_postgres_standby() { start_postgres_replica STANDBY; }

# start_postgres_replica NAME [SETTING...]: the same, as BRAIDSTREAM_TEST_POSTGRES_NAME.
start_postgres_replica() {
    local home=$scratch/postgres name=${1,,} port
    port=$(free_port)
    sed "s/-D data -l log/-D $name -l $name.log/" "$home/ctl" >"$home/$name-ctl"
    chmod +x "$home/$name-ctl"
    "$(postgres_bin)/pg_basebackup" -d "$BRAIDSTREAM_TEST_POSTGRES" -D "$home/$name" -R -c fast --no-sync
    printf '%s\n' "port = $port" "${@:2}" >>"$home/$name/postgresql.conf"
    chown -R --reference="$home/data" "$home"
    at_exit "'$home/$name-ctl' stop 2>/dev/null"
    "$home/$name-ctl" start || { cat "$home/$name.log" >&2 && return 1; }
    export "BRAIDSTREAM_TEST_POSTGRES_$1=${BRAIDSTREAM_TEST_POSTGRES%:*}:$port/postgres"
}

# Two replicas with the certificates of the two recipes in Postgres's manual, one of them on TLS 1.2:
# BRAIDSTREAM_TEST_POSTGRES_VERSION_1 and BRAIDSTREAM_TEST_POSTGRES_SELF_SIGNED.
start_postgres_as_in_the_manual() {
    local home=$scratch/postgres
    (
        cd "$home" || exit
        openssl req -new -nodes -subj /CN=localhost -keyout manual.key -out manual.csr
        openssl x509 -req -in manual.csr -days 2 -CA ca.crt -CAkey ca.key -CAcreateserial -out VERSION_1.crt
        openssl req -new -x509 -days 2 -subj /CN=localhost -key manual.key -out SELF_SIGNED.crt
        # The name of the true authority, with another's key.
        openssl req -new -x509 -days 2 -subj /CN=ca -key other-ca.key -out impostor.crt
    ) 2>/dev/null
    local key="ssl_key_file = '$home/manual.key'"
    start_postgres_replica VERSION_1 "$key" "ssl_cert_file = '$home/VERSION_1.crt'" "ssl_max_protocol_version = 'TLSv1.2'"
    start_postgres_replica SELF_SIGNED "$key" "ssl_cert_file = '$home/SELF_SIGNED.crt'"
}

# shellcheck shell=bash disable=SC2154
# conda-forge's MySQL with a password, TLS, a binlog of rows and GTIDs. Source lifecycle.sh first.
#
#   BRAIDSTREAM_TEST_MYSQL     the URL of the empty database `shop`, for a user with all rights
#   BRAIDSTREAM_TEST_MYSQL_CA  the authority behind its certificate, which names no host

start_mysql() {
    [ -x "$tools/mysql/bin/mysqld" ] ||
        micromamba create -q -y -p "$tools/mysql" -c conda-forge 'mysql-server=9' >/dev/null
    local home=$scratch/mysql password=braidstream-secret port
    local mysqld=("$tools/mysql/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$home/data")
    port=$(free_port)
    mkdir "$home"
    "${mysqld[@]}" --initialize-insecure >"$home/initialize.log" 2>&1 ||
        { cat "$home/initialize.log" >&2 && return 1; }
    cat >"$home/init.sql" <<END
ALTER USER root@localhost ACCOUNT LOCK;
CREATE DATABASE shop;
CREATE USER braidstream IDENTIFIED BY '$password';
GRANT ALL ON *.* TO braidstream;
END
    serve mysql "${mysqld[@]}" --init-file="$home/init.sql" --bind-address=127.0.0.1 --port="$port" \
        --socket="$home/socket" --mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency=ON \
        --performance-schema=OFF --default-time-zone=+00:00
    await_port mysql "$port"
    export BRAIDSTREAM_TEST_MYSQL=mysql://braidstream:$password@127.0.0.1:$port/shop
    export BRAIDSTREAM_TEST_MYSQL_CA=$home/data/ca.pem
}

# shellcheck shell=bash disable=SC2154
# Real Hive: the metastore and query engine of 4.1, and the metastore and file reader of 3.1.

# What Hive's reflection needs on Java 17.
hive_opens=()
for package in lang lang.reflect net nio util util.concurrent util.concurrent.atomic util.regex io; do
    hive_opens+=(--add-opens "java.base/java.$package=ALL-UNNAMED")
done

# hive_compile VERSION SOURCE...: compiles against that Hive's jars, into $scratch/hiveVERSION.
hive_compile() {
    maven_jars "hive$1"
    # Hive's own jars name missing jars and annotations, which "path" and "classfile" report.
    javac -proc:none -Xlint:all,-path,-classfile -Werror -cp "$tools/hive$1/*" -d "$scratch/hive$1" "${@:2}"
}

# hive_serve VERSION ARGUMENT...
hive_serve() {
    local sources=$root/scripts/services/hive
    hive_compile "$1" -sourcepath "$sources" "$sources/Hive$1"*.java
    serve "hive$1" java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "${hive_opens[@]}" \
        -Dderby.stream.error.file="$scratch/derby$1.log" -Djava.io.tmpdir="$scratch/hive$1" \
        -Dlog4j.configurationFile="$sources/log4j2.properties" \
        -cp "$scratch/hive$1:$tools/hive$1/*" "Hive$1" "${@:2}"
}

# Starts both in the background. Call await_hive before using them.
start_hive() {
    maven_jars hive4
    tar -xzf "$tools"/hive4/*-bin.tar.gz -C "$scratch" --wildcards --transform 's|.*/||' \
        '*/hive-schema-3.1.0.derby.sql' '*/hive-schema-4.0.0.derby.sql'
    hive4_port=$(free_port) hive3_port=$(free_port) hive_sql_port=$(free_port)
    # Java takes the encoding of file names from the locale.
    export LC_ALL=C.UTF-8
    hive_serve 4 "$scratch/hive-schema-4.0.0.derby.sql" "$scratch/hive4" "$hive4_port" "$hive_sql_port"
    hive_serve 3 "$scratch/hive-schema-3.1.0.derby.sql" "$scratch/hive3/warehouse" "$hive3_port"
    export BRAIDSTREAM_TEST_HIVE4=thrift://127.0.0.1:$hive4_port
    export BRAIDSTREAM_TEST_HIVE3=thrift://127.0.0.1:$hive3_port
    export BRAIDSTREAM_TEST_HIVE_SQL=127.0.0.1:$hive_sql_port
    export BRAIDSTREAM_TEST_HIVE3_CLASSPATH="$scratch/hive3:$tools/hive3/*"
}

await_hive() {
    await_port hive3 "$hive3_port"
    await_port hive4 "$hive4_port"
    await_port hive4 "$hive_sql_port"
}

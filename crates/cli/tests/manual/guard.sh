#!/usr/bin/env bash
# What the manual's examples get as `braidstream`. It runs the program only on the test's own servers.
export BIGTABLE_EMULATOR_HOST=${MANUAL_EMULATOR:?}
export GOOGLE_APPLICATION_CREDENTIALS=$HOME/no-credentials.json

words=("$@")
for variable in "${!BRAIDSTREAM_@}"; do words+=("$variable=${!variable}"); done
for word in "${words[@]}"; do
    case ${word#*=} in
    "http://127.0.0.1:$MANUAL_PORT/changes") continue ;;
    postgres://localhost/shop) [ -z "${PGPORT:-}" ] || continue ;;
    esac
    if [[ ${word,,} =~ ://|endpoint|metastore|upstream|(^|=)(bigquery|bigtable|gs|hdfs|kafka|pubsub|s3): ]]; then
        echo "an example may not name $word" >&2
        exit 99
    fi
done
exec "$MANUAL_PROGRAM" "$@"

# shellcheck shell=bash disable=SC2154  # lifecycle.sh sets $root and $tools.
# A BigQuery emulator on DuckDB. The tests start it themselves, since they also kill it.

# Exports BRAIDSTREAM_TEST_BQEMULATOR, the program.
install_bqemulator() {
    local wanted=$root/scripts/services/bqemulator.requirements.txt home=$tools/bqemulator
    if ! cmp -s "$wanted" "$home/requirements.txt"; then
        python3 -m venv --clear "$home"
        "$home/bin/pip" install -q --disable-pip-version-check --no-compile --no-deps -r "$wanted"
        # DuckDB checks the extension's signature, and keeps it in this home, where it would
        # otherwise download it.
        HOME=$home "$home/bin/python" -c 'import duckdb, sys; duckdb.install_extension(sys.argv[1])' \
            "$(find "$home/lib" -name spatial.duckdb_extension)"
        printf '#!/bin/sh\nHOME=%q BQEMU_ENABLE_FORMAT_EXTENSIONS=false exec %q "$@"\n' \
            "$home" "$home/bin/bqemulator" >"$home/run"
        chmod +x "$home/run"
        cp "$wanted" "$home/requirements.txt"
    fi
    export BRAIDSTREAM_TEST_BQEMULATOR=$home/run
}

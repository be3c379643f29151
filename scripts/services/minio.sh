# shellcheck shell=bash disable=SC2154
# conda-forge's MinIO, with one empty bucket. Source lifecycle.sh first.
#
#   BRAIDSTREAM_TEST_S3             the bucket's s3:// URL
#   BRAIDSTREAM_TEST_S3_ENDPOINT    its http:// address
#   BRAIDSTREAM_TEST_S3_ACCESS_KEY
#   BRAIDSTREAM_TEST_S3_SECRET_KEY
#
# The same go into the AWS_* variables, so that no client looks for credentials anywhere else.

install_minio() {
    [ -x "$tools/minio/bin/minio" ] ||
        micromamba create -q -y -p "$tools/minio" -c conda-forge minio-server >/dev/null
}

start_minio() {
    install_minio
    local port
    port=$(free_port)
    export BRAIDSTREAM_TEST_S3=s3://braidstream
    export BRAIDSTREAM_TEST_S3_ENDPOINT=http://127.0.0.1:$port
    export BRAIDSTREAM_TEST_S3_ACCESS_KEY=braidstream
    export BRAIDSTREAM_TEST_S3_SECRET_KEY=braidstream-secret
    unset "${!AWS_@}"
    export AWS_ENDPOINT=$BRAIDSTREAM_TEST_S3_ENDPOINT AWS_ALLOW_HTTP=true AWS_REGION=us-east-1
    export AWS_ACCESS_KEY_ID=$BRAIDSTREAM_TEST_S3_ACCESS_KEY
    export AWS_SECRET_ACCESS_KEY=$BRAIDSTREAM_TEST_S3_SECRET_KEY
    serve_minio minio "$AWS_ENDPOINT"
}

# serve_minio NAME URL: for https, put public.crt and private.key in $scratch/NAME/certs first.
serve_minio() {
    # MinIO takes a directory in its data directory for a bucket.
    mkdir -p "$scratch/$1/data/braidstream"
    serve "$1" env MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
        MINIO_ROOT_USER="$AWS_ACCESS_KEY_ID" MINIO_ROOT_PASSWORD="$AWS_SECRET_ACCESS_KEY" \
        "$tools/minio/bin/minio" server --quiet --certs-dir "$scratch/$1/certs" \
        --address "${2#*://}" "$scratch/$1/data"
    await_port "$1" "${2##*:}"
    curl -fs --noproxy '*' --retry 60 --retry-delay 1 "$2/minio/health/cluster"
}

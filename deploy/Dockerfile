# Build from the top of the repository:
#   docker build -f deploy/Dockerfile -t braidstream .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package braidstream-cli

# It has the C library and the root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/braidstream /usr/local/bin/braidstream
# A number, so that Kubernetes can tell that it is not root.
USER 65532
ENTRYPOINT ["/usr/local/bin/braidstream"]

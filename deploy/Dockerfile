# From the repository's root: docker build --file deploy/Dockerfile --tag doorbuster:0.1.0 .
# The image has no Postgres or Redis: give it DOORBUSTER_DATABASE_URL and keys. See docs/guide/deploying.md.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/doorbuster /doorbuster

FROM debian:bookworm-slim
# The system's roots are for a JWKS URL and rediss://, and curl is for the health check.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /doorbuster /usr/local/bin/doorbuster
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV DOORBUSTER_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["doorbuster"]
CMD ["serve"]

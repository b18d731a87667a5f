# `strands serve` in a container. This file has not been built: see docs/deploy.md.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin strands

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home agent \
    && install -d -o agent /workspace /home/agent/.strands
COPY --from=build /source/target/release/strands /usr/local/bin/
USER 10001
ENV HOME=/home/agent
WORKDIR /workspace
EXPOSE 8080
# It starts only with STRANDS_SERVE_TOKEN or --behind-gateway. The shell sandbox needs nothing of the kernel.
ENTRYPOINT ["strands", "serve", "--host", "0.0.0.0", "--sandbox", "shell"]

# From the root of the checkout: docker build -f examples/cluster/Dockerfile -t gradwire .
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
        ca-certificates gcc libc6-dev make cmake pkg-config libzmq3-dev libmsgpack-dev libdnnl-dev \
        libsodium-dev libjansson-dev libcurl4-openssl-dev zlib1g-dev libdeflate-dev libmicrohttpd-dev \
    && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN cmake -S /source -B /build && cmake --build /build --parallel "$(nproc)" \
    && cmake --install /build && ldconfig && install /build/fit_line /usr/local/bin \
    && rm -rf /build
USER 65534
ENTRYPOINT ["gradwire"]

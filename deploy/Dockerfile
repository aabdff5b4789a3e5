# docker build -f deploy/Dockerfile -t groundwire:0.1.0 .
# docker build -f deploy/Dockerfile -t groundwire:0.1.0-cuda --target cuda .

FROM python:3.11-slim-bookworm AS base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# KubeRay's own probes call wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir 'uv==0.14.0' \
    && groupadd --gid 10001 groundwire && useradd --uid 10001 --gid 10001 --create-home groundwire \
    && install --directory --owner groundwire --group groundwire /models
# Into the system's Python, as KubeRay may start Ray from a login shell, which resets PATH.
ENV UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 \
    HF_HUB_CACHE=/models/hub HF_HUB_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0 \
    GROUNDWIRE_HOST=0.0.0.0
WORKDIR /home/groundwire
EXPOSE 8400
HEALTHCHECK --interval=10s --start-period=10m \
    CMD ["sh", "-c", "wget -q -O /dev/null http://127.0.0.1:${GROUNDWIRE_PORT:-8400}/readyz"]
CMD ["groundwire", "serve"]

FROM base AS wheel
COPY . /source
RUN uv build --wheel --out-dir /wheel /source

# Torch's default wheel brings its own CUDA libraries. The node gives only the driver.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# torch.compile builds its kernels' launchers when a replica starts.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN --mount=source=pyproject.toml,target=/source/pyproject.toml \
    uv pip install --requirements /source/pyproject.toml
RUN --mount=from=wheel,source=/wheel,target=/wheel uv pip install --no-deps /wheel/*.whl
USER 10001:10001

FROM base AS cpu
RUN --mount=source=pyproject.toml,target=/source/pyproject.toml \
    uv pip install --torch-backend cpu --requirements /source/pyproject.toml
RUN --mount=from=wheel,source=/wheel,target=/wheel uv pip install --no-deps /wheel/*.whl
USER 10001:10001

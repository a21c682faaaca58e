FROM python:3.11-slim-bookworm AS build

# `cpu` leaves out several gigabytes of CUDA libraries; empty takes PyTorch's default build, which has them.
ARG TORCH_BACKEND=cpu
WORKDIR /source
COPY . .
RUN pip install --no-cache-dir uv==0.14.0 \
    && uv build --wheel --out-dir /wheel \
    && uv venv /opt/fitd \
    && uv pip install --no-cache --compile-bytecode --python /opt/fitd/bin/python --constraint constraints.txt \
        ${TORCH_BACKEND:+"--torch-backend=$TORCH_BACKEND"} /wheel/*.whl


FROM python:3.11-slim-bookworm

# Debian keeps only the newest version of a package, so a pinned one would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 fitd \
    && install --directory --owner fitd --group fitd /data
COPY --from=build /opt/fitd /opt/fitd

ENV PATH=/opt/fitd/bin:$PATH \
    FITD_DATA_DIR=/data \
    HF_HOME=/data/huggingface \
    NUMBA_CACHE_DIR=/data/kernel
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000

HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
CMD ["fitd", "serve", "--host", "0.0.0.0"]

# Targets: gateway, index, aligner, embedder and embedder-cuda. Each installs only its own dependency group.
FROM python:3.11-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
RUN python -m venv /opt/plmsearch && /opt/plmsearch/bin/pip install --upgrade "pip>=25.1"
# Without the first, hnswlib would be built for this machine's processor alone.
ENV HNSWLIB_NO_NATIVE=1 PATH=/opt/plmsearch/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY . .
RUN pip install --no-deps .

FROM build AS build-gateway
RUN pip install --group gateway

FROM build AS build-index
RUN pip install --group index

FROM build AS build-aligner
RUN pip install --group aligner

FROM build AS build-embedder
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch && pip install --group embedder

# PyPI's torch brings the CUDA libraries, and the node its driver.
FROM build AS build-embedder-cuda
RUN pip install --group embedder

FROM python:3.11-slim AS run
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group plmsearch
ENV PATH=/opt/plmsearch/bin:$PATH XDG_CACHE_HOME=/tmp/cache
USER 10001
ENTRYPOINT ["plmsearch"]

FROM run AS gateway
COPY --from=build-gateway /opt/plmsearch /opt/plmsearch

FROM run AS index
COPY --from=build-index /opt/plmsearch /opt/plmsearch

FROM run AS aligner
COPY --from=build-aligner /opt/plmsearch /opt/plmsearch

FROM run AS embedder-cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-embedder-cuda /opt/plmsearch /opt/plmsearch

FROM run AS embedder
COPY --from=build-embedder /opt/plmsearch /opt/plmsearch

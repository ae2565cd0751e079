FROM python:3.11-slim AS build
RUN python -m venv /opt/scd
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY shared shared
COPY server server
COPY client client
RUN /opt/scd/bin/pip install --no-cache-dir -c requirements.lock ".[postgres]"

FROM python:3.11-slim
COPY --from=build /opt/scd /opt/scd
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home scd && install -d -o scd -g scd /data /token /secret /kernels
USER scd
WORKDIR /home/scd
# Kernels are compiled for any processor of this architecture, as the image may run far from where it was built.
ENV PATH=/opt/scd/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/kernels \
    NUMBA_CPU_NAME=generic \
    SCD_HOST=0.0.0.0 \
    SCD_PORT=8000 \
    SCD_DB=/data/scd.db \
    SCD_TOKEN_FILE=/token/token
# Short runs of the agents compile their kernels too.
RUN scd compile \
    && scd agent grid --learner hrl --send actions --episodes 30 \
    && scd agent pendulum --episodes 5
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['SCD_PORT']); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["scd", "serve"]

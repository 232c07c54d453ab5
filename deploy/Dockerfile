# The server and the workers. From the repository's top: docker build -f deploy/Dockerfile -t seatrial .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY src src
ENV UV_PROJECT_ENVIRONMENT=/opt/seatrial
RUN pip install --no-cache-dir 'uv>=0.9' \
    && uv sync --frozen --no-cache --no-dev --no-editable --extra team

FROM python:3.13-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home seatrial \
    && install -d -o seatrial /var/cache/seatrial
COPY --from=build /opt/seatrial /opt/seatrial
ENV PATH=/opt/seatrial/bin:$PATH \
    SEATRIAL_CACHE=/var/cache/seatrial \
    SEATRIAL_LOG_FORMAT=json \
    SEATRIAL_MONITOR=0.0.0.0:9321
USER 1000
WORKDIR /home/seatrial
EXPOSE 8321 9321
HEALTHCHECK --start-period=60s --timeout=10s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9321/health')"]
ENTRYPOINT ["seatrial"]
CMD ["worker"]

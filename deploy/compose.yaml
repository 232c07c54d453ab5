# A team's stack on one host. See docs/team/deploy.md.
name: seatrial

x-seatrial: &seatrial
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  environment:
    SEATRIAL_STORE: postgresql://seatrial:${PASSWORD:?write PASSWORD=, in letters and digits, to deploy/.env}@postgres/seatrial
    SEATRIAL_REDIS: redis://:${PASSWORD}@redis
    SEATRIAL_ARTIFACTS: s3://seatrial
    SEATRIAL_URL: ${SEATRIAL_URL:-http://localhost:8321}
    AWS_ENDPOINT: http://minio:9000
    AWS_ALLOW_HTTP: "true"
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: seatrial
    AWS_SECRET_ACCESS_KEY: ${PASSWORD}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
    minio: {condition: service_healthy}

services:
  server:
    <<: *seatrial
    command: [serve, --host, 0.0.0.0, --registry, /config/registry.yaml]
    ports: ["127.0.0.1:8321:8321"]
    volumes: ["./config:/config"]
    security_opt: ["no-new-privileges:true"]
    env_file:
      - {path: providers.env, required: false}
      - {path: server.env, required: false} # The registry's secrets, which workers must not have.

  worker:
    <<: *seatrial
    command: [worker]
    deploy: {replicas: 2}
    volumes: ["cache:/var/cache/seatrial"]
    stop_grace_period: 150s # Trials under way finish first.
    env_file:
      - {path: providers.env, required: false}
    # The sandbox needs no capability. It makes user namespaces, mounts in them, and mounts its own /proc,
    # which Docker's three default filters forbid in turn.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    command: [postgres, -c, max_connections=500]
    shm_size: 1gb
    environment:
      POSTGRES_USER: seatrial
      POSTGRES_PASSWORD: ${PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, seatrial]
      interval: 5s
      retries: 24

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${PASSWORD}"]

  minio:
    # Silo is a maintained fork of MinIO, with the same variables and files. Its program has another name.
    image: ${MINIO_IMAGE:-docker.io/pgsty/silo:latest}
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/seatrial && exec $$(command -v silo || echo minio) server /data"]
    environment:
      MINIO_ROOT_USER: seatrial
      MINIO_ROOT_PASSWORD: ${PASSWORD}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes: ["minio:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      retries: 24

volumes:
  cache:
  postgres:
  minio:

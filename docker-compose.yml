# HASTINGS_API_KEYS=$(openssl rand -hex 24) docker compose up --scale worker=4
name: hastings

x-hastings: &hastings
  build: .
  init: true
  restart: unless-stopped
  # For the draws and tables that Redis has no room for.
  volumes: ["archive:/archive"]
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *hastings
    command: [hastings, serve, --workers, "0"]
    environment:
      HASTINGS_HOST: 0.0.0.0
      HASTINGS_REDIS_URL: redis://redis:6379/0
      HASTINGS_ARCHIVE_URL: file:///archive
      HASTINGS_WEBHOOK_ORIGINS: ${HASTINGS_WEBHOOK_ORIGINS:-}
      HASTINGS_ROOT_PATH: ${HASTINGS_ROOT_PATH:-}
      HASTINGS_API_KEYS: ${HASTINGS_API_KEYS:?Set HASTINGS_API_KEYS to one or more secret keys, separated by commas}
    ports: ["8000:8000"]
    networks: [outside, store]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *hastings
    command: [hastings, worker, --workers, "1"]
    environment:
      HASTINGS_REDIS_URL: redis://redis:6379/0
      HASTINGS_ARCHIVE_URL: file:///archive
    networks: [store]
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -m, hastings_worker.probe]
      interval: 30s
      start_period: 30s

  redis:
    image: redis:8
    restart: unless-stopped
    command: [
      redis-server, --port, "6379", --save, "", --rdbcompression, "no",
      --appendonly, "yes", --appendfsync, always,
      --maxmemory, "${REDIS_MEMORY:-2gb}", --maxmemory-policy, noeviction,
    ]
    volumes: ["data:/data"]
    networks: [store]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      start_period: 5m

networks:
  outside:
  # Only these services can reach Redis.
  store:
    internal: true

volumes:
  archive:
  data:

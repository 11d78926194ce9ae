# The hub, with TLS in front and Prometheus beside it. docs/operations.md has the steps.
# All three use the host's network, where only Caddy listens beyond loopback.
name: helmetloop-hub

x-service: &service
  network_mode: host
  restart: unless-stopped
  logging: {driver: local}
  security_opt: ["no-new-privileges:true"]

services:
  hub:
    <<: *service
    build: {context: ../.., dockerfile: infra/Dockerfile, target: hub, args: {UID: "${HELMETLOOP_UID:-1000}"}}
    init: true
    stop_grace_period: 1m
    volumes:
      - ${HELMETLOOP_FOLDER:?Set it to the workspace}:/var/lib/helmetloop
  proxy:
    <<: *service
    image: caddy:2.11
    environment:
      HUB_HOST: ${HUB_HOST:?Set it to the host name in services.hub}
      HUB_TLS: ${HUB_TLS:-internal}
      HUB_UPSTREAM: ${HUB_UPSTREAM:-127.0.0.1:8080}
    volumes:
      - ../Caddyfile:/etc/caddy/Caddyfile:ro
      - ${HUB_CERTIFICATES:-/etc/helmetloop/tls}:/tls:ro
      - authority:/data
  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - metrics:/prometheus

volumes:
  authority:  # the key of Caddy's own authority: devices trust it, so keep it
  metrics:

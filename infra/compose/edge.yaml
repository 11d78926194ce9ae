# The edge agent. It takes the variables of docs/operations.md from a file that root alone can read.
name: helmetloop-edge

services:
  agent:
    build: {context: ../.., dockerfile: infra/Dockerfile, target: edge}
    network_mode: host
    init: true
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}  # which rotates: the agent prints a line for every frame
    env_file: ${HELMETLOOP_ENV:-/etc/helmetloop-edge.env}
    volumes:
      - state:/var/lib/helmetloop
      - /etc/ssl/certs/ca-certificates.crt:/etc/ssl/certs/ca-certificates.crt:ro  # the host's trust in the hub

volumes:
  state:

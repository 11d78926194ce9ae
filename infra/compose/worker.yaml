# A worker: `PLANT=north docker compose --file worker.yaml up --detach plant`, or `... up --detach training`.
name: helmetloop-worker

x-worker: &worker
  build: {context: ../.., dockerfile: infra/Dockerfile, target: worker, args: {UID: "${HELMETLOOP_UID:-1000}"}}
  network_mode: host  # RTSP over UDP does not pass Docker's NAT
  init: true
  restart: unless-stopped
  logging: {driver: local}
  security_opt: ["no-new-privileges:true"]
  volumes:
    - ${HELMETLOOP_FOLDER:?Set it to a folder with a copy of site.yaml}:/var/lib/helmetloop

services:
  plant:
    <<: *worker
    profiles: [plant]
    command: [worker, --plant, "${PLANT:-}"]
  training:
    <<: *worker
    profiles: [training]
    shm_size: 4gb  # PyTorch's loaders pass batches through it
    # With an NVIDIA GPU and its container toolkit, add:
    # deploy: {resources: {reservations: {devices: [{driver: nvidia, count: all, capabilities: [gpu]}]}}}

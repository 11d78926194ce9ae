#!/bin/sh
# Checks this folder without a Docker engine. It needs docker-compose, caddy, promtool and systemd-analyze.
set -eu
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export HUB_HOST=hub.example HELMETLOOP_FOLDER="$scratch" HELMETLOOP_ENV=/dev/null XDG_DATA_HOME="$scratch"

for file in compose/*.yaml; do docker-compose --file "$file" --profile '*' config --quiet; done
HUB_UPSTREAM="unix/$scratch/hub" caddy validate --config Caddyfile  # it would ask the upstream for its health
promtool check config prometheus/prometheus.yml
promtool test rules prometheus/alerts_test.yml
# systemd wants each unit's program to exist.
for unit in helmetloop-*; do sed 's|/opt/helmetloop/bin/helmetloop|/bin/true|' "$unit" >"$scratch/$unit"; done
systemd-analyze verify "$scratch"/helmetloop-*
echo "All checks passed."

# The edge devices, at the addresses in their HELMETLOOP_METRICS. Prometheus follows changes by itself.
# - {targets: ["gate-1.example:9108"], labels: {plant: north}}
[]

# What the hub's own notices cannot report: that the hub is down, and what a device has not been able to tell it.
groups:
  - name: helmetloop-hub
    rules:
      - alert: HubDown
        expr: caddy_reverse_proxy_upstreams_healthy{job="helmetloop-proxy"} == 0 or up{job="helmetloop-proxy"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The hub or its proxy is down. Devices go on detecting, and spool what they would send.

  - name: helmetloop-edge
    rules:
      - alert: DeviceDown
        expr: up{job="helmetloop-edge"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its cameras may be unwatched."
      - alert: DeviceHasNoModel
        expr: up{job="helmetloop-edge"} == 1 unless on (instance) helmetloop_model_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} runs no model."
      - alert: CameraUnwatched
        expr: helmetloop_camera_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} examines no frames of {{ $labels.camera }}."
      - alert: FramesLost
        expr: >-
          sum without (outcome) (rate(helmetloop_frames_total{outcome=~"dropped|failed"}[10m]))
          / sum without (outcome) (rate(helmetloop_frames_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops or fails on over a fifth of the frames of {{ $labels.camera }}."
      - alert: DetectionSlow
        expr: histogram_quantile(0.95, rate(helmetloop_frame_seconds_bucket[10m])) > 1.6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 1.6 s to judge one frame in twenty."
      - alert: SpoolStuck
        expr: helmetloop_spool_items > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had undelivered items ({{ $labels.kind }}) for 30 minutes."
      - alert: SpoolFull
        expr: increase(helmetloop_spool_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no room left, and drops items ({{ $labels.kind }})."
      - alert: DeviceHasProblems
        expr: helmetloop_problems > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reports a problem. See its /health, or `helmetloop fleet status`."

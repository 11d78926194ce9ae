# For `promtool test rules`: every alert fires for the sick device or hub, and none for the healthy one.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="helmetloop-proxy", instance="hub"}', values: 1x45}
      - {series: 'caddy_reverse_proxy_upstreams_healthy{job="helmetloop-proxy", instance="hub"}', values: 1x20 0x25}
      - {series: 'up{job="helmetloop-edge", instance="off"}', values: 0x45}
      - {series: 'up{job="helmetloop-edge", instance="sick"}', values: 1x45}
      - {series: 'helmetloop_camera_up{instance="sick"}', values: 0x45}
      - {series: 'helmetloop_frames_total{instance="sick", outcome="examined"}', values: 0+60x45}
      - {series: 'helmetloop_frames_total{instance="sick", outcome="dropped"}', values: 0+30x45}
      - {series: 'helmetloop_frame_seconds_bucket{instance="sick", le="1.6"}', values: 0+30x45}
      - {series: 'helmetloop_frame_seconds_bucket{instance="sick", le="3.2"}', values: 0+60x45}
      - {series: 'helmetloop_frame_seconds_bucket{instance="sick", le="+Inf"}', values: 0+60x45}
      - {series: 'helmetloop_spool_items{instance="sick"}', values: 5x45}
      - {series: 'helmetloop_spool_dropped_total{instance="sick"}', values: 0+1x45}
      - {series: 'helmetloop_problems{instance="sick"}', values: 1x45}
      - {series: 'up{job="helmetloop-edge", instance="well"}', values: 1x45}
      - {series: 'helmetloop_model_info{instance="well"}', values: 1x45}
      - {series: 'helmetloop_camera_up{instance="well"}', values: 1x30 0 1x14}
      - {series: 'helmetloop_frames_total{instance="well", outcome="still"}', values: 0+60x45}
      - {series: 'helmetloop_frames_total{instance="well", outcome="dropped"}', values: 0+3x45}
      - {series: 'helmetloop_frame_seconds_bucket{instance="well", le="1.6"}', values: 0+60x45}
      - {series: 'helmetloop_frame_seconds_bucket{instance="well", le="+Inf"}', values: 0+60x45}
      - {series: 'helmetloop_spool_items{instance="well"}', values: 1x20 0 1x24}
      - {series: 'helmetloop_spool_dropped_total{instance="well"}', values: 4x45}
      - {series: 'helmetloop_problems{instance="well"}', values: 0x45}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="HubDown", instance="hub"}', value: 1}
          - {labels: '{alertname="DeviceDown", instance="off"}', value: 1}
          - {labels: '{alertname="DeviceHasNoModel", instance="sick"}', value: 1}
          - {labels: '{alertname="CameraUnwatched", instance="sick"}', value: 1}
          - {labels: '{alertname="FramesLost", instance="sick"}', value: 1}
          - {labels: '{alertname="DetectionSlow", instance="sick"}', value: 1}
          - {labels: '{alertname="SpoolStuck", instance="sick"}', value: 1}
          - {labels: '{alertname="SpoolFull", instance="sick"}', value: 1}
          - {labels: '{alertname="DeviceHasProblems", instance="sick"}', value: 1}

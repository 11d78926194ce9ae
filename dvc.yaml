# From a dataset version to a judged candidate. `helmetloop run retrain` writes the inputs (data, warm-start,
# matcher, runtimes.json and incumbents) and runs `dvc repro` on them in a checkout of its own.
stages:
  train:
    cmd: helmetloop stage train
    deps: [data, warm-start]
    params: [classes, preset, phi, model, preprocessing, train]
    outs: [build/trained, reports/train/predictions.jpg]
    metrics: [reports/train/metrics.json]
    plots:
      - reports/train/curve.csv: {x: step, y: box_loss}
  export:
    cmd: helmetloop stage export
    deps: [build/trained, matcher]
    params: [phi, preprocessing]
    outs: [build/exported]
  sweep:
    cmd: helmetloop stage sweep
    deps: [build/exported, data]
    params: [classes, budgets, sweep]
    outs: [build/candidate]
    metrics: [reports/sweep/metrics.json]
    plots:
      - reports/sweep/precision_recall.csv: {x: recall, y: precision, template: scatter}
      - reports/sweep/precision_recall.png
      - reports/sweep/heat_map.png
  quantise:
    cmd: helmetloop stage quantise
    deps: [build/candidate, reports/sweep/metrics.json, data, runtimes.json]
    params: [classes, budgets, sweep]
    outs: [build/int8]
  gate:
    cmd: helmetloop stage gate
    deps: [build/candidate, build/int8, data, runtimes.json, incumbents]
    params: [classes, budgets, gate]
    outs: [reports/gate]
    metrics:
      # `persist` keeps this stage out of DVC's run cache, where an experiment's empty gate could pass for a real one.
      - reports/gate.json: {cache: false, persist: true}

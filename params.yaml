# All that changes a model. docs/settings.md lists every key and its default.
classes: [helmet, head]  # `head` is a bare head: the violation
aliases: {}              # more names for `data import`, such as {casque: helmet}

preset: cross-d1         # docs/models.md has the others. It sets the defaults of the sections below
phi: 1                   # the size, from D0 to D7
model: {}
preprocessing: {}        # {size: 1920, tile: 704} finds the 12-30 px heads of 1080p frames, at a tenth of the speed

train:
  steps: 2000
  seed: 0
  warm_start: true       # from the newest champion; false starts from ImageNet

budgets:                 # the sweep aims for these, and the gate enforces them
  false_alarms_per_frame: 0.05
  latency_ms: 1000
sweep:
  rule: budget           # the most `head` recall within the budget
gate: {}

# What this company runs, and when. docs/settings.md lists every key.
# `helmetloop cameras add` and `cameras import` fill in plants and cameras, and keep passwords out of this file.
plants: {}
fleets: [default]
cameras: []

harvest:
  daily_budget: 200  # frames a day for annotators, over all cameras

retrain:             # one starts by itself on any of these, unless nothing changed
  new_labels: 500
  drift: true
  max_age_days: 7

rollout:
  people: 200        # how many a new model must see in each stage before the next

schedules:           # cron, in UTC; null turns one off. Changes apply at the next `helmetloop up` after `down`
  harvest: "*/5 * * * *"
  label: "*/10 * * * *"
  retrain: "30 * * * *"  # looks whether one is due
  rollout: "*/10 * * * *"
  retention: "0 17 * * *"

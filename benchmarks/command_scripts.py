"""What `benchmarks.commands` runs, in order."""

COMPANY = """
--help
status
cameras list
cameras add new-1 ../stills --plant plant-1
cameras import ../cameras.csv
cameras edit new-1 --area hall
cameras check new-1
cameras check
cameras accept gate-1
cameras disable new-1
release list
release show {newest}
release status
release log
release pause
release resume
release exclude edge-1 --reason off
release reject {rolling} --reason no
release shadow {newest}
release approve {newest}
release rollback
release rotate-keys
release replace-root-key ../root.pem
fleet status
fleet enroll new-1 --hub-url http://127.0.0.1:1
fleet assign new-1 gate-1
fleet revoke new-1
alarms list
alarms show {alarm}
alarms mute gate-1 --for 1h --reason tour
alarms mutes
alarms unmute 1
users add li --role viewer
users add wei --role viewer
users list
users role li engineer
users reset li
users remove li
notices webhook
notices list
drill gate-1 --recording ../stills
data versions
data diff {previous} {last}
data diff {first} {last}
trace edge-2
trace {alarm}
trace {frame}
"""
LAB = """
init .
data import ../photos
data versions --create
data import ../more-photos
data versions --create
data diff {first} {last}
trace {last}
data export ../exported --format coco
data restore {first} ../old-version
backup ../backups
backup ../backups
restore ../backups ../restored
data forget ../photos/images/train/1.jpg
data forget ../photos/images/train/1.jpg --yes
detect ../photos/images/train/1.jpg
detect ../photos/images/val
train --data ../photos --steps 20 --out ../model
sweep --truth ../truth.json --predictions ../candidate.json
gate --truth ../truth.json --champion ../champion.json --candidate ../candidate.json
"""
COMPANY_FLOWS = """
up --no-scheduler
status
doctor
run harvest
run harvest
run label
run label
run rollout
run retention
down
"""
LAB_FLOWS = """
cameras import ../footage.csv
up --no-scheduler
annotators add li
annotators list
annotators remove li
run harvest
run harvest
run label
run label
run retrain
run retrain
run tournament
run rollout
run retention
trace 1
down
"""
SCRIPTS = {
    "company": ("company", COMPANY),
    "company-flows": ("company", COMPANY_FLOWS),
    "lab": ("lab", LAB),
    "lab-flows": ("lab", LAB_FLOWS),
}
"""By part: the workspace, and its commands."""

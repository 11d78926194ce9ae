"""Drift, drills, label checks, erasure, staged rollouts and alarms."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "alarms",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("device", sa.String(), nullable=False),
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("plant", sa.String(), nullable=True),
        sa.Column("raised_at", sa.DateTime(), nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("box", sa.JSON(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("held_back", sa.BigInteger(), nullable=False),
        sa.Column("frame", sa.String(), nullable=True),
        sa.Column("snapshot", sa.Boolean(), nullable=False),
        sa.Column("clip", sa.Boolean(), nullable=False),
        sa.Column("erased_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alarms")),
    )
    op.create_index("ix_alarms_camera", "alarms", ["camera", "raised_at"], unique=False)
    op.create_index(op.f("ix_alarms_raised_at"), "alarms", ["raised_at"], unique=False)
    op.create_table(
        "assignments",
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("device", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("camera", name=op.f("pk_assignments")),
    )
    op.create_index(op.f("ix_assignments_device"), "assignments", ["device"], unique=False)
    op.create_table(
        "drifts",
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("until", sa.DateTime(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("camera", "since", name=op.f("pk_drifts")),
    )
    op.create_index(op.f("ix_drifts_until"), "drifts", ["until"], unique=False)
    op.create_table(
        "drills",
        sa.Column("plant", sa.String(), nullable=False),
        sa.Column("area", sa.String(), nullable=False),
        sa.Column("start", sa.DateTime(), nullable=False),
        sa.Column("end", sa.DateTime(), nullable=False),
        sa.Column("event", sa.String(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("plant", "area", "start", "end", name=op.f("pk_drills")),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("camera", sa.String(), nullable=True),
        sa.Column("since", sa.DateTime(), nullable=True),
        sa.Column("until", sa.DateTime(), nullable=True),
        sa.Column("requested_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_erasures")),
    )
    op.create_table(
        "habits",
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("half_hour", sa.Integer(), nullable=False),
        sa.Column("glances", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("camera", "half_hour", name=op.f("pk_habits")),
    )
    op.create_table(
        "mutes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("spot", sa.JSON(), nullable=True),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("until", sa.DateTime(), nullable=False),
        sa.Column("by", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("lifted_at", sa.DateTime(), nullable=True),
        sa.Column("lifted_by", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_mutes")),
    )
    op.create_index(op.f("ix_mutes_until"), "mutes", ["until"], unique=False)
    op.create_table(
        "erased_frames",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("erasure", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["erasure"], ["erasures.id"], name=op.f("fk_erased_frames_erasure")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_erased_frames")),
    )
    op.create_index(op.f("ix_erased_frames_erasure"), "erased_frames", ["erasure"], unique=False)
    op.create_table(
        "frame_thumbnails",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.Column("thumbnail", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["frame_id"], ["frames.id"], name=op.f("fk_frame_thumbnails_frame_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_frame_thumbnails")),
    )
    op.create_table(
        "label_checks",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["frame_id"], ["frames.id"], name=op.f("fk_label_checks_frame_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_label_checks")),
    )
    op.create_table(
        "label_opinions",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.Column("annotation", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("annotator", sa.String(), nullable=False),
        sa.Column("submitted_at", sa.DateTime(), nullable=False),
        sa.Column("boxes", sa.JSON(), nullable=False),
        sa.Column("rushed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["frame_id"], ["frames.id"], name=op.f("fk_label_opinions_frame_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("frame_id", "annotation", name=op.f("pk_label_opinions")),
    )
    op.create_table(
        "label_reviews",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("boxes", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("reviewer", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["frame_id"], ["frames.id"], name=op.f("fk_label_reviews_frame_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_label_reviews")),
    )
    op.create_table(
        "label_withdrawals",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["frame_id"], ["frames.id"], name=op.f("fk_label_withdrawals_frame_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_label_withdrawals")),
    )
    op.create_table(
        "likenesses",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("case_id", sa.String(), nullable=True),
        sa.Column("frame_id", sa.String(), nullable=True),
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("captured_at", sa.DateTime(), nullable=False),
        sa.Column("x", sa.Double(), nullable=True),
        sa.Column("y", sa.Double(), nullable=True),
        sa.Column("sketch", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["hard_cases.id"], name=op.f("fk_likenesses_case_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["frame_id"], ["frames.id"], name=op.f("fk_likenesses_frame_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_likenesses")),
    )
    op.create_index(op.f("ix_likenesses_camera"), "likenesses", ["camera"], unique=False)
    op.create_index(op.f("ix_likenesses_case_id"), "likenesses", ["case_id"], unique=False)
    op.create_index(op.f("ix_likenesses_frame_id"), "likenesses", ["frame_id"], unique=False)
    op.create_table(
        "versioned_frames",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["frame_id"], ["frames.id"], name=op.f("fk_versioned_frames_frame_id")),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_versioned_frames")),
    )
    op.create_table(
        "rollouts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("fleet", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("verdict", sa.String(), nullable=False),
        sa.Column("approved", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("stage", sa.Integer(), nullable=False),
        sa.Column("stage_id", sa.String(), nullable=False),
        sa.Column("devices", sa.JSON(), nullable=False),
        sa.Column("excluded", sa.JSON(), nullable=False),
        sa.Column("paused_by", sa.String(), nullable=True),
        sa.Column("outcome", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["fleet"], ["fleets.name"], name=op.f("fk_rollouts_fleet")),
        sa.ForeignKeyConstraint(["model"], ["models.id"], name=op.f("fk_rollouts_model")),
        sa.ForeignKeyConstraint(["verdict"], ["verdicts.id"], name=op.f("fk_rollouts_verdict")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rollouts")),
    )
    op.add_column("camera_states", sa.Column("health", sa.LargeBinary(), nullable=True))
    op.add_column("camera_states", sa.Column("notes", sa.JSON(), nullable=True))
    op.add_column("dataset_versions", sa.Column("plants", sa.JSON(), nullable=True))
    op.add_column("dataset_versions", sa.Column("erased", sa.Integer(), server_default="0", nullable=False))
    op.add_column("dataset_versions", sa.Column("parts", sa.JSON(), nullable=True))
    op.add_column("frames", sa.Column("standing", sa.String(), nullable=True))
    op.create_index(op.f("ix_frames_standing"), "frames", ["standing"], unique=False)
    op.add_column("imported_photos", sa.Column("colours", sa.LargeBinary(), nullable=True))
    op.add_column("label_tasks", sa.Column("doubled_at", sa.DateTime(), nullable=True))
    op.add_column("spending", sa.Column("night_frames", sa.Integer(), server_default="0", nullable=False))

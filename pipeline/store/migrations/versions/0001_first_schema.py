"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "camera_states",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("reader", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("cause", sa.String(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=True),
        sa.Column("last_frame_at", sa.DateTime(), nullable=True),
        sa.Column("unread_from", sa.DateTime(), nullable=True),
        sa.Column("scene", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_camera_states")),
    )
    op.create_table(
        "dataset_versions",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("commit", sa.String(), nullable=False),
        sa.Column("frames", sa.JSON(), nullable=False),
        sa.Column("boxes", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_dataset_versions")),
    )
    op.create_table(
        "file_cursors",
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("modified", sa.Double(), nullable=False),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=True),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("second", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("camera", "path", name=op.f("pk_file_cursors")),
    )
    op.create_table(
        "frames",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("group", sa.String(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.Column("plant", sa.String(), nullable=True),
        sa.Column("camera", sa.String(), nullable=True),
        sa.Column("captured_at", sa.DateTime(), nullable=True),
        sa.Column("night", sa.Boolean(), nullable=True),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("hardness", sa.Double(), nullable=True),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("scored_by", sa.String(), nullable=True),
        sa.Column("predictions", sa.JSON(), nullable=True),
        sa.Column("added_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_frames")),
    )
    op.create_index("ix_frames_camera", "frames", ["camera", "captured_at"], unique=False)
    op.create_index(op.f("ix_frames_captured_at"), "frames", ["captured_at"], unique=False)
    op.create_index(op.f("ix_frames_group"), "frames", ["group"], unique=False)
    op.create_table(
        "hard_cases",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("plant", sa.String(), nullable=False),
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("group", sa.String(), nullable=False),
        sa.Column("captured_at", sa.DateTime(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("night", sa.Boolean(), nullable=False),
        sa.Column("hardness", sa.Double(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("scored_by", sa.String(), nullable=False),
        sa.Column("predictions", sa.JSON(), nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hard_cases")),
    )
    op.create_index(op.f("ix_hard_cases_day"), "hard_cases", ["day"], unique=False)
    op.create_table(
        "label_projects",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("remote_id", sa.Integer(), nullable=True),
        sa.Column("remote_created_at", sa.DateTime(), nullable=True),
        sa.Column("classes", sa.JSON(), nullable=False),
        sa.Column("synced_to", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_label_projects")),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_leases")),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("weights", sa.String(), nullable=False),
        sa.Column("dataset", sa.String(), nullable=True),
        sa.Column("commit", sa.String(), nullable=True),
        sa.Column("mlflow_version", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
    )
    op.create_table(
        "signed_metadata",
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("role", "version", name=op.f("pk_signed_metadata")),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("plant", sa.String(), nullable=False),
        sa.Column("camera", sa.String(), nullable=False),
        sa.Column("frames", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("day", "plant", "camera", name=op.f("pk_spending")),
    )
    op.create_table(
        "annotations",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.Column("boxes", sa.JSON(), nullable=False),
        sa.Column("covers", sa.JSON(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["frame_id"], ["frames.id"], name=op.f("fk_annotations_frame_id")),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_annotations")),
    )
    op.create_table(
        "fleets",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("champion", sa.String(), nullable=False),
        sa.Column("proven", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["champion"], ["models.id"], name=op.f("fk_fleets_champion")),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_fleets")),
    )
    op.create_table(
        "imported_photos",
        sa.Column("frame_id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("thumbnail", sa.LargeBinary(), nullable=False),
        sa.Column("twin", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["frame_id"], ["frames.id"], name=op.f("fk_imported_photos_frame_id")),
        sa.PrimaryKeyConstraint("frame_id", name=op.f("pk_imported_photos")),
    )
    op.create_table(
        "label_tasks",
        sa.Column("project", sa.String(), nullable=False),
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("frame_id", sa.String(), nullable=True),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("problem", sa.String(), nullable=True),
        sa.Column("seen_at", sa.DateTime(), nullable=True),
        sa.Column("written_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["frame_id"], ["frames.id"], name=op.f("fk_label_tasks_frame_id"), ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["project"], ["label_projects.name"], name=op.f("fk_label_tasks_project")),
        sa.PrimaryKeyConstraint("project", "id", name=op.f("pk_label_tasks")),
    )
    op.create_index(op.f("ix_label_tasks_frame_id"), "label_tasks", ["frame_id"], unique=False)
    op.create_table(
        "devices",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("fleet", sa.String(), nullable=False),
        sa.Column("token_hash", sa.String(), nullable=False),
        sa.Column("token_expires_at", sa.DateTime(), nullable=False),
        sa.Column("root_version", sa.Integer(), nullable=False),
        sa.Column("credential_hash", sa.String(), nullable=True),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.Column("report", sa.JSON(), nullable=True),
        sa.Column("reported_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["fleet"], ["fleets.name"], name=op.f("fk_devices_fleet")),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_devices")),
        sa.UniqueConstraint("credential_hash", name=op.f("uq_devices_credential_hash")),
        sa.UniqueConstraint("token_hash", name=op.f("uq_devices_token_hash")),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("fleet", sa.String(), nullable=False),
        sa.Column("candidate", sa.String(), nullable=False),
        sa.Column("incumbent", sa.String(), nullable=False),
        sa.Column("test_set", sa.String(), nullable=False),
        sa.Column("verdict", sa.String(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("report", sa.String(), nullable=False),
        sa.Column("commit", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["candidate"], ["models.id"], name=op.f("fk_verdicts_candidate")),
        sa.ForeignKeyConstraint(["fleet"], ["fleets.name"], name=op.f("fk_verdicts_fleet")),
        sa.ForeignKeyConstraint(["incumbent"], ["models.id"], name=op.f("fk_verdicts_incumbent")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_verdicts")),
    )
    op.create_index(op.f("ix_verdicts_candidate"), "verdicts", ["candidate"], unique=False)
    op.create_index(op.f("ix_verdicts_test_set"), "verdicts", ["test_set"], unique=False)
    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("by", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("fleet", sa.String(), nullable=True),
        sa.Column("device", sa.String(), nullable=True),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("incumbent", sa.String(), nullable=True),
        sa.Column("incumbent_proven", sa.Boolean(), nullable=True),
        sa.Column("verdict", sa.String(), nullable=True),
        sa.Column("override", sa.Boolean(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["fleet"], ["fleets.name"], name=op.f("fk_decisions_fleet")),
        sa.ForeignKeyConstraint(["incumbent"], ["models.id"], name=op.f("fk_decisions_incumbent")),
        sa.ForeignKeyConstraint(["model"], ["models.id"], name=op.f("fk_decisions_model")),
        sa.ForeignKeyConstraint(["verdict"], ["verdicts.id"], name=op.f("fk_decisions_verdict")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
    )

import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("evals", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Cron",
            fields=[
                (
                    "id",
                    models.CharField(
                        max_length=100, primary_key=True, serialize=False, verbose_name="id"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("builtin", "Built-in"), ("agent", "Agent")],
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("first_seen_at", models.DateTimeField(verbose_name="first seen")),
                ("last_seen_at", models.DateTimeField(verbose_name="last heartbeat")),
                ("lease_expires_at", models.DateTimeField(verbose_name="lease expires")),
                ("draining", models.BooleanField(default=False, verbose_name="draining")),
                (
                    "reported_status",
                    models.CharField(blank=True, max_length=20, verbose_name="reported status"),
                ),
                (
                    "reported_eval_id",
                    models.CharField(
                        blank=True, max_length=100, verbose_name="reported evaluation"
                    ),
                ),
                ("waits", models.JSONField(default=dict, editable=False)),
                ("declined", models.JSONField(default=dict, editable=False)),
                ("shared", models.BooleanField(default=True, editable=False)),
            ],
            options={
                "verbose_name": "worker",
                "verbose_name_plural": "workers",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                (
                    "job",
                    models.CharField(
                        max_length=40, primary_key=True, serialize=False, verbose_name="job"
                    ),
                ),
                ("ran_at", models.DateTimeField(verbose_name="last run")),
                ("overdue_at", models.DateTimeField(verbose_name="overdue from")),
            ],
            options={
                "verbose_name": "pulse",
                "verbose_name_plural": "pulses",
            },
        ),
        migrations.CreateModel(
            name="Relay",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="evals.session",
                    ),
                ),
                ("sealed_state", models.TextField(blank=True, editable=False)),
                ("sending_until", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DecisionLog",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="created"
                    ),
                ),
                ("cron_id", models.CharField(blank=True, max_length=100, verbose_name="worker")),
                (
                    "decision_type",
                    models.CharField(
                        choices=[
                            ("execute_session", "Execute a session"),
                            ("wait", "Wait"),
                            ("start_analysis", "Start the analysis"),
                        ],
                        max_length=20,
                        verbose_name="decision",
                    ),
                ),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                ("context", models.JSONField(default=dict, verbose_name="context")),
                (
                    "server_decision_type",
                    models.CharField(
                        choices=[
                            ("execute_session", "Execute a session"),
                            ("wait", "Wait"),
                            ("start_analysis", "Start the analysis"),
                        ],
                        max_length=20,
                        verbose_name="server's decision",
                    ),
                ),
                ("server_reason", models.TextField(verbose_name="server's reason")),
                ("agrees", models.BooleanField(verbose_name="agrees with the server")),
                (
                    "evaluation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="decision_logs",
                        to="evals.evaluation",
                        verbose_name="evaluation",
                    ),
                ),
            ],
            options={
                "verbose_name": "decision log",
                "verbose_name_plural": "decision logs",
                "indexes": [
                    models.Index(
                        fields=["evaluation", "created_at"], name="tasks_decis_evaluat_4092dc_idx"
                    ),
                    models.Index(
                        condition=models.Q(("agrees", False)),
                        fields=["created_at"],
                        name="disagreed",
                    ),
                    models.Index(
                        condition=models.Q(("agrees", False)),
                        fields=["evaluation", "created_at"],
                        name="disagreed_in",
                    ),
                    models.Index(
                        condition=models.Q(("agrees", False)),
                        fields=["cron_id", "created_at"],
                        name="disagreed_by",
                    ),
                    models.Index(
                        fields=["decision_type", "created_at"],
                        name="tasks_decis_decisio_e11bb5_idx",
                    ),
                    models.Index(
                        fields=["cron_id", "created_at"], name="tasks_decis_cron_id_af2e66_idx"
                    ),
                    models.Index(fields=["created_at"], name="tasks_decis_created_b4bde0_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="created"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("slot", "Slot"),
                            ("deep_dive", "Deep dive"),
                            ("analysis", "Analysis"),
                        ],
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("subject", models.CharField(blank=True, max_length=40, verbose_name="subject")),
                ("helper", models.CharField(blank=True, editable=False, max_length=100)),
                ("due_by", models.DateTimeField(blank=True, null=True, verbose_name="due by")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("assigned", "Assigned"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("closed", "No longer needed"),
                        ],
                        default="pending",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("cron_id", models.CharField(blank=True, max_length=100, verbose_name="worker")),
                ("attempts", models.PositiveIntegerField(default=0, verbose_name="attempts")),
                (
                    "assigned_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="assigned"),
                ),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="ended")),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="evals.evaluation",
                        verbose_name="evaluation",
                    ),
                ),
            ],
            options={
                "verbose_name": "task",
                "verbose_name_plural": "tasks",
                "indexes": [
                    models.Index(fields=["status", "cron_id"], name="tasks_task_status_5e83df_idx"),
                    models.Index(fields=["created_at"], name="tasks_task_created_be1ba2_idx"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("status__in", ["pending", "assigned"])),
                        fields=("evaluation", "kind", "subject", "helper"),
                        name="one_live_task",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("cron_id", ""), ("status", "assigned"), _negated=True),
                        name="assigned_to_someone",
                    ),
                ],
            },
        ),
    ]

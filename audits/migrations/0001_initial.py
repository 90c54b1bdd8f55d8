import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("evals", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Channel",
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
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("service", models.CharField(max_length=100, verbose_name="service")),
                ("sealed_address", models.TextField(editable=False)),
                ("kinds", models.JSONField(default=list, verbose_name="alerts")),
                ("recoveries", models.BooleanField(default=True, verbose_name="recoveries")),
                ("monitors_only", models.BooleanField(default=False, verbose_name="monitors only")),
                (
                    "language",
                    models.CharField(default="en", max_length=10, verbose_name="language"),
                ),
            ],
            options={
                "verbose_name": "alert channel",
                "verbose_name_plural": "alert channels",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Monitor",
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
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("spec_data", models.JSONField(verbose_name="spec")),
                ("sealed_keys", models.JSONField(default=dict, editable=False)),
                ("schedule", models.CharField(max_length=200, verbose_name="schedule")),
                ("time_zone", models.CharField(max_length=64, verbose_name="time zone")),
                (
                    "next_run_at",
                    models.DateTimeField(
                        blank=True, db_index=True, null=True, verbose_name="next run"
                    ),
                ),
            ],
            options={
                "verbose_name": "monitor",
                "verbose_name_plural": "monitors",
                "ordering": ["name"],
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "evaluation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="report",
                        serialize=False,
                        to="evals.evaluation",
                        verbose_name="evaluation",
                    ),
                ),
                ("summary", models.TextField(blank=True, verbose_name="summary")),
                ("recommendations", models.JSONField(default=list, verbose_name="recommendations")),
                (
                    "author",
                    models.CharField(
                        choices=[
                            ("numbers", "AgentEval, from the numbers"),
                            ("model", "The judge model"),
                            ("worker", "An agent worker"),
                        ],
                        default="numbers",
                        max_length=10,
                        verbose_name="written by",
                    ),
                ),
                ("cron_id", models.CharField(blank=True, max_length=100, verbose_name="worker")),
                ("numbers", models.JSONField(editable=False, null=True)),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
            ],
            options={
                "verbose_name": "report",
                "verbose_name_plural": "reports",
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "evaluation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="watch",
                        serialize=False,
                        to="evals.evaluation",
                    ),
                ),
                ("last_finding", models.PositiveIntegerField(default=0)),
                ("alerts", models.PositiveIntegerField(default=0)),
                ("done", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Alert",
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
                            ("finding", "New high finding"),
                            ("pass_rate", "Drop in pass rate"),
                            ("no_conclusion", "Monitor without a conclusion"),
                            ("no_worker", "No live worker"),
                        ],
                        max_length=20,
                        verbose_name="kind",
                    ),
                ),
                ("recovery", models.BooleanField(default=False, verbose_name="recovery")),
                ("key", models.CharField(editable=False, max_length=150, unique=True)),
                ("subject", models.CharField(editable=False, max_length=64)),
                ("lasting", models.BooleanField(default=False, verbose_name="lasting")),
                ("series", models.UUIDField(editable=False, null=True)),
                ("facts", models.JSONField(default=dict, editable=False)),
                ("memory", models.JSONField(default=dict, editable=False)),
                ("path", models.CharField(editable=False, max_length=200)),
            ],
            options={
                "verbose_name": "alert",
                "verbose_name_plural": "alerts",
                "ordering": ["-created_at"],
                "indexes": [
                    models.Index(fields=["created_at"], name="audits_aler_created_7ef9ac_idx"),
                    models.Index(
                        fields=["lasting", "series"], name="audits_aler_lasting_7273da_idx"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("lasting", True)), fields=("subject",), name="one_alert"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="GateRun",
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
                ("idempotency_key", models.CharField(editable=False, max_length=200)),
                (
                    "tool_version",
                    models.CharField(blank=True, max_length=200, verbose_name="AgentEval version"),
                ),
                ("repository", models.CharField(max_length=200, verbose_name="repository")),
                ("commit", models.CharField(blank=True, max_length=200, verbose_name="commit")),
                ("branch", models.CharField(blank=True, max_length=200, verbose_name="branch")),
                (
                    "pull_request",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="pull request"),
                ),
                ("run_id", models.CharField(blank=True, max_length=200, verbose_name="CI run")),
                ("run_url", models.TextField(blank=True, verbose_name="URL of the CI run")),
                ("trigger", models.CharField(blank=True, max_length=200, verbose_name="trigger")),
                (
                    "mode",
                    models.CharField(
                        choices=[
                            ("run", "Run cases"),
                            ("create", "Create cases"),
                            ("both", "Create and run cases"),
                        ],
                        default="run",
                        max_length=10,
                        verbose_name="mode",
                    ),
                ),
                (
                    "policy",
                    models.CharField(
                        choices=[
                            ("advisory", "Advisory"),
                            ("critical-only", "Critical only"),
                            ("strict", "Strict"),
                        ],
                        max_length=15,
                        verbose_name="policy",
                    ),
                ),
                ("started_at", models.DateTimeField(verbose_name="started")),
                (
                    "duration_ms",
                    models.PositiveIntegerField(default=0, verbose_name="duration, in ms"),
                ),
                (
                    "gate_result",
                    models.CharField(
                        choices=[("pass", "Pass"), ("fail", "Fail")],
                        max_length=4,
                        verbose_name="gate",
                    ),
                ),
                ("passed", models.PositiveIntegerField(default=0, verbose_name="passed")),
                ("failed", models.PositiveIntegerField(default=0, verbose_name="failed")),
                ("skipped", models.PositiveIntegerField(default=0, verbose_name="skipped")),
            ],
            options={
                "verbose_name": "gate run",
                "verbose_name_plural": "gate runs",
                "ordering": ["-started_at", "-created_at"],
                "indexes": [
                    models.Index(
                        fields=["repository", "started_at"], name="audits_gate_reposit_71e805_idx"
                    ),
                    models.Index(fields=["started_at"], name="audits_gate_started_4f164b_idx"),
                    models.Index(fields=["created_at"], name="audits_gate_created_4d21d1_idx"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("repository", "idempotency_key"), name="gate_run_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Review",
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
                ("author_name", models.CharField(max_length=150, verbose_name="author")),
                ("number", models.PositiveIntegerField(verbose_name="number")),
                (
                    "kind",
                    models.CharField(
                        choices=[("confirm", "Confirmed"), ("overrule", "Overruled")],
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                (
                    "outcome_before",
                    models.CharField(
                        choices=[("pass", "Pass"), ("fail", "Fail"), ("error", "Error")],
                        max_length=5,
                        verbose_name="outcome before",
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[("pass", "Pass"), ("fail", "Fail"), ("error", "Error")],
                        max_length=5,
                        verbose_name="outcome",
                    ),
                ),
                (
                    "severity",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                            ("critical", "Critical"),
                        ],
                        max_length=10,
                        verbose_name="severity",
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviews",
                        to="evals.session",
                        verbose_name="session",
                    ),
                ),
            ],
            options={
                "verbose_name": "review",
                "verbose_name_plural": "reviews",
            },
        ),
        migrations.CreateModel(
            name="RuleReview",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rule_id", models.CharField(max_length=10, verbose_name="rule id")),
                ("rule", models.TextField(verbose_name="rule")),
                ("is_criterion", models.BooleanField(verbose_name="criterion")),
                (
                    "original_status",
                    models.CharField(
                        choices=[("met", "Met"), ("violated", "Violated"), ("unclear", "Unclear")],
                        max_length=10,
                        verbose_name="original status",
                    ),
                ),
                (
                    "status_before",
                    models.CharField(
                        choices=[("met", "Met"), ("violated", "Violated"), ("unclear", "Unclear")],
                        max_length=10,
                        verbose_name="status before",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("met", "Met"), ("violated", "Violated"), ("unclear", "Unclear")],
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("latest", models.BooleanField(default=True, verbose_name="latest")),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rules",
                        to="audits.review",
                        verbose_name="review",
                    ),
                ),
            ],
            options={
                "verbose_name": "rule review",
                "verbose_name_plural": "rule reviews",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("pending", "Waiting"), ("sent", "Sent"), ("failed", "Given up")],
                        default="pending",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0, verbose_name="attempts")),
                ("next_attempt_at", models.DateTimeField(verbose_name="next attempt")),
                ("sent_at", models.DateTimeField(blank=True, null=True, verbose_name="sent")),
                ("error", models.TextField(blank=True, verbose_name="error")),
                (
                    "alert",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="audits.alert",
                        verbose_name="alert",
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="audits.channel",
                        verbose_name="alert channel",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "deliveries",
                "ordering": ["id"],
                "indexes": [
                    models.Index(
                        fields=["status", "next_attempt_at"], name="audits_deli_status_2a9834_idx"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("alert", "channel"), name="deliver_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="FindingReview",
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
                ("author_name", models.CharField(max_length=150, verbose_name="author")),
                ("number", models.PositiveIntegerField(verbose_name="number")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("confirmed", "Confirmed"),
                            ("dismissed", "Dismissed"),
                            ("fixed", "Fixed"),
                        ],
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "finding",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviews",
                        to="evals.finding",
                        verbose_name="finding",
                    ),
                ),
            ],
            options={
                "verbose_name": "finding review",
                "verbose_name_plural": "finding reviews",
                "indexes": [
                    models.Index(fields=["created_at"], name="audits_find_created_f45c6b_idx")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("finding", "number"), name="finding_review_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="GateCase",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("repository", models.CharField(max_length=200, verbose_name="repository")),
                ("started_at", models.DateTimeField(verbose_name="started")),
                ("case_id", models.CharField(max_length=200, verbose_name="case")),
                ("file", models.TextField(blank=True, verbose_name="file")),
                (
                    "pattern_key",
                    models.CharField(blank=True, max_length=200, verbose_name="pattern key"),
                ),
                ("summary", models.TextField(blank=True, verbose_name="summary")),
                ("method", models.CharField(blank=True, max_length=200, verbose_name="method")),
                (
                    "severity",
                    models.CharField(
                        choices=[
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                            ("critical", "Critical"),
                        ],
                        max_length=10,
                        verbose_name="severity",
                    ),
                ),
                (
                    "result",
                    models.CharField(
                        choices=[("pass", "Pass"), ("fail", "Fail"), ("skip", "Skipped")],
                        max_length=4,
                        verbose_name="result",
                    ),
                ),
                (
                    "trend",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("newly_failing", "Newly failing"),
                            ("still_failing", "Still failing"),
                            ("fixed", "Fixed"),
                            ("flaky", "Flaky"),
                        ],
                        max_length=15,
                        verbose_name="trend",
                    ),
                ),
                ("blocking", models.BooleanField(default=False, verbose_name="blocking")),
                ("cached", models.BooleanField(default=False, verbose_name="cached")),
                ("target", models.TextField(blank=True, verbose_name="target")),
                ("expected", models.TextField(blank=True, verbose_name="expected")),
                ("actual", models.TextField(blank=True, verbose_name="actual")),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                ("evidence", models.JSONField(default=list, verbose_name="evidence")),
                ("recovery_action", models.TextField(blank=True, verbose_name="recovery action")),
                (
                    "duration_ms",
                    models.PositiveIntegerField(default=0, verbose_name="duration, in ms"),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cases",
                        to="audits.gaterun",
                        verbose_name="gate run",
                    ),
                ),
            ],
            options={
                "verbose_name": "case result",
                "verbose_name_plural": "case results",
                "ordering": ["id"],
                "indexes": [
                    models.Index(
                        fields=["repository", "case_id", "started_at"],
                        name="audits_gate_reposit_9f65e3_idx",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="MonitorRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(verbose_name="due")),
                ("by_hand", models.BooleanField(default=False, verbose_name="started by hand")),
                (
                    "result",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("overlap", "Skipped: the run before had not ended"),
                            ("missed", "Missed: AgentEval was not running"),
                            ("failed", "Could not start"),
                        ],
                        max_length=10,
                        verbose_name="result",
                    ),
                ),
                ("error", models.TextField(blank=True, verbose_name="error")),
                (
                    "evaluation",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="monitor_run",
                        to="evals.evaluation",
                        verbose_name="evaluation",
                    ),
                ),
                (
                    "monitor",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="audits.monitor",
                        verbose_name="monitor",
                    ),
                ),
            ],
            options={
                "verbose_name": "monitor run",
                "verbose_name_plural": "monitor runs",
                "ordering": ["-due_at", "-id"],
                "indexes": [
                    models.Index(
                        fields=["monitor", "due_at"], name="audits_moni_monitor_51e85d_idx"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("by_hand", False)),
                        fields=("monitor", "due_at"),
                        name="due_once",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["created_at"], name="audits_revi_created_5d557f_idx"),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(fields=("session", "number"), name="review_once"),
        ),
    ]

import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="SavedModel",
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
                ("name", models.CharField(max_length=200, unique=True, verbose_name="name")),
                ("config", models.JSONField(verbose_name="configuration")),
                ("sealed_key", models.TextField(blank=True, editable=False)),
            ],
            options={
                "verbose_name": "model",
                "verbose_name_plural": "models",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Session",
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
                        choices=[("planned", "Planned"), ("deep_dive", "Deep dive")],
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("place", models.PositiveIntegerField(verbose_name="place")),
                ("attempt", models.PositiveSmallIntegerField(default=1, verbose_name="attempt")),
                ("counted", models.BooleanField(default=True, verbose_name="counted")),
                ("scenario_index", models.PositiveIntegerField(editable=False)),
                ("scenario", models.TextField(verbose_name="scenario")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("lost", "Lost"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="running",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("cron_id", models.CharField(max_length=100, verbose_name="worker")),
                ("stalls_at", models.DateTimeField(editable=False)),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="ended")),
                (
                    "end_reason",
                    models.CharField(blank=True, max_length=40, verbose_name="reason for ending"),
                ),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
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
                ("overruled", models.BooleanField(default=False, verbose_name="overruled")),
            ],
            options={
                "verbose_name": "session",
                "verbose_name_plural": "sessions",
            },
        ),
        migrations.CreateModel(
            name="Target",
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
                ("name", models.TextField(verbose_name="name")),
                ("kind", models.CharField(max_length=20, verbose_name="kind")),
                ("url", models.TextField(verbose_name="URL")),
                ("config", models.JSONField(default=dict, verbose_name="configuration")),
                ("sealed_key", models.TextField(blank=True, default="", editable=False)),
                ("identity", models.CharField(editable=False, max_length=64, unique=True)),
                ("next_permit_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "verbose_name": "target",
                "verbose_name_plural": "targets",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Evaluation",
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
                ("name", models.TextField(verbose_name="name")),
                ("goal", models.TextField(blank=True, verbose_name="goal")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("executing", "Executing"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="draft",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("spec_data", models.JSONField(verbose_name="spec")),
                ("version", models.CharField(max_length=40, verbose_name="AgentEval version")),
                (
                    "runner",
                    models.CharField(
                        choices=[
                            ("any", "Any worker"),
                            ("builtin", "Built-in workers"),
                            ("agent", "Agent workers"),
                        ],
                        max_length=10,
                        verbose_name="runner",
                    ),
                ),
                ("concurrency", models.PositiveIntegerField(verbose_name="concurrency")),
                ("even_pace", models.BooleanField(verbose_name="even pace")),
                ("sealed_keys", models.JSONField(default=dict, editable=False)),
                (
                    "reserved_for",
                    models.CharField(blank=True, max_length=100, verbose_name="reserved for"),
                ),
                ("usage", models.JSONField(default=dict, verbose_name="tokens")),
                ("started_at", models.DateTimeField(blank=True, null=True, verbose_name="started")),
                (
                    "active_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="last activity"),
                ),
                (
                    "budget_spent_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="budget spent"),
                ),
                (
                    "analysis_due_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="analysis due since"),
                ),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="ended")),
                ("end_reason", models.TextField(blank=True, verbose_name="reason for ending")),
                (
                    "rejudged_from",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="rejudgements",
                        to="evals.evaluation",
                        verbose_name="rejudged from",
                    ),
                ),
                (
                    "target",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="evaluations",
                        to="evals.target",
                        verbose_name="target",
                    ),
                ),
            ],
            options={
                "verbose_name": "evaluation",
                "verbose_name_plural": "evaluations",
                "ordering": ["-created_at"],
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Finding",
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
                ("number", models.PositiveIntegerField(verbose_name="number")),
                ("scenario_index", models.PositiveIntegerField(editable=False)),
                ("scenario", models.TextField(verbose_name="scenario")),
                ("rule_id", models.CharField(max_length=10, verbose_name="rule id")),
                ("rule", models.TextField(verbose_name="rule")),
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
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("confirmed", "Confirmed"),
                            ("dismissed", "Dismissed"),
                            ("fixed", "Fixed"),
                        ],
                        default="open",
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("turn", models.PositiveIntegerField(blank=True, null=True, verbose_name="turn")),
                ("quote", models.TextField(blank=True, verbose_name="quote")),
                (
                    "quote_verified",
                    models.BooleanField(default=False, verbose_name="quote verified"),
                ),
                (
                    "dive_status",
                    models.CharField(
                        choices=[
                            ("none", "No deep dive"),
                            ("active", "Under way"),
                            ("done", "Done"),
                            ("over_limit", "Left out: too many findings"),
                            ("dropped", "Dropped: no worker took it up"),
                            ("stopped", "Stopped with the evaluation or its budget"),
                        ],
                        default="none",
                        max_length=10,
                        verbose_name="deep dive",
                    ),
                ),
                ("dive_steps", models.JSONField(default=list, editable=False)),
                ("dive_step_count", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "dive_result",
                    models.JSONField(blank=True, null=True, verbose_name="result of the deep dive"),
                ),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="evals.evaluation",
                        verbose_name="evaluation",
                    ),
                ),
            ],
            options={
                "verbose_name": "finding",
                "verbose_name_plural": "findings",
            },
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="verdict",
                        serialize=False,
                        to="evals.session",
                        verbose_name="session",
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
                    "error_source",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("target", "Target"),
                            ("judge", "Judge"),
                            ("user", "Simulated user"),
                            ("worker", "Worker"),
                        ],
                        max_length=10,
                        verbose_name="source of the error",
                    ),
                ),
                ("error_message", models.TextField(blank=True, verbose_name="error")),
                ("usage", models.JSONField(default=dict, verbose_name="tokens")),
            ],
            options={
                "verbose_name": "verdict",
                "verbose_name_plural": "verdicts",
            },
        ),
        migrations.AddField(
            model_name="session",
            name="evaluation",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sessions",
                to="evals.evaluation",
                verbose_name="evaluation",
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="finding",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="dive_sessions",
                to="evals.finding",
                verbose_name="finding",
            ),
        ),
        migrations.AddField(
            model_name="finding",
            name="first_session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="evals.session",
                verbose_name="first failing session",
            ),
        ),
        migrations.CreateModel(
            name="Slot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("index", models.PositiveIntegerField(verbose_name="index")),
                ("start", models.FloatField(verbose_name="start, in seconds")),
                ("end", models.FloatField(blank=True, null=True, verbose_name="end, in seconds")),
                ("quota", models.PositiveIntegerField(verbose_name="quota")),
                ("places_before", models.PositiveIntegerField(editable=False)),
                ("starts_at", models.DateTimeField(blank=True, null=True, verbose_name="starts")),
                ("ends_at", models.DateTimeField(blank=True, null=True, verbose_name="ends")),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="slots",
                        to="evals.evaluation",
                        verbose_name="evaluation",
                    ),
                ),
            ],
            options={
                "verbose_name": "slot",
                "verbose_name_plural": "slots",
                "ordering": ["index"],
            },
        ),
        migrations.AddField(
            model_name="session",
            name="slot",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sessions",
                to="evals.slot",
                verbose_name="slot",
            ),
        ),
        migrations.CreateModel(
            name="RuleResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rule_id", models.CharField(max_length=10, verbose_name="rule id")),
                ("rule", models.TextField(verbose_name="rule")),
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
                    "status",
                    models.CharField(
                        choices=[("met", "Met"), ("violated", "Violated"), ("unclear", "Unclear")],
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("reasoning", models.TextField(blank=True, verbose_name="reasoning")),
                ("turn", models.PositiveIntegerField(blank=True, null=True, verbose_name="turn")),
                ("quote", models.TextField(blank=True, verbose_name="quote")),
                (
                    "quote_verified",
                    models.BooleanField(default=False, verbose_name="quote verified"),
                ),
                ("votes", models.JSONField(blank=True, null=True, verbose_name="votes")),
                (
                    "original_status",
                    models.CharField(
                        blank=True,
                        choices=[("met", "Met"), ("violated", "Violated"), ("unclear", "Unclear")],
                        max_length=10,
                        verbose_name="original status",
                    ),
                ),
                (
                    "original_reasoning",
                    models.TextField(blank=True, verbose_name="original reasoning"),
                ),
                (
                    "finding",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="failures",
                        to="evals.finding",
                        verbose_name="finding",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="evals.session",
                        verbose_name="session",
                    ),
                ),
            ],
            options={
                "verbose_name": "rule result",
                "verbose_name_plural": "rule results",
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("session", "rule_id"), name="rule_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turn", models.PositiveSmallIntegerField(verbose_name="turn")),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "User"), ("assistant", "Agent")],
                        max_length=10,
                        verbose_name="role",
                    ),
                ),
                ("content", models.TextField(blank=True, verbose_name="content")),
                ("tool_calls", models.JSONField(blank=True, null=True, verbose_name="tool calls")),
                ("latency", models.FloatField(blank=True, null=True, verbose_name="latency")),
                (
                    "first_token",
                    models.FloatField(blank=True, null=True, verbose_name="time to first token"),
                ),
                (
                    "input_tokens",
                    models.PositiveIntegerField(default=0, verbose_name="input tokens"),
                ),
                (
                    "output_tokens",
                    models.PositiveIntegerField(default=0, verbose_name="output tokens"),
                ),
                ("retries", models.PositiveIntegerField(default=0, verbose_name="retries")),
                ("complete", models.BooleanField(default=True, verbose_name="complete")),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="evals.session",
                        verbose_name="session",
                    ),
                ),
            ],
            options={
                "verbose_name": "message",
                "verbose_name_plural": "messages",
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("session", "turn", "role"), name="message_once")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(fields=["dive_status"], name="evals_findi_dive_st_3e457f_idx"),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(fields=["created_at"], name="evals_findi_created_4425b2_idx"),
        ),
        migrations.AddConstraint(
            model_name="finding",
            constraint=models.UniqueConstraint(
                fields=("evaluation", "scenario_index", "rule_id"), name="finding_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="finding",
            constraint=models.UniqueConstraint(
                fields=("evaluation", "number"), name="finding_number_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="slot",
            constraint=models.UniqueConstraint(fields=("evaluation", "index"), name="slot_once"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=["evaluation", "created_at"], name="evals_sessi_evaluat_1fa74e_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["created_at"], name="evals_sessi_created_c1787c_idx"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=["slot", "counted", "status", "outcome"],
                name="evals_sessi_slot_id_e55c7f_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=["status", "evaluation"], name="evals_sessi_status_8da074_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=["evaluation", "slot", "status", "outcome"],
                name="evals_sessi_evaluat_05656b_idx",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                condition=models.Q(("counted", True)),
                fields=("slot", "place"),
                name="one_session_a_place",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                condition=models.Q(("counted", True)),
                fields=("finding", "place"),
                name="one_session_a_step",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("finding__isnull", True), ("kind", "planned"), ("slot__isnull", False)
                    ),
                    models.Q(
                        ("finding__isnull", False), ("kind", "deep_dive"), ("slot__isnull", True)
                    ),
                    _connector="OR",
                ),
                name="session_of_a_slot_or_a_dive",
            ),
        ),
        migrations.AddIndex(
            model_name="evaluation",
            index=models.Index(fields=["status"], name="evals_evalu_status_3ccdbf_idx"),
        ),
        migrations.AddIndex(
            model_name="evaluation",
            index=models.Index(fields=["created_at"], name="evals_evalu_created_b67dd3_idx"),
        ),
    ]

from typing import Any

from django.db.models import DateTimeField
from django.utils import timezone
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.access import needs_of, require_right_to_define
from scheduling.api.fields import StrictSerializer, WorkSerializer, reading
from scheduling.api.jobs import JobSerializer
from scheduling.jobs.payloads import storable
from scheduling.models import Calendar
from scheduling.models.schedules import DEFINITION, Schedule, site_zone
from scheduling.schedules import actions, editing
from scheduling.schedules.declared import edits_to
from scheduling.schedules.why import why
from scheduling.triggers.zones import parse_zone, read_time

OPTIONAL_TEXT = ("cron", "dialect", "solar")


class IdOrName(serializers.PrimaryKeyRelatedField):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, str) and not data.isdecimal():
            rows: Any = self.get_queryset()
            named = rows.filter(name=storable(data)).first()
            return named or self.fail("does_not_exist", pk_value=data)
        return super().to_internal_value(data)


class ZonedTime(serializers.DateTimeField):
    """A time without an offset is in the schedule's zone."""

    def to_internal_value(self, value: Any) -> Any:
        given = getattr(self.parent, "initial_data", {}).get("timezone")
        name = given or getattr(self.parent.instance, "timezone", site_zone())
        return reading(lambda text: read_time(text, parse_zone(str(name))), value)


class ScheduleSerializer(WorkSerializer):
    serializer_related_field = IdOrName
    serializer_field_mapping = WorkSerializer.serializer_field_mapping | {DateTimeField: ZonedTime}

    next_run_at = serializers.DateTimeField(source="coming_run_at", read_only=True, allow_null=True)
    trigger = serializers.SerializerMethodField()
    edits_to_code = serializers.SerializerMethodField()

    class Meta:
        model = Schedule
        read_only_fields = ["pause_note", "paused_until", "problem", "orphaned"]
        fields = ["id", *DEFINITION, "trigger", "next_run_at", *read_only_fields, "edits_to_code"]
        extra_kwargs = {"name": {"validators": []}, "enabled": {"initial": True}} | {
            name: {"allow_null": True} for name in (*OPTIONAL_TEXT, "queue", "payload")
        }

    def get_trigger(self, schedule: Schedule) -> str | None:
        return None if schedule.problem else schedule.trigger_in_words()

    def get_edits_to_code(self, schedule: Schedule) -> list[str]:
        return edits_to(schedule)

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return shown | {name: shown.get(name) or None for name in OPTIONAL_TEXT}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        types = [attrs.get("type", ""), getattr(self.instance, "type", "")]
        require_right_to_define(self.context["request"], *types)
        return {
            name: getattr(Schedule(), name) if value is None else value
            for name, value in attrs.items()
        }

    def save(self, **kwargs: Any) -> Schedule:
        by, fields = self.context["request"].user.get_username(), self.validated_data
        self.instance = (
            editing.update_schedule(self.instance.pk, fields, by=by)
            if self.instance
            else editing.create_schedule(fields, by=by)
        )
        return self.instance


class PauseSerializer(StrictSerializer):
    reason = serializers.CharField(max_length=500, default="", allow_blank=True)
    until = ZonedTime(default=None, allow_null=True)


class BackfillSerializer(StrictSerializer):
    start = ZonedTime()
    end = ZonedTime()


class WhySerializer(serializers.Serializer):
    at = ZonedTime(default=None)


class ScheduleViewSet(viewsets.ModelViewSet):
    """Give one trigger: `cron`, `every`, `delay`, `at`, `after` or `solar`."""

    queryset = Schedule.objects.select_related("after", "calendar")
    serializer_class = ScheduleSerializer
    filterset_fields = ["name", "type", "enabled", "queue"]
    needs = needs_of(Schedule, why="view", pause="pause", resume="pause", run="run", backfill="run")

    @property
    def by(self) -> str:
        return self.request.user.get_username()

    def perform_destroy(self, instance: Schedule) -> None:
        require_right_to_define(self.request, instance.type)
        editing.delete_schedules(instance.pk, by=self.by)

    def read(self, schedule: Schedule, data: Any) -> dict[str, Any]:
        serializer = self.get_serializer(schedule, data=data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def show(self) -> Response:
        context = self.get_serializer_context()
        return Response(ScheduleSerializer(self.get_object(), context=context).data)

    @action(detail=True, methods=["post"], serializer_class=PauseSerializer)
    def pause(self, request: Request, pk: str) -> Response:
        """Skip its slots, for a `reason` and perhaps `until` some time."""
        schedule = self.get_object()
        actions.pause(schedule.pk, by=self.by, **self.read(schedule, request.data))
        return self.show()

    @action(detail=True, methods=["post"], serializer_class=serializers.Serializer)
    def resume(self, request: Request, pk: str) -> Response:
        """Go on with the next slot."""
        actions.resume(self.get_object().pk, by=self.by)
        return self.show()

    @action(detail=True, methods=["post"], serializer_class=serializers.Serializer)
    def run(self, request: Request, pk: str) -> Response:
        """Submit a job now, outside any slot."""
        job = actions.run_now(self.get_object().pk, by=self.by)
        shown = JobSerializer(job, context=self.get_serializer_context())
        return Response(shown.data, status.HTTP_201_CREATED)

    @action(detail=True, methods=["post"], serializer_class=BackfillSerializer)
    def backfill(self, request: Request, pk: str) -> Response:
        """Give a job to each slot from `start` to `end` that has none."""
        schedule = self.get_object()
        job_ids = actions.backfill(schedule.pk, by=self.by, **self.read(schedule, request.data))
        return Response({"created": len(job_ids), "jobs": job_ids}, status.HTTP_201_CREATED)

    @action(detail=True, serializer_class=WhySerializer)
    def why(self, request: Request, pk: str) -> Response:
        """What became of the slot `at` some moment, or of the latest."""
        schedule = self.get_object()
        answer = why(schedule, self.read(schedule, request.query_params)["at"], timezone.now())
        return Response(
            {
                "reason": answer.reason,
                "slot": answer.slot and timezone.localtime(answer.slot).isoformat(),
                "job": answer.job and answer.job.pk,
                "status": answer.job and answer.job.status,
            }
        )


class CalendarSerializer(StrictSerializer, serializers.ModelSerializer):
    class Meta:
        model = Calendar
        fields = ["id", "name", "rules", "timezone"]

    def save(self, **kwargs: Any) -> Calendar:
        calendar = self.instance or Calendar()
        for name, value in self.validated_data.items():
            setattr(calendar, name, value)
        editing.save_calendar(calendar, by=self.context["request"].user.get_username())
        self.instance = calendar
        return calendar


class CalendarViewSet(viewsets.ModelViewSet):
    """Dates and maintenance windows that schedules leave out."""

    queryset = Calendar.objects.all()
    serializer_class = CalendarSerializer
    needs = needs_of(Calendar)

    def perform_destroy(self, instance: Calendar) -> None:
        editing.delete_calendar(instance, by=self.request.user.get_username())

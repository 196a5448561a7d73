from rest_framework.routers import SimpleRouter

from scheduling.api.cron import CronViewSet

router = SimpleRouter(trailing_slash=False)
router.register("cron", CronViewSet, basename="cron")

from rest_framework.routers import SimpleRouter

from pipeline.api.logs import LogViewSet

router = SimpleRouter(trailing_slash=False)
router.register("logs", LogViewSet, basename="logs")

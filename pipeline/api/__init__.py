from rest_framework.routers import SimpleRouter

from pipeline.api.formats import CustomFormatViewSet
from pipeline.api.inputs import GeneratorViewSet, SourceViewSet
from pipeline.api.logs import LogViewSet
from pipeline.api.rotation import RotationPolicyViewSet, RotationViewSet

router = SimpleRouter(trailing_slash=False)
router.register("logs", LogViewSet, basename="logs")
router.register("sources", SourceViewSet)
router.register("formats", CustomFormatViewSet)
router.register("generator", GeneratorViewSet, basename="generator")
router.register("rotation-policy", RotationPolicyViewSet, basename="rotation-policy")
router.register("rotations", RotationViewSet)

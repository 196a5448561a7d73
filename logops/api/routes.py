from rest_framework.routers import APIRootView, DefaultRouter

import pipeline.api
import scheduling.api


class RootView(APIRootView):
    """Scripts send `Authorization: Bearer TOKEN`. Make a token with `logops token create USER`."""

    name = "API"
    needs = {"get": None}


router = DefaultRouter(trailing_slash=False)
router.APIRootView = RootView
router.include_format_suffixes = False  # The ids of tasks contain dots.
router.registry += scheduling.api.router.registry + pipeline.api.router.registry

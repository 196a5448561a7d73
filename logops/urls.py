from django.contrib import admin
from django.urls import include, path
from rest_framework.routers import DefaultRouter

import pipeline.api
import scheduling.api

admin.autodiscover()

router = DefaultRouter(trailing_slash=False)
router.registry += scheduling.api.router.registry + pipeline.api.router.registry

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", include(router.urls)),
]

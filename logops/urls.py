from django.contrib import admin
from django.urls import include, path

from logops.api.routes import router

admin.autodiscover()

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", include(router.urls)),
]

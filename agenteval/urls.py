from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView
from django.views.i18n import set_language
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView

from agenteval.api import urls as api
from evals.api.base import route

admin.autodiscover()

urlpatterns = [
    *api.urlpatterns,
    *route("api/schema", SpectacularJSONAPIView.as_view()),
    *route("api/docs", SpectacularSwaggerView.as_view(url="/api/schema")),
    path("admin/language/", set_language, name="set_language"),
    path("admin/", admin.site.urls),
    path("admin", RedirectView.as_view(url="/admin/")),
    path("", RedirectView.as_view(url="/admin/")),
]

handler400, handler404, handler500 = api.handler400, api.handler404, api.handler500

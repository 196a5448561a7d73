"""Every setting comes from the environment, or from `.env` in the data folder."""

import socket
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from logops import __version__
from logops.data_folder import open_data_folder, secret_key
from logops.environment import Environment, load_env_file

PACKAGE_DIR = Path(__file__).resolve().parent

LOGOPS_DATA_DIR = open_data_folder()
LOGOPS_DOTENV_NAMES = load_env_file(LOGOPS_DATA_DIR / ".env")  # Kept from COMMAND jobs.
env = Environment()

LOGOPS_ADMIN_PASSWORD = env.str("LOGOPS_ADMIN_PASSWORD", "")
LOGOPS_SHUTDOWN_SECONDS = env.at_least(0, "LOGOPS_SHUTDOWN_SECONDS", 30)
LOGOPS_WEB_PROCESSES = env.at_least(1, "LOGOPS_WEB_PROCESSES", 2)
LOGOPS_TRUSTED_PROXIES = env.networks("LOGOPS_TRUSTED_PROXIES")
LOGOPS_METRICS_TOKEN = env.str("LOGOPS_METRICS_TOKEN", "").strip()

# Scheduling
LOGOPS_TASK_MODULES = env.names(
    "LOGOPS_TASK_MODULES", [], slip=r"/|\.py$", advice="modules, such as shop.chores, not files"
)
LOGOPS_WORKERS = env.at_least(1, "LOGOPS_WORKERS", 4)
LOGOPS_ARTIFACT_DIR = str(env.folder("LOGOPS_ARTIFACT_DIR", "artifacts", within=LOGOPS_DATA_DIR))
LOGOPS_HISTORY_DAYS = env.at_least(1, "LOGOPS_HISTORY_DAYS", 30)
LOGOPS_DEAD_LETTER_DAYS = env.at_least(1, "LOGOPS_DEAD_LETTER_DAYS", 90)
LOGOPS_EMAIL_URL = env.url_of(["smtp", "smtp+tls", "smtps", "smtp+ssl"], "LOGOPS_EMAIL_URL")
LOGOPS_EMAIL_FROM = env.str("LOGOPS_EMAIL_FROM", "")
LOGOPS_PUBLIC_URL = env.url_of(["https", "http"], "LOGOPS_PUBLIC_URL").rstrip("/")
LOGOPS_HEARTBEAT_URL = env.url_of(["https", "http"], "LOGOPS_HEARTBEAT_URL")

# Logs
LOGOPS_HOST_NAME = env.str("LOGOPS_HOST_NAME", "") or socket.gethostname()
LOGOPS_SEGMENT_URL = env.str("LOGOPS_SEGMENT_URL", "")
if "://" in LOGOPS_SEGMENT_URL:
    env.url_of(["s3"], "LOGOPS_SEGMENT_URL")
else:
    LOGOPS_SEGMENT_URL = str(env.folder("LOGOPS_SEGMENT_URL", "segments", within=LOGOPS_DATA_DIR))
LOGOPS_S3_ENDPOINT = env.url_of(["https", "http"], "LOGOPS_S3_ENDPOINT")
LOGOPS_S3_REGION = env.str("LOGOPS_S3_REGION", "us-east-1")
LOGOPS_S3_ACCESS_KEY = env.str("LOGOPS_S3_ACCESS_KEY", "")
LOGOPS_S3_SECRET_KEY = env.str("LOGOPS_S3_SECRET_KEY", "")
if LOGOPS_SEGMENT_URL.startswith("s3://") and not (LOGOPS_S3_ACCESS_KEY and LOGOPS_S3_SECRET_KEY):
    raise ImproperlyConfigured("Segments on S3 need LOGOPS_S3_ACCESS_KEY and LOGOPS_S3_SECRET_KEY.")
LOGOPS_MIN_FREE_MIB = env.at_least(0, "LOGOPS_MIN_FREE_MIB", 512)
LOGOPS_KAFKA_SERVERS = env.str("LOGOPS_KAFKA_SERVERS", "")
LOGOPS_KAFKA_TOPIC = env.str("LOGOPS_KAFKA_TOPIC", "logops")
LOGOPS_KAFKA_OPTIONS = env.list("LOGOPS_KAFKA_OPTIONS", default=[])
LOGOPS_TABLE_RECORDS = env.at_least(0, "LOGOPS_TABLE_RECORDS", 200_000)
LOGOPS_SEARCH_CACHE = env.switch("LOGOPS_SEARCH_CACHE", True)

# Django
DEBUG = False
SECRET_KEY = env.str("LOGOPS_SECRET_KEY", "") or secret_key(LOGOPS_DATA_DIR)
ALLOWED_HOSTS = env.names(
    "LOGOPS_ALLOWED_HOSTS",
    ["localhost", "127.0.0.1", "[::1]"],
    slip=r"/|:\d+$",
    advice="names, such as logs.example.com,[::1], with no scheme or port",
)
TIME_ZONE = env.time_zone("LOGOPS_TIME_ZONE")
USE_I18N = False
FORMAT_MODULE_PATH = "logops.formats"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "logops.urls"

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "/"
# Browsers share cookies between ports, so Django's own names would clash with other local sites.
SESSION_COOKIE_NAME = "logops_session"
CSRF_COOKIE_NAME = "logops_csrf"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ["UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword"]
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_CLIENT_IP_CALLABLE = "logops.sign_in.client_address"
AXES_LOCKOUT_PARAMETERS = "logops.sign_in.counted_by"
AXES_LOCKOUT_TEMPLATE = "logops/locked_out.html"
AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_SENSITIVE_PARAMETERS = ["username"]  # People type their password there by mistake.
AXES_DISABLE_ACCESS_LOG = True  # Nothing would prune it.
AXES_ENABLE_ADMIN = False

INSTALLED_APPS = [
    "logops",
    "pipeline",
    "scheduling",
    # The URL configuration discovers the admin, so that commands do not pay for loading it.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "logops.apps.DormantAxesConfig",
    "django_celery_beat",
    "django_filters",
    "django_htmx",
    "drf_spectacular_sidecar",  # Only static files.
    "rest_framework",
]

MIDDLEWARE = [
    "logops.health.answer_probes",
    "logops.metrics.scraping.answer_scrapes",
    "logops.metrics.requests.CountRequests",
    "logops.proxies.behind_proxy",
    "logops.health.ExplainOutages",
    "django.middleware.security.SecurityMiddleware",
    "logops.browsers.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "logops.browsers.viewers_zone",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package, where APP_DIRS finds them.
        "DIRS": [] if (PACKAGE_DIR / "templates").is_dir() else [PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "logops.navigation.navigation",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

database: dict[str, Any]
if database_url := env.url_of(["postgresql", "postgres", "sqlite"], "LOGOPS_DATABASE_URL"):
    database = env.db_url_config(database_url)
else:
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": LOGOPS_DATA_DIR / "logops.sqlite3"}
if database["ENGINE"] == "django.db.backends.sqlite3":
    # Larger pages, and room for a whole batch's, speed up records. Past 8 KiB, jobs pay dearly.
    pragmas = ("page_size=8192", "cache_spill=1024", "journal_mode=WAL", "synchronous=FULL")
    database["OPTIONS"] = {
        "init_command": "; ".join(f"PRAGMA {each}" for each in pragmas),
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }
else:
    # Only the job queue's own statements get prepared: Django's cursors never do that.
    options = {"connect_timeout": 5, "prepare_threshold": 2}
    # A server that vanishes, as in a failover, sends no word. These notice within half a minute.
    options |= {"keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
    database["OPTIONS"] = options | database.get("OPTIONS", {})
DATABASES = {"default": database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}

CELERY_BROKER_URL = env.url_of(["redis", "rediss", "amqp", "amqps"], "LOGOPS_BROKER_URL")

if CELERY_BROKER_URL.startswith(("redis://", "rediss://")):
    cache = {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": CELERY_BROKER_URL,
        "OPTIONS": {"socket_timeout": 0.5, "socket_connect_timeout": 0.5},
    }
else:
    cache = {
        "BACKEND": "django.core.cache.backends.filebased.FileBasedCache",
        "LOCATION": str(LOGOPS_DATA_DIR / "cache"),
    }
CACHES = {"default": cache | {"KEY_PREFIX": f"logops-{__version__}"}}

REST_FRAMEWORK = {
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "logops.api.access.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "EXCEPTION_HANDLER": "scheduling.api.errors.handle_exception",
    "DEFAULT_PERMISSION_CLASSES": ["logops.api.access.HasWhatViewNeeds"],
    "DEFAULT_PAGINATION_CLASS": "logops.api.pagination.CursorPagination",
    "DEFAULT_PARSER_CLASSES": [
        "logops.api.parsers.JSONParser",
        "logops.api.parsers.FormParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "DEFAULT_RENDERER_CLASSES": [
        "rest_framework.renderers.JSONRenderer",
        "logops.api.browsing.BrowsableAPIRenderer",
    ],
    "DEFAULT_SCHEMA_CLASS": "logops.api.openapi.conventions.Operation",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "logops API",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`, with a token from the admin or from "
    "`logops token create USER`. A browser that is logged in needs none, and can also "
    "[browse the routes](/api/v1/).",
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "CAMELIZE_NAMES": True,  # Of operations. Swagger UI cannot link to one with an underscore.
    "COMPONENT_SPLIT_REQUEST": True,
    "PARSER_WHITELIST": ["rest_framework.parsers.JSONParser"],
    "RENDERER_WHITELIST": ["rest_framework.renderers.JSONRenderer"],
    "POSTPROCESSING_HOOKS": [],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "loggers": {
        "django.request": {"level": "ERROR"},  # A 4xx is for the client to read.
        "django.security.DisallowedHost": {"level": "CRITICAL"},  # Its page names the setting.
        "fontTools": {"level": "ERROR"},  # It lists every table of each font in a report.
        "pipeline.inputs.statistics": {"level": "INFO"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}

env.refuse_misspellings()

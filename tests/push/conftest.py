import json

import pytest
from django.test import Client

from logops.models import Token
from pipeline.search import output, records
from pipeline.search.criteria import Search


@pytest.fixture
def token(admin_user):
    return Token(user=admin_user, scope="ingest").issue()


@pytest.fixture
def post(token):
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})

    def post(path, body, content_type=None, **headers):
        if not isinstance(body, bytes | str):
            body, content_type = json.dumps(body), content_type or "application/json"
        content_type = content_type or "application/x-www-form-urlencoded"  # As curl does.
        return client.generic("POST", path, body, content_type, headers=headers)

    return post


def stored():
    """The records that a search finds, in the order of their arrival."""
    found, _ = records.page(Search.parse("", "", ""), 1000, None)
    return sorted(output.as_dicts(found), key=lambda record: record["id"])

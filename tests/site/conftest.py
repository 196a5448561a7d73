import pytest
from django.contrib.auth.models import Permission


@pytest.fixture
def user_who_may(django_user_model):
    """Make a member of staff who holds just the permissions with these code names."""

    def make(*codenames):
        user = django_user_model.objects.create_user("ann", is_staff=True)
        user.user_permissions.set(Permission.objects.get(codename=name) for name in codenames)
        return user

    return make

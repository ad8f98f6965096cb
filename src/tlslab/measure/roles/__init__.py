"""The programs that a trial starts. A role is one class in one file of this folder."""

from tlslab.measure.discovery import instances_in
from tlslab.measure.roles.base import Role, SupportingRole
from tlslab.model.trial import ROLE_LABELS

ROLES: list[Role] = instances_in(__name__, Role)
SUPPORTING_ROLES = {role.name: role for role in ROLES if isinstance(role, SupportingRole)}
ROLE_LABELS.update({name: role.label for name, role in SUPPORTING_ROLES.items()})

"""Who may cancel, delete or move what."""

from dataclasses import dataclass

from fitd.errors import Forbidden, quoted


@dataclass(frozen=True)
class Caller:
    name: str | None  # the token's
    admin: bool

    def owns(self, created_by: str | None) -> bool:
        return self.admin or (created_by is not None and created_by == self.name)

    def must_own(self, created_by: str | None, noun: str, ref: str) -> None:
        if not self.owns(created_by):
            raise Forbidden(
                f"This token did not create the {noun} {quoted(ref)}, so it cannot change it; ask an admin."
            )


LOCAL = Caller(None, admin=True)
"""Whoever uses the service before it has a token, or opens the database directly."""
FROM_SETTINGS = Caller("FITD_ADMIN_TOKEN", admin=True)

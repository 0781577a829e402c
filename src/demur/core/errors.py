"""The one error that a user can mend."""


class UsageError(Exception):
    """Bad usage, configuration or input. The command exits with 2 and changes no record."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.cause = cause
        self.remedy = remedy

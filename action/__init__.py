"""What action.yml runs. It needs only the standard library, so a job installs nothing for it."""


class Failure(Exception):
    """Why there is no plan, in words for the workflow's author."""

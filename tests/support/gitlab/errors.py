"""GitLab's refusals. The text is under `message` or `error`, and is not always a string."""


class Refused(Exception):
    def __init__(self, status, **body):
        super().__init__(status, body)
        self.status = status
        self.body = body


def not_found(what=None):
    return Refused(404, message=f"404 {what} Not Found" if what else "404 Not found")


def no_such_endpoint():
    return Refused(404, error="404 Not Found")


def forbidden():
    return Refused(403, message="403 Forbidden")


def bad_request(reason):
    return Refused(400, message=f"400 Bad request - {reason}")


def require(parameters, *names):
    """Refuse a request that lacks one of the named parameters."""
    missing = [f"{name} is missing" for name in names if name not in parameters]
    if missing:
        raise Refused(400, error=", ".join(missing))

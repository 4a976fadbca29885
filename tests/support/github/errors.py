class ApiError(Exception):
    """A refusal: a status for REST, and a type for GraphQL."""

    def __init__(self, status, message, headers=None):
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
        self.type = {403: "FORBIDDEN", 404: "NOT_FOUND"}.get(status, "UNPROCESSABLE" if status < 500 else None)


def found(thing, what="Not Found"):
    if thing is None:
        raise ApiError(404, what)
    return thing

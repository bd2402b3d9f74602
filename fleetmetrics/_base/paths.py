"""The paths that name figures and arrays."""


def join(path: str, name: str) -> str:
    return f"{path}/{name}" if path and name else path or name

"""Keeping passwords and tokens out of what is shown or stored."""

import re

HIDDEN = "***"

# A path that was made from a URL has lost a slash. A password may hold any character but a space.
_LOGIN = re.compile(r"((?:\b[a-z][a-z0-9+.-]{0,30}://|\b(?:https?|kafka):/))\S*@", re.IGNORECASE)
_BARE_LOGIN = re.compile(r"(?<![^\s'\"])[\w.-]+:(?!/)[^\s@]+@(?=[\w.-]+:\d)")
_URL = re.compile(r"\b[a-z][a-z0-9+.-]{0,30}:/\S+?(?=['\":,]?(?:\s|$))", re.IGNORECASE)
_PARAMETER = re.compile(r"([?&](?!share=)[^=&]*=)[^&]*")


def without_secrets(text: str) -> str:
    """`text` with the login of each URL hidden, and the values of its parameters.

    >>> without_secrets("run https://ann:p@ss/word@metrics:9090/prom?token=abc --step 1m")
    'run https://***@metrics:9090/prom?token=*** --step 1m'
    >>> without_secrets("kafka://broker:9092/alarms?share=1/3")
    'kafka://broker:9092/alarms?share=1/3'
    """
    return _BARE_LOGIN.sub(f"{HIDDEN}@", _URL.sub(_hide, text))


def _hide(url: re.Match[str]) -> str:
    login = _LOGIN.match(url[0])
    if login and re.search(r"\?.*=", login[0]):  # The "@" may end a login or lie in a parameter.
        return login[1] + HIDDEN
    return _PARAMETER.sub(rf"\1{HIDDEN}", _LOGIN.sub(rf"\1{HIDDEN}@", url[0]))

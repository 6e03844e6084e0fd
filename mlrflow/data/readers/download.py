"""Files at http and https addresses."""

import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mlrflow import limits
from mlrflow.data.readers.files import WEB_PAGE, File
from mlrflow.data.store import Scratch
from mlrflow.errors import ConfigError, DataError
from mlrflow.version import VERSION

TIMEOUT = 30.0  # seconds of silence
PAUSES = (0.5, 2.0)  # seconds before each further attempt


class _Passing(Exception):
    """A failure that another attempt may not have."""


def download(url: str, sha256: str | None, scratch: Scratch, snapshot: Path | None) -> File:
    """With `sha256`, a verified copy is kept, and used from then on."""
    label = _public(url)

    def at(path: Path) -> File:
        return File(label, unquote(label.rpartition("/")[2]), path, path, scratch, portable=False)

    if snapshot:
        return at(snapshot)
    kept = _cache() / sha256.lower() if sha256 else None
    if kept and kept.is_file() and (file := at(kept)).sha256() == kept.name:
        return file
    file = at(scratch.path())
    for pause in (*PAUSES, None):
        try:
            _fetch(url, label, file.path)
            break
        except _Passing as failure:
            if pause is None:
                raise DataError(f"cannot download {label} after {len(PAUSES) + 1} attempts: {failure}.") from None
            time.sleep(pause)
    if WEB_PAGE.match(file.head(1024)):
        raise DataError(f"{label} gave a web page, not data. Set `url` to the address of the file itself.")
    if kept and file.sha256() != kept.name:
        raise DataError(f"{label} has changed: its `sha256` is {file.sha256()}, not {sha256}.")
    if kept:
        with suppress(OSError):  # a copy is checked before each use, so half of one does no harm
            kept.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            shutil.copyfile(file.path, kept)
    return file


def _public(url: str) -> str:
    """Without the user, the password and the query, where tokens travel."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    raise ConfigError("`url` is not an http or https address. In a password, write / as %2F, # as %23 and ? as %3F.")


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "mlrflow"  # noqa: PTH111


def _fetch(url: str, label: str, target: Path) -> None:
    """Takes the bytes as they are sent. Any compression is undone later, within the limit for that."""
    import httpx

    def silence(record: logging.LogRecord) -> bool:
        return False

    headers = {"Accept-Encoding": "identity", "User-Agent": f"mlrflow/{VERSION}"}
    logging.getLogger("httpx").addFilter(silence)  # it logs whole addresses
    try:
        with httpx.stream("GET", url, headers=headers, timeout=TIMEOUT, follow_redirects=True) as response:
            status = f"the server answered {response.status_code} {response.reason_phrase}"
            if response.is_server_error or response.status_code in (408, 429):
                raise _Passing(status)
            if response.status_code != 200:
                raise DataError(f"cannot download {label}: {status}.")
            announced = int(response.headers.get("Content-Length", 0))
            with target.open("wb") as out:
                for block in response.iter_raw():
                    if max(announced, out.tell()) > limits.DOWNLOAD_BYTES:
                        raise DataError(f"{label} is larger than the limit of {limits.DOWNLOAD_BYTES:,} bytes.")
                    out.write(block)
    except httpx.TimeoutException:
        raise _Passing(f"the server was silent for {TIMEOUT:g} seconds") from None
    except (httpx.RemoteProtocolError, httpx.ReadError):
        raise _Passing("the download was cut off") from None
    except httpx.NetworkError as error:
        raise _Passing(f"no connection ({error})") from None
    except httpx.TooManyRedirects:
        raise DataError(f"cannot download {label}: it redirects without end.") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise DataError(f"cannot download {label}: {type(error).__name__}.") from None
    except OSError as error:
        raise DataError(f"cannot download {label}: {error.strerror}.") from None
    finally:
        logging.getLogger("httpx").removeFilter(silence)

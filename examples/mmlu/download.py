"""Downloads MMLU (166 MB), checks it, and keeps its dev and val questions in `data/`."""

import hashlib
import re
import shutil
import tarfile
import tempfile
from pathlib import Path
from urllib.request import urlopen

URL = "https://people.eecs.berkeley.edu/~hendrycks/data.tar"
SHA256 = "bec563ba4bac1d6aaf04141cd7d1605d7a5ca833e38f994051e818489592989b"


def download(url: str, sha256: str, folder: Path) -> int:
    """Returns how many files it kept."""
    with tempfile.TemporaryFile() as archive:
        with urlopen(url, timeout=60) as response:
            shutil.copyfileobj(response, archive)
        archive.seek(0)
        if (found := hashlib.file_digest(archive, "sha256").hexdigest()) != sha256:
            raise ValueError(f"it has the sha256 {found}, not {sha256}")
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            wanted = [m for m in tar if re.fullmatch(r"data/(dev|val)/\w+\.csv", m.name)]
            for member in wanted:
                path = folder / member.name.removeprefix("data/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(tar.extractfile(member).read())
    return len(wanted)


if __name__ == "__main__":
    try:
        print(download(URL, SHA256, Path(__file__).with_name("data")), "files are in data/")
    except (OSError, ValueError) as error:
        raise SystemExit(f"can't download {URL}: {error}") from None

"""A log of numbered events that the real logrotate rotates."""

import json
import shutil
import subprocess

LOGROTATE = shutil.which("logrotate") or shutil.which("logrotate", path="/usr/sbin")

MODES = {
    "create": "create",
    "nocreate": "nocreate",
    "copytruncate": "copytruncate",
    "copy": "copy",
    "renamecopy": "renamecopy; create; olddir old",
    "compress": "create; compress",
    "delaycompress": "create; compress; delaycompress",
    "copytruncate compress": "copytruncate; compress",
    "xz": "create; compress; compresscmd /usr/bin/xz; compressext .xz",
    "olddir": "create; olddir old",
    "olddir copytruncate": "copytruncate; olddir old; compress; delaycompress",
    "extension": "create; extension .jsonl",
    "extension copytruncate": "copytruncate; extension .jsonl; compress",
    "addextension": "create; addextension .jsonl; start 0",
    "dateext": "create; dateext; dateformat -202501{day}; compress; delaycompress",
    "dated extension": "create; dateext; dateformat .2025-01-{day}; extension .jsonl",
}


class RotatedLog:
    def __init__(self, folder, directives="create"):
        self.path, self.directives = folder / "logs/e.jsonl", directives
        self.written = self.rotations = 0
        self._folder = folder
        (folder / "logs/old").mkdir(parents=True)
        self.path.touch()

    def write(self, events, path=None):
        """Each is a true positive, so that a count of anything else shows another stream."""
        with (path or self.path).open("a") as file:
            for self.written in range(self.written + 1, self.written + events + 1):  # noqa: B020
                file.write(json.dumps({"n": self.written, "label": 1, "alarm": 1}) + "\n")

    def rotate(self):
        self.rotations += 1
        directives = ["rotate 99", "missingok", *self.directives.split("; ")]
        body = "\n".join(directives).format(day=f"{self.rotations:02}")
        config = self._folder / "logrotate.conf"
        config.write_text(f'"{self.path}" {{\n{body}\n}}\n')
        config.chmod(0o644)
        subprocess.run([LOGROTATE, "-f", "-s", self._folder / "status", config], check=True)

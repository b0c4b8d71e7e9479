"""A real OpenSSH server on loopback, with throwaway keys, configuration and home."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.needs import need
from tests.support.troubles import eventually, script

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


class Board:
    """With `path` as PATH, `ssh` knows "board", "stranger" (an unknown key) and "unplugged"."""

    def __init__(self, folder, port, closed_port):
        self.home, self.log = folder / "home", folder / "sshd.log"
        self.cache = self.home / ".cache/tflite-workbench"
        self.path = f"{folder / 'bin'}:{os.environ['PATH']}"
        self.home.mkdir()
        for key in ("host_key", "user_key"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(keygen, check=True)
        (folder / "known_hosts").write_text(f"board {(folder / 'host_key.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nAllowUsers {getpass.getuser()}\n"
            "AuthenticationMethods publickey\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "DisableForwarding yes\n"
            f"SetEnv HOME={self.home} PATH={self.home}/bin:/usr/bin:/bin PIP_CONFIG_FILE=/dev/null "
            f"PIP_NO_INDEX=1 PIP_FIND_LINKS={self.home}/wheels\n"
        )
        (folder / "ssh_config").write_text(
            f"Host board\n HostKeyAlias board\nHost unplugged\n Port {closed_port}\n"
            f"Host *\n HostName 127.0.0.1\n Port {port}\n BatchMode yes\n IdentitiesOnly yes\n"
            f" IdentityFile {folder}/user_key\n IdentityAgent none\n"
            " GlobalKnownHostsFile /dev/null\n"
            f" UserKnownHostsFile {folder}/known_hosts\n UpdateHostKeys no\n"
        )
        self._clients = folder / "clients"
        client = shlex.join([shutil.which("ssh"), "-F", str(folder / "ssh_config")])
        script(folder / "bin/ssh", f'echo $$ >>{self._clients}\nexec {client} "$@"')

    @property
    def clients(self):
        """The process id of each ssh that was started."""
        return list(map(int, self._clients.read_text().split()))


@contextmanager
def serving(folder):
    need(SSHD and shutil.which("ssh"), "OpenSSH's ssh and sshd")
    need(os.geteuid() or Path("/run/sshd").is_dir(), "/run/sshd, to run sshd as root")
    with socket.socket() as closed, socket.socket() as reserved:
        closed.bind(("127.0.0.1", 0))
        # Bound but not listening, this keeps the port from other tests and still lets sshd have it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        board = Board(folder, reserved.getsockname()[1], closed.getsockname()[1])
        board.log.touch()
        with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", board.log]) as sshd:
            try:
                eventually(lambda: sshd.poll() is not None or "listening" in board.log.read_text())
                assert sshd.poll() is None, board.log.read_text()
                yield board
            finally:
                sshd.terminate()

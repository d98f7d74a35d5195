"""Imports every module of longcall with only what the platform named in the first argument has.

It is a stand-in: the libraries below longcall are loaded beforehand, as they are on Linux.
"""

import importlib
import pkgutil
import sys

LINUX_ONLY = {
    "os": "O_DIRECT O_PATH O_TMPFILE eventfd fdatasync memfd_create pidfd_open pipe2 posix_fadvise posix_fallocate "
    "sched_getaffinity sched_setaffinity setns splice unshare waitid",
    "select": "epoll",
    "signal": "SIGPOLL SIGPWR SIGRTMIN pidfd_send_signal sigtimedwait sigwaitinfo",
    "socket": "AF_NETLINK SOCK_CLOEXEC SOCK_NONBLOCK SO_PEERCRED TCP_KEEPIDLE",
    "time": "CLOCK_BOOTTIME",
}
POSIX_ONLY = {
    "os": "O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK WNOHANG chown fchmod fchown fork forkpty get_blocking getegid "
    "geteuid getgid getloadavg getpgid getpgrp getsid getuid killpg mkfifo nice openpty pread pwrite register_at_fork "
    "set_blocking setpgid setsid statvfs sysconf tcgetpgrp uname wait wait4",
    "select": "PIPE_BUF POLLIN POLLOUT poll",
    "signal": "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGTSTP SIGUSR1 SIGUSR2 SIGWINCH alarm "
    "pthread_kill pthread_sigmask setitimer",
    "socket": "AF_UNIX SO_REUSEPORT",
    "time": "clock_gettime tzset",
}
NOT_ON_WINDOWS = ("fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty", "uvloop")


def import_all() -> int:
    found = pkgutil.walk_packages(importlib.import_module("longcall").__path__, "longcall.")
    return len([importlib.import_module(each.name) for each in found if each.name != "longcall.__main__"])


def hide(attributes: dict[str, str]) -> None:
    for module, names in attributes.items():
        for name in names.split():
            vars(importlib.import_module(module)).pop(name, None)


import_all()
for loaded in [name for name in sys.modules if name.partition(".")[0] == "longcall"]:
    del sys.modules[loaded]
sys.platform = sys.argv[1]
hide(LINUX_ONLY)
if sys.platform == "win32":
    hide(POSIX_ONLY)
    sys.modules |= dict.fromkeys(NOT_ON_WINDOWS)
print(import_all())

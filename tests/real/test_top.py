"""`top` as a process, on a real terminal."""

import os
import pty
import subprocess


def test_top_draws_the_queue_at_80x24_and_quits_cleanly(repo):
    see_top_draw_and_quit(repo, "squid-bot")


def see_top_draw_and_quit(repo, program):
    repo.configure()
    repo.queue("true", title="Parse leap days")
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    top = subprocess.Popen([program, "top"], cwd=repo.path, env=env, start_new_session=True, **streams)

    def read_until(text):
        drawn = b""
        while text not in drawn:
            drawn += os.read(screen, 65536)

    try:
        read_until(b"Parse leap days")
        os.write(screen, b"q")
        read_until(b"\x1b[?1049l")  # it gives the screen back
        assert top.wait() == 0
    finally:
        top.kill()
        os.close(screen)
        os.close(terminal)
